"""The arguments with which a script calls `Trainer.train()`, as `projects/` has worked them out."""

from dataclasses import dataclass
from typing import ClassVar

from lrsched_cli.sources.documents import Document


@dataclass(frozen=True)
class HandedArguments(Document):
    """Only those that the script sets, under Trainer's own keys."""

    names_its_framework: ClassVar[bool] = True
    job: str = ""  # the name of its trainer, if that is one of TRL's
    microbatches: int | None = None  # that each process gets in an epoch, if the script has a loader of its own
    builds_its_own: str = ""  # "optimizer" or "scheduler", if Trainer's is replaced
    release: str | None = None  # of transformers: the last that can run the script, if that is not the latest
    is_pinned: bool = False  # the project asks for that very release
