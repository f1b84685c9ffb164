"""What a framework's module provides. Nothing else in the package knows one framework from another."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from lrsched_cli.core.batches import Stage
from lrsched_cli.core.plan import Plan
from lrsched_cli.core.schedule import Schedule
from lrsched_cli.sources.composing import Composition, Hydra
from lrsched_cli.sources.documents import Document
from lrsched_cli.sources.frameworks.key_reader import KeyReader
from lrsched_cli.sources.source import Logging


class OwnLauncher(NamedTuple):
    """How a program that starts a launcher itself hands settings on to it."""

    # The flags and config keys that it passes on, each with the launcher's name for it.
    keys: Mapping[str, str]
    # The word after which all flags are the launcher's.
    separator: str | None = None
    # The launcher's config files that come with it, by the names that it takes for them.
    bundled_configs: Mapping[str, Mapping[str, Any]] = {}

    def flags_in(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the program's settings that reach the launcher."""
        return {name: settings[key] for key, name in self.keys.items() if key in settings}


class Launch(NamedTuple):
    """How a framework shows in a launch script.

    A command is split into flags before its framework is known, so these apply to every command.
    """

    # The names of its own executables.
    programs: tuple[str, ...] = ()
    # Whether those take all their settings as key=value words, so that no word names a config.
    takes_assignments: bool = False
    # For a command of its own, the files and the key=value words that make its settings. Flags then do not count.
    composition: Callable[[Sequence[str]], Composition | None] = lambda words: None
    # Whether a command's words are one of its jobs that train nothing, such as an export.
    is_other_job: Callable[[Sequence[str]], bool] = lambda words: False
    # Whether a command's settings only evaluate a model.
    only_evaluates: Callable[[Document], bool] = lambda document: False
    # One-letter flags, with their keys.
    short_flags: Mapping[str, str] = {}
    # A pattern for its flags that need no value, so that an unknown word after one may be more flags.
    switches: str = ""
    # Set if its executables start a launcher themselves.
    own_launcher: OwnLauncher | None = None
    # Its own launch scripts, whose first argument is the number of processes.
    starters: tuple[str, ...] = ()
    # For a command that runs such a script with other arguments, the command that the script runs in turn.
    expanded: Callable[[Sequence[str], Mapping[str, str]], list[str] | None] = lambda words, environment: None
    # Besides the one of its name, the packages that are its own code and not the project's.
    packages: tuple[str, ...] = ()
    # A file beside a script that shows the script's folder to be the framework's own checkout.
    checkout_file: str = ""
    # Whether its releases differ only in the script that is started, so that following that script settles them.
    script_settles_release: bool = False
    # The settings of a launcher that reach it, under its own keys.
    from_launcher: Callable[[Document], dict[str, Any]] = lambda launcher: {}


class Lag(NamedTuple):
    """A framework applies its first rate twice, which no spec can state."""

    updates: int  # how late that makes the rest of its curve
    caveat: str


class Restating(NamedTuple):
    """How a new plan is written in a framework's own keys."""

    # The keys for a plan, where None removes one. They are read back and checked before anyone sees them.
    keys: Callable[[Document, Plan], dict[str, Any]]
    # Those of them that state the batch, and are left alone if it is unknown.
    batch_keys: tuple[str, ...]
    # Whether its users write keys as command-line flags.
    as_flags: bool = False
    # What to tell the user, if no keys can keep the first rate of a new warmup.
    warmup_caveat: str = ""
    lag: Lag | None = None
    # Where the batch size is set, if another file overrules the first of the `batch_keys`.
    size_elsewhere: Callable[[Document], str | None] = lambda document: None


class Aim(NamedTuple):
    """What `rescale` wants of a run."""

    batch: Stage
    old_batch: Stage
    stretch: Fraction  # of every length, in examples
    peak: float
    old_peak: float


class OwnClock(NamedTuple):
    """How to re-plan a framework whose lengths count neither updates nor microbatches, where no spec has its curve."""

    # The keys for an aim, given `Source.settings`. They are read back, and the result is what the user sees.
    keys: Callable[[Mapping[str, Any], Aim], dict[str, Any]]
    unit: str
    # What to tell the user, if the keys do not give the wanted peak.
    peak_fix: str = ""


class Saving(NamedTuple):
    """Where a framework keeps all the arguments of a run."""

    file_name: str  # in an output or checkpoint folder
    class_name: str  # of the live object, or of one of its bases


class Signs(NamedTuple):
    """The keys and programs that give a framework away, in a file that is not one of its usual ones too."""

    title: str
    keys: tuple[str, ...]
    programs: tuple[str, ...] = ()


class Framework(NamedTuple):
    """A framework, as a translation of its keys into segments. Only the first three fields are required."""

    # One release for each behaviour that is modelled. The last is the default.
    # A wrapper may list the releases of the first framework that it wraps too.
    versions: tuple[str, ...]
    # Whether a document has keys, a command or a call that belong to this framework.
    recognises: Callable[[Document], bool]
    # The rates that the framework's standard loop would apply.
    read: Callable[[KeyReader], Schedule]
    # Other names that the user may give it.
    aliases: tuple[str, ...] = ()
    # Frameworks whose keys it shares by design. Where both recognise a document, this one reads it.
    wraps: tuple[str, ...] = ()
    # Whether it still reads its own files when the user names a framework that it wraps, as its users do.
    answers_to_wrapped: bool = False
    # The release that a document's keys point to.
    dated: Callable[[Document], str | None] = lambda document: None
    # Whether its loop computes the rate from the step, so that a resume has no scheduler to restore.
    needs_no_scheduler_state: bool = False
    # The findings that it judges itself, since the general rule would fault its healthy runs.
    own_findings: tuple[str, ...] = ()
    # How its loop logs the rate, for a log that does not show which program wrote it. Called after `read`.
    logging: Callable[[KeyReader], Logging | None] = lambda reader: None
    # The document of a Python file, if that is a config which only the framework's own rules can read.
    python_config: Callable[[str, Path], Document | None] = lambda text, path: None
    # Set if Hydra composes its files, which may then have a defaults list.
    hydra: Hydra | None = None
    # Set if another framework could take a file of this one's that `recognises` passes over. That is then refused.
    signs: Signs | None = None
    launch: Launch = Launch()
    restating: Restating | None = None
    own_clock: OwnClock | None = None
    saving: Saving | None = None
