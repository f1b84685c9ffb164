"""Write a torch.distributed.checkpoint folder without torch, so that a test can put anything in it."""

import io
import pickle
import zipfile
from pathlib import Path

from helpers import write


class Saved:
    def __init__(self, **state):
        self.__dict__ = state


class BytesStorageMetadata(Saved): ...


class TensorStorageMetadata(Saved): ...


WEIGHT = object()  # a large tensor, whose bytes are no zip


def zipped(value, compression=zipfile.ZIP_STORED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(zipfile.ZipInfo("archive/data.pkl"), pickle.dumps(value, 2), compression)
    return data.getvalue()


def leaves(value, keys=()):
    is_opened = isinstance(value, dict) or (isinstance(value, list) and any(isinstance(each, dict) for each in value))
    if not is_opened:
        yield keys, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(item, (*keys, key))


def write_sharded(folder, saved, *, flatten=True, more=None, **storage):
    """A value that is bytes is written as it is. `storage` overrules where every value is said to be."""
    data, kinds, paths, places = io.BytesIO(), {}, {}, {}
    for keys, value in leaves(saved) if flatten else (((key,), value) for key, value in saved.items()):
        name = ".".join(map(str, keys))
        part = b"weights" if value is WEIGHT else value if isinstance(value, bytes) else zipped(value)
        kinds[name] = TensorStorageMetadata(size=(8, 8)) if value is WEIGHT else BytesStorageMetadata()
        paths[name] = keys
        place = {"relative_path": "__0_0.distcp", "offset": data.tell(), "length": data.write(part)}
        places[Saved(fqn=name)] = Saved(**place | storage)
    index = {"state_dict_metadata": kinds, "planner_data": paths if flatten else None, "storage_data": places}
    write(f"{folder}/__0_0.distcp", data.getvalue())
    write(f"{folder}/.metadata", pickle.dumps(Saved(**index | (more or {})), 4))
    return Path(folder)
