import bz2
import gzip
import io
import lzma
import pickle
import random
import tarfile
import zipfile

import numpy as np
import pytest
from helpers import CASES, write

TEXT = "step,lr\n" + "".join(f"{t},0.001\n" for t in range(20))


def written(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def zipped(*names):
    def save(file):
        with zipfile.ZipFile(file, "w") as archive:
            for name in names:
                archive.writestr(name, TEXT)

    return written(save)


BINARIES = {
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "tar archive": tarfile.TarInfo("a_folder_with_a_rather_long_name/log.csv").tobuf(),
    "zip archive": zipped("log.csv"),
    "spreadsheet": zipped("[Content_Types].xml", "xl/workbook.xml"),
    "pickle": pickle.dumps({"lr": [0.1] * 9}),
    "numpy": written(lambda file: np.savez(file, lr=np.ones(3))),
    "torch.save": min(CASES.glob("checkpoints/*/*.pt")).read_bytes(),
    "Parquet": b"PAR1\x15\x04\x15\x30\x15\x34\x4c" + TEXT.encode(),
    "no kind that lrsched knows": random.Random(0).randbytes(2000).replace(b"\0", b"a"),
}


@pytest.mark.parametrize("kind", BINARIES)
def test_a_binary_file_says_what_it_seems_to_be(lrsched, kind):
    result = lrsched("fit", write("log.csv", BINARIES[kind]))
    assert result.refused(kind)
    assert "UTF-8" not in result.err


@pytest.mark.parametrize(("encoding", "kind"), [("utf-16", "UTF-16"), ("utf-16-be", "UTF-16"), ("utf-32", "UTF-32")])
def test_a_config_in_another_encoding(lrsched, encoding, kind):
    assert lrsched("show", write("a.yaml", "peak: 1e-3\ntotal: 10\n".encode(encoding))).refused(
        kind, "Save it as UTF-8"
    )


@pytest.mark.parametrize("title", [b"PAR1 run", b"\x1b[1mcaf\xe9\x1b[0m\x08\x08", b"PK"])
def test_odd_text_is_still_text(lrsched, title):
    assert lrsched("fit --json", write("log", title + b"\n" + TEXT.encode())).json["rows"] == 20
