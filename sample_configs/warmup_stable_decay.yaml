# Warmup, a long plateau and a short cooldown, counted in tokens.
peak: 1e-3
warmup: 2B tokens
decay_start: 80%
total: 300B tokens
decay: one_minus_sqrt
batch_size: 4
accumulation: 2
workers: 64
sequence_length: 4096
weight_decay: 0.1
