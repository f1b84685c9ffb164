"""A call of an Ultralytics model's `train()`, read by the framework's own module."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrsched_cli.errors import LrschedError, MissingFacts
from lrsched_cli.formats import values
from lrsched_cli.formats.python import imports
from lrsched_cli.formats.python.machine import Machine
from lrsched_cli.formats.python.objects import Event
from lrsched_cli.formats.python.plain import to_plain
from lrsched_cli.formats.python.terms import Choice, sides
from lrsched_cli.sources.documents import Script
from lrsched_cli.sources.frameworks import registered_name
from lrsched_cli.sources.frameworks.key_reader import version_numbers
from lrsched_cli.sources.frameworks.translate import read_framework
from lrsched_cli.sources.frameworks.ultralytics import DEFAULTS, KEYS, TrainCall, files
from lrsched_cli.sources.frameworks.unread import refuse_code
from lrsched_cli.sources.projects import refusals
from lrsched_cli.sources.projects.train_calls import Reading, reached_timeline
from lrsched_cli.sources.projects.yolo import copies
from lrsched_cli.sources.projects.yolo.runs import YoloRun
from lrsched_cli.sources.source import Overrides, Source
from lrsched_cli.spelling import option, option_name

_FORGETS_EARLIER_CALLS = (8, 3, 225)
_CLASSES = "nc"  # the name under which the user gives their number


def read_yolo_run(
    script: Script, overrides: Overrides, machine: Machine, event: Event, facts: Mapping[str, int]
) -> Source | None:
    """None if the script does not reach the call."""
    timeline = reached_timeline(machine, event, facts)
    return None if timeline is None else _YoloReading(script, overrides, machine, event, timeline).read()


class _YoloReading(Reading):
    run: YoloRun

    def read(self) -> Source:
        machine, overrides = self.machine, self.overrides
        typed, at, named = (overrides.framework or "ultralytics").partition("@")
        if registered_name(typed) != "ultralytics":
            refuse_code(self.script, typed)
        package = copies.own_copy(machine)
        release = copies.release_of(machine, package) if package else self._pinned("ultralytics")
        if package:
            machine.assumptions.append(f"the script imports the project's own {imports.label_of(package)}")
        settings = self._settings(package)
        self._check(settings, named or release)
        document = TrainCall(str(self.site), settings, classes=self._classes(settings.get("data"), package))
        framework = f"ultralytics@{named if at else release}" if at or release else "ultralytics"
        try:
            source = read_framework(document, overrides._replace(framework=framework))
        except LrschedError as error:
            asked = error.keys if isinstance(error, MissingFacts) else ()
            if "peak" in asked and "auto" in str(error) and not document.classes:
                hint = f"{refusals.setting(_CLASSES, 'CLASSES')} can take the place of {option('peak')}."
                raise MissingFacts(f"{error} {hint}", asked) from None
            raise self._explained(error) from None
        assert source is not None
        return self._as_the_scripts(replace(source, paths=()))

    def _settings(self, package: Path | None) -> dict[str, Any]:
        """The call's arguments, over its `cfg` or the model's overrides, over the defaults of the project's copy."""
        if "cfg" in self.open:
            raise self._undetermined({"cfg": self.open["cfg"]})
        own = self._needed(package / "cfg/default.yaml") if package else {}
        defaults = {key: value for key, value in own.items() if value != DEFAULTS.get(key)}
        if name := self.values.get("cfg"):
            base = self._needed(name)
        else:
            written = {key: value for key, value in self.run.overrides.items() if key not in self.run.values}
            base = {key: self._plain(value, key) for key, value in written.items()}
        # An argument of None still replaces the value in a file.
        settings = defaults | base | dict.fromkeys(self.run.values) | self.values
        # Which devices it takes may stay open, as long as their number does not.
        counts = self._device_counts(self.open["device"]) if "device" in self.open else set()
        if len(counts) == 1 and (count := counts.pop()):
            settings["device"] = list(range(count))
        return settings

    def _device_counts(self, device: Any) -> set[int | None]:
        if isinstance(device, Choice):
            return {count for side in sides(device) for count in self._device_counts(side)}
        return {files.device_count(to_plain(self.machine, device))}

    def _check(self, settings: Mapping[str, Any], release: str | None) -> None:
        devices, workers = files.device_count(settings.get("device")), self.overrides.flags.get("workers")
        if devices and workers and str(devices) != str(workers):
            raise LrschedError(f"{self.site}: the script itself gives {devices} workers. Remove {option('workers')}.")
        if isinstance(settings.get("data"), list):
            raise LrschedError(f"{self.site}: data is a list, and each of its datasets gets a run. Keep one of them.")
        carried = sorted(self.run.earlier.intersection(KEYS) - self.run.values.keys())
        if carried and release and version_numbers(release) < _FORGETS_EARLIER_CALLS:
            raise LrschedError(
                f"{self.site}: ultralytics {release} may keep {carried[0]} from the model's earlier train(). "
                "Pass it in this call too."
            )

    def _needed(self, name: Any) -> dict[str, Any]:
        if (settings := self._settings_in(name, "yaml")) is None:
            raise LrschedError(f"{self.site}: train() reads its settings from {name}, which was not found.")
        return settings

    def _classes(self, data: Any, package: Path | None) -> files.Classes | None:
        outside = self.machine.outside
        if outside.name_for(_CLASSES):
            given = f"{option_name('set')} {_CLASSES}"
            return files.Classes(values.checked(values.positive_count, outside.values[_CLASSES], given), given)
        if not isinstance(data, str):
            return None
        if imports.project_file(self.machine, data):
            return files.classes_in(self._settings_in(data, "yaml"), data)
        if package:
            return files.classes_in(self._settings_in(package / "cfg/datasets" / data, "yaml"), data)
        return files.stock_classes(data)
