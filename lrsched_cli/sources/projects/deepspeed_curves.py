"""The `scheduler` section of a config that a script gives DeepSpeed, read by the framework's own module."""

from typing import TYPE_CHECKING, Any

from lrsched_cli.core.batches import Batches
from lrsched_cli.core.schedule import MAX_TOTAL
from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.natives import native
from lrsched_cli.formats.python.objects import Cells, Native
from lrsched_cli.formats.values import Unresolved
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.projects.library_curves import LibraryCall
from lrsched_cli.sources.projects.releases import release_of
from lrsched_cli.sources.source import Overrides

if TYPE_CHECKING:
    from lrsched_cli.sources.frameworks.constructors.curves import LibraryCurve


class _Section(LibraryCall):
    release: str | None = None

    def _build(self, base_rate: Any, args: list[Any], kwargs: dict[str, Any]) -> "LibraryCurve":
        from lrsched_cli.sources.frameworks import deepspeed
        from lrsched_cli.sources.frameworks.constructors.curves import LibraryCurve

        sections = {"scheduler": {"type": args[0], "params": kwargs}, "optimizer": {"params": {"lr": base_rate}}}
        document = Document(str(self.site), sections)
        for key in (deepspeed.PARAMS + name for name in kwargs):
            if isinstance(document.get(key), Unresolved):
                raise LrschedError(f"{self.site}: nothing fills in {key} of DeepSpeed's config. Give it a value there.")
        reader = KeyReader.start(document, Overrides(), "deepspeed", self.release or deepspeed.FRAMEWORK.versions[-1])
        # The loop decides the run's length, and the rates do not depend on it.
        return LibraryCurve(deepspeed.warmup_schedule(reader, Batches(), MAX_TOTAL, None), None, (), "deepspeed")


@native("lrsched.deepspeed_curve")
def _curve(machine: Machine, base_rate: Any, kind: Any, /, **params: Any) -> Native:
    """The function from the number of the scheduler's steps to the rate."""
    section = _Section(machine, "DeepSpeed's scheduler", (base_rate, (kind,), Cells(params)))
    section.release = release_of(machine, "deepspeed")
    return Native(section.name, lambda machine, position: section.at(position))
