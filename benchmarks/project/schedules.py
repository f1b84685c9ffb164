import math

from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, LinearLR, SequentialLR


def make_scheduler(kind, optimizer, total, warmup_share, min_lr):
    warmup = int(warmup_share * total)
    if kind == "library":
        phases = [LinearLR(optimizer, 0.01, total_iters=warmup), CosineAnnealingLR(optimizer, total - warmup, min_lr)]
        return SequentialLR(optimizer, phases, [warmup])

    def factor(step):
        if step < warmup:
            return (step + 1) / warmup
        return 0.1 + 0.45 * (1 + math.cos(math.pi * (step - warmup) / (total - warmup)))

    return LambdaLR(optimizer, factor)
