# Warmup and cosine decay, as used to pretrain a language model.
peak: 3e-4
floor: 10%             # a share of the peak; a rate works too
warmup: 2000           # W: the peak is applied by update 2000
total: 100_000         # T: the run applies lr(0) to lr(99,999)
decay: cosine
batch_size: 8          # examples per microbatch on one worker
accumulation: 4        # K microbatches make one update
workers: 8             # 8 x 4 x 8 = 256 examples per update
sequence_length: 2048
weight_decay: 0.1
