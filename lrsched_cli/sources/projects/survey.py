"""A quick look at a project's files, by their text alone: which of them may start a training."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import MAX_CONFIG_BYTES, is_file_in, real
from lrsched_cli.formats.python.source_text import notebook_cells
from lrsched_cli.sources.frameworks import WITH_TRAIN_METHODS, starts_a_run

MAX_FILES = 20_000
_LONGEST_LINE = 300
MAX_IMPORTED = 300  # files that are looked at for one script
_SKIPPED = {"node_modules", "site-packages", "__pycache__", "wandb", "mlruns", "build", "tests", "test", "third_party"}
_LAUNCH_SUFFIXES = (".sh", ".bash", ".slurm", ".sbatch")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+(\([^()]*|.*)|import[ \t]+(.*))", re.MULTILINE)
_TRAINS = re.compile(r"\.backward\(|opt\w*\.step\(|Trainer\(|apply_(?:gradients|updates)\(|LightningCLI|value_and_grad")
_FITS = re.compile(r"\.fit(?:_generator)?\(")
_FITTING_LIBRARY = re.compile(r"keras|tensorflow|lightning|sentence_transformers|epochs *=")  # and not scikit-learn
_CALLS_TRAINING = re.compile(
    r"(?<!def )(?<![a-z])(?:pre)?(?:train|fit|fine_?tune)(?!(?:ing|ed)?_?(?:data|load|set|trans|test))\w*\("
    r"|Trainer\b|Solver\("
)
_NAMED_FOR_TRAINING = re.compile(r"train(?!(ing|ed)?.?(data|set|token))|fine.?tun|^sft|^dpo")
_NAMED_FOR_A_RUN = re.compile(r"train|main|run|tune|sft|dpo|experiment", re.IGNORECASE)
_NAMED_FOR_OTHER_WORK = re.compile(r"test|eval|infer|predict|demo|sampl|generat|export|convert|prep|setup|visual|plot")
# A guard for being run, or a statement at the top level that does more than define something.
_STARTING_CALL = r"(?!def |class |async )(?=\w)[\w., =]*(?:main|[Tt]rain|fit|run|Fire|CLI)\w*\("
_RUNS = re.compile(rf"^(?:if\s*\(?\s*__name__|(?:for|while|with) .*: *(?:#|$)|{_STARTING_CALL})", re.MULTILINE)
_TOP_LEVEL_BRANCH = re.compile(r"^(?:if|elif|else|try)\b.*(?:\n(?:[ \t#].*)?)*", re.MULTILINE)
_CALLS_IN_BRANCH = re.compile(rf"^[ \t]+{_STARTING_CALL}", re.MULTILINE)
_STARTS_PROGRAM = re.compile(r"(?<![\w.])((?:[\w.-]+/)*[\w.-]+\.(?:py|sh))\b|\s-m\s+([\w.]+)")
_SCHEDULE_FLAG = re.compile(r"--(?:lr|learning.rate|num.train.epochs|train.iters)\b")


def _is_named_for_training(path: Path) -> bool:
    return _NAMED_FOR_TRAINING.search(path.stem.lower()) is not None


def _code_in(text: str, path: Path) -> str:
    """Without a notebook's outputs, and without the ends of lines that hold data."""
    if path.suffix == ".ipynb":
        text = "\n".join(source for _, source in notebook_cells(text, path.name))
    return "\n".join(line[:_LONGEST_LINE] for line in text.split("\n"))


class Survey:
    def __init__(self, root: Path, written: Mapping[Path, str] = {}) -> None:
        """No file outside `root` is opened. `written` has files that exist only once a notebook has run."""
        self.root = root
        self._texts: dict[Path, str] = {path: _code_in(text, Path()) for path, text in written.items()}
        self._imports: dict[Path, list[Path]] = {}
        self._trains: dict[Path, bool] = {}

    def text(self, path: Path) -> str:
        """Empty for a file that is absent, outside the project, unreadable or too large."""
        if path not in self._texts:
            self._texts[path] = ""
            with suppress(OSError, LrschedError):
                if is_file_in(path, self.root) and path.stat().st_size <= MAX_CONFIG_BYTES:
                    self._texts[path] = _code_in(path.read_text("utf-8-sig", errors="replace"), path)
        return self._texts[path]

    def with_imports(self, path: Path) -> Iterator[Path]:
        """A file, and then those of the project that it imports, nearest first."""
        found = [path]
        for each in found:
            yield each
            if len(found) < MAX_IMPORTED:
                found += [imported for imported in self._imported(each) if imported not in found]

    def _imported(self, path: Path) -> list[Path]:
        if path not in self._imports:
            tops = [*(each for each in path.parents if each.is_relative_to(self.root)), self.root / "src"]
            bases = []
            for source, names, modules in _IMPORT.findall(self.text(path)):
                level = len(source) - len(source.lstrip("."))
                folders = list(path.parents)[level - 1 : level] if level else tops
                dotted = (
                    [source, *(f"{source}.{name}" for name in re.findall(r"\w+", names))]
                    if source
                    else re.findall(r"[\w.]+", modules)
                )
                first = dotted[0].lstrip(".").partition(".")[0] if dotted else ""
                folders = [each for each in folders if os.path.isdir(each / first) or self.text(each / f"{first}.py")]  # noqa: PTH112
                bases += [folder.joinpath(*name.split(".")) for folder in folders[:1] for name in dotted]
            files = (file for base in bases for file in (Path(f"{base}.py"), base / "__init__.py"))
            self._imports[path] = [file for file in dict.fromkeys(files) if self.text(file)]
        return self._imports[path]

    def _has_training_code(self, path: Path) -> bool:
        if path not in self._trains:
            text = self.text(path)
            self._trains[path] = bool(_TRAINS.search(text) or (_FITS.search(text) and _FITTING_LIBRARY.search(text)))
            self._trains[path] |= ".train(" in text and any(name in text for name in WITH_TRAIN_METHODS)
        return self._trains[path]

    def may_train(self, path: Path) -> bool:
        """Whether a script is named for training, or it or what it imports has a training's code."""
        return _is_named_for_training(path) or any(map(self._has_training_code, self.with_imports(path)))

    def entry_points(self, folder: Path) -> list[Path]:
        """The scripts, notebooks and launch scripts under a folder that seem to train, the likeliest first."""
        files = list(self.files(folder))
        scripts = [path for path in files if path.suffix == ".py" and self._is_training_script(path)]
        names = {f"{path.parent.name}.py" if path.stem == "__main__" else path.name for path in scripts}
        others = [path for path in files if path.suffix != ".py" and self._starts_training(path, names)]
        return sorted([*scripts, *others], key=lambda path: (not _is_named_for_training(path), len(path.parts), path))

    def files(self, folder: Path) -> Iterator[Path]:
        seen = 0
        for parent, folders, names in os.walk(real(folder)):
            is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
            is_library = is_environment or (Path(parent).name in WITH_TRAIN_METHODS and "engine" in folders)
            folders[:] = [] if is_library else [name for name in folders if name[0] != "." and name not in _SKIPPED]
            code = [Path(parent, name) for name in names if name.endswith((".py", ".ipynb", *_LAUNCH_SUFFIXES))]
            seen += 1 + len(code)
            if seen > MAX_FILES:
                raise LrschedError(
                    f"{folder}: more than {MAX_FILES:,} folders and files of code. Name the script itself."
                )
            yield from code

    def _is_training_script(self, path: Path) -> bool:
        text = self.text(path)
        if not (_RUNS.search(text) or any(map(_CALLS_IN_BRANCH.search, _TOP_LEVEL_BRANCH.findall(text)))):
            return False
        if self._has_training_code(path):
            return True
        is_named = _is_named_for_training(path)
        if not is_named and _NAMED_FOR_OTHER_WORK.search(path.stem.lower()):
            return False
        is_likely = _NAMED_FOR_A_RUN.search(path.stem) or _CALLS_TRAINING.search(text)
        return bool(is_likely) and self.may_train(path)

    def _starts_training(self, path: Path, scripts: set[str]) -> bool:
        text = self.text(path)
        if path.suffix == ".ipynb" and (self._has_training_code(path) or re.search(r"\btrain\w*\(", text)):
            return True
        started = {
            Path(file).name or f"{module.rpartition('.')[2]}.py" for file, module in _STARTS_PROGRAM.findall(text)
        }
        return bool(started & scripts or _SCHEDULE_FLAG.search(text) or starts_a_run(text.replace("!", " ")))
