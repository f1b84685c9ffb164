"""The arguments with which a script calls `Trainer.train()`, as `projects/` has worked them out."""

from dataclasses import dataclass

from lrsched_cli.sources.documents import Document


@dataclass(frozen=True)
class HandedArguments(Document):
    """Only those that the script sets, under Trainer's own keys."""

    job: str = ""  # the name of its trainer, if that is one of TRL's
    microbatches: int | None = None  # that each process gets in an epoch, if the script has a loader of its own
    builds_its_own: str = ""  # "optimizer" or "scheduler", if Trainer's is replaced
    release: str | None = None  # the last of transformers that can run the script, if it is not the latest
