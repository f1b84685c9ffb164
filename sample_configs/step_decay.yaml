# ResNet on ImageNet: the rate falls tenfold at epochs 30, 60 and 80.
peak: 0.1
warmup: 5 epochs
total: 90 epochs
decay: step
gamma: 0.1
milestones: [30 epochs, 60 epochs, 80 epochs]
batch_size: 32
workers: 8
dataset_size: 1_281_167
