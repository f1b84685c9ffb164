peak: 3e-3
warmup: 200
total: 12000
decay: linear
decay_start: 80%
