"""The programs that write logs and checkpoints, one module each."""

from lrsched_cli.evidence.producers import (
    accelerate,
    deepspeed,
    fairseq,
    keras,
    lightning,
    megatron,
    mmengine,
    plain,
    sharded,
    tensorboard_download,
    trainer,
    ultralytics,
    wandb,
)
from lrsched_cli.evidence.producers.contract import Producer

# A program comes before those that it wraps, since a Trainer run may also print DeepSpeed's lines and hold its files.
PRODUCERS: tuple[Producer, ...] = tuple(
    module.PRODUCER
    for module in (
        trainer,
        lightning,
        megatron,
        deepspeed,
        fairseq,
        mmengine,
        keras,
        ultralytics,
        sharded,
        accelerate,
        wandb,
        tensorboard_download,
        plain,
    )
)
PLAIN = plain.PRODUCER
