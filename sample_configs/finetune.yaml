# A short fine-tune counted in epochs. An epoch is ceil(52,000 / 128) = 407 updates.
peak: 2e-5
warmup: 3%
total: 3 epochs
decay: linear
update_zero: increment # update 0 gets peak / W, so that it is not wasted
batch_size: 4
accumulation: 8
workers: 4
dataset_size: 52k
