"""`torch.save` files, zip and legacy, read without torch. Tensors stay on disk; single numbers are read on demand."""

import io
import pickle
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from lrsched_cli.errors import LrschedError
from lrsched_cli.formats.files import opened
from lrsched_cli.formats.pickles import Stub, load_inert

MAX_PICKLE_BYTES = 256 * 10**6
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_CODES = {
    "Float": "f",
    "Double": "d",
    "Half": "e",
    "BFloat16": "2x",
    "Long": "q",
    "Int": "i",
    "Short": "h",
    "Char": "b",
    "Byte": "B",
    "Bool": "?",
    "Untyped": "B",
    "ComplexFloat": "8x",
    "ComplexDouble": "16x",
}
_NUMPY_CODES = {"f8": "d", "f4": "f", "f2": "e", "i8": "q", "i4": "i", "i2": "h", "u8": "Q", "u4": "I", "b1": "?"}
_DAMAGE = (
    *(pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, struct.error),
    *(EOFError, LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RuntimeError, Warning),
)


def is_torch_file(head: bytes) -> bool:
    """Whether a file's first bytes are those of a zip or a pickle."""
    return head.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"))


@contextmanager
def damage_as_error(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise LrschedError(
            f"{path}: not a readable {kind}: {' '.join(str(error)[:200].split()) or type(error).__name__}. "
            "If it was still being written or copied, use a complete one."
        ) from error


class TorchFile:
    """The saved object as `root`, made of plain containers and `Stub`s. `part` is one that lies within the file."""

    def __init__(self, path: Path, part: bytes | None = None) -> None:
        self.path, self._part = path, part
        self.storages: list[Any] = []  # each tensor's first argument is one of these
        self._folder: str | None = None
        self._offsets: dict[str, int] = {}
        with self._reading() as file:
            head = file.read(4)
            if not is_torch_file(head):
                raise ValueError("it is neither a zip nor a pickle")
            self.root = self._read_zip(file) if head.startswith(b"PK") else self._read_legacy(file)

    def plain(self, value: Any) -> Any:
        """A one-element tensor, a numpy scalar or an enum member as a Python value; anything else as it is."""
        if not isinstance(value, Stub):
            return value
        with self._reading() as file:
            if value.name == "_rebuild_tensor_v2" and all(size == 1 for size in value.args[2]):
                return self._element(file, *value.args[:2])
            if value.name == "scalar" and (code := _NUMPY_CODES.get(value.args[0].args[0])):
                dtype, raw = value.args
                raw = raw.args[0] if isinstance(raw, Stub) else raw
                order = ">" if dtype.state[1] == ">" else "<"
                return struct.unpack(order + code, raw.encode("latin1") if isinstance(raw, str) else raw)[0]
        return value.args[0] if len(value.args) == 1 and isinstance(value.args[0], str) else value

    @contextmanager
    def _reading(self) -> Iterator[BinaryIO]:
        source = opened(self.path) if self._part is None else nullcontext(io.BytesIO(self._part))
        with source as file, damage_as_error(self.path, "torch.save file"):
            yield file

    def _read_zip(self, file: BinaryIO) -> Any:
        with zipfile.ZipFile(file) as archive:
            member = next((info for info in archive.infolist() if info.filename.endswith("/data.pkl")), None)
            if member is None:
                raise ValueError("the zip holds no data.pkl")
            if member.file_size > MAX_PICKLE_BYTES:
                raise ValueError(f"its pickle passes the limit of {MAX_PICKLE_BYTES // 10**6} MB")
            if self._part is not None and member.file_size > len(self._part):
                raise ValueError("its pickle is compressed, which torch never does")
            self._folder = member.filename.removesuffix("data.pkl")
            with archive.open(member) as pickled:
                return load_inert(io.BytesIO(pickled.read(member.file_size)), self.storages)

    def _read_legacy(self, file: BinaryIO) -> Any:
        # Nothing says where the pickles end and the weights begin, so read more only while they run on.
        size = 1 << 20
        while True:
            file.seek(0)
            head = file.read(size)
            stream = io.BytesIO(head)
            try:
                return self._read_pickles(stream)
            except ValueError as error:
                if stream.tell() < size:
                    raise
                if size == MAX_PICKLE_BYTES:
                    raise ValueError(f"its pickle passes the limit of {MAX_PICKLE_BYTES // 10**6} MB") from error
            size = min(4 * size, MAX_PICKLE_BYTES)

    def _read_pickles(self, stream: io.BytesIO) -> Any:
        references = self.storages = []
        first = load_inert(stream, references)
        if first != _LEGACY_MAGIC:
            return first
        _version, _system, root, keys = (load_inert(stream, references) for _ in range(4))
        storages = {reference[2]: reference for reference in references if reference[0] == "storage"}
        offset = stream.tell()
        for key in keys:
            self._offsets[key] = offset + 8  # past the element count
            offset += 8 + _index(storages[key][4]) * struct.calcsize(_code(storages[key]))
        if offset > self.path.stat().st_size:
            raise EOFError("it is cut short")
        return root

    def _element(self, file: BinaryIO, storage: Any, index: int) -> Any:
        code = _code(storage)
        size = struct.calcsize(code)
        if self._folder is None:
            file.seek(self._offsets[storage[2]] + _index(index) * size)
            raw = file.read(size)
        else:
            with zipfile.ZipFile(file) as archive, archive.open(f"{self._folder}data/{storage[2]!s:.40}") as member:
                member.seek(_index(index) * size)
                raw = member.read(size)
        # A bfloat16 is the upper half of a float32.
        return (struct.unpack("<f", b"\0\0" + raw) if code == "<2x" else struct.unpack(code, raw))[0]


def _code(storage: Any) -> str:
    return "<" + _STORAGE_CODES[storage[1].name.removesuffix("Storage")]


def _index(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise ValueError("a tensor's size or offset is not a count")
    return value


def attributes(value: Any) -> dict[Any, Any]:
    """The items of a dict, or the attributes of a stubbed object. Empty for anything else."""
    if isinstance(value, Stub) and not value and isinstance(value.state, dict):
        return value.state
    return value if isinstance(value, dict) else {}
