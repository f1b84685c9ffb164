data:
  root: data/images
  batch_size: 128
model:
  width: 64
  depths: [2, 2, 6, 2]
optimizer:
  lr: 0.001
  weight_decay: 0.05
schedule:
  warmup_share: 0.05
  min_lr: 0.00001
