"""What a file that is not UTF-8 text seems to be, by its first bytes."""

import re

SQLITE_MARK, WANDB_MARK = b"SQLite format 3\0", b":W&B\xe1\xbe"
_HEAD, _SAMPLE = 32, 4096  # most binary files have a zero byte within the first
_CONTROL = re.compile(rb"[\x01-\x06\x0e-\x1a\x1c-\x1f]")  # no terminal needs these; a tenth of random bytes are such
_CONTROL_SHARE = 0.04

_AS_CSV = "Export its table as CSV."
_UNPACK = "Unpack it first."
_AS_UTF_8 = "Save it as UTF-8."
_CHECK = "Check that it is the right file."
_IF_CHECKPOINT = "If it is a checkpoint, check-resume reads it."
_IF_LOG = "audit and fit read it, given its path."
# The first match wins, so the kinds of zip come before zip itself.
_KINDS = (
    (rb"\xff\xfe\0\0|\0\0\xfe\xff", "UTF-32 text", _AS_UTF_8),
    (rb"\xff\xfe|\xfe\xff|([\t-~]\0){8}|(\0[\t-~]){8}", "UTF-16 text", _AS_UTF_8),
    (
        re.escape(SQLITE_MARK),
        "an SQLite database",
        "audit and fit read MLflow's, given its path. Export others as CSV.",
    ),
    (re.escape(WANDB_MARK), "a W&B run", _IF_LOG),
    (rb".{8,40}brain\.Event:", "a TensorBoard file", _IF_LOG),
    (rb"PAR1[\0-\x1f]", "a Parquet file", _AS_CSV),
    (rb"ARROW1\0", "an Arrow or Feather file", _AS_CSV),
    (rb"PK\x03\x04.*(xl/(workbook|worksheets|theme)|opendocument\.spreadsheet)", "a spreadsheet", _AS_CSV),
    (rb"PK\x03\x04.{26}(\[Content_Types\]|docProps/|_rels/)", "a spreadsheet or other Office file", _AS_CSV),
    (rb"\xd0\xcf\x11\xe0", "a spreadsheet or other Office file", _AS_CSV),
    (rb"PK\x03\x04.{26}[^\0]{0,255}data\.pkl|\x80\x02\x8a\x0al\xfc", "a file from torch.save", _IF_CHECKPOINT),
    (rb"\x93NUMPY|PK\x03\x04.{26}[^\0]{1,255}\.npy", "a file of numpy arrays", _AS_CSV),
    (rb"PK(\x03\x04|\x05\x06)", "a zip archive", _UNPACK),
    (rb"\x80[\x02-\x05]", "a pickle", "Write its values as JSON or CSV."),
    (rb"\x1f\x8b", "compressed with gzip", _UNPACK),
    (rb"BZh[1-9]1AY&SY", "compressed with bzip2", _UNPACK),
    (rb"\xfd7zXZ", "compressed with xz", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "compressed with zstd", _UNPACK),
    (rb".{257}ustar(\0|  \0)", "a tar archive", _UNPACK),
    (rb"\x89HDF", "an HDF5 file", _CHECK),
    (rb'.{4}\0{4}\{"', "a safetensors file", "It holds only tensors."),
    (rb"\x89PNG|\xff\xd8\xff", "an image", _CHECK),
    (rb"%PDF-\d", "a PDF", _CHECK),
)


def why_not_text(data: bytes) -> str | None:
    """What the file seems to be, and what to do about it. None if it is text.

    >>> why_not_text(bytes.fromhex("1f8b0800")), why_not_text(b"step,lr")
    ('it seems to be compressed with gzip. Unpack it first.', None)
    """
    sample = data[:_SAMPLE]
    if sample.isascii() and b"\0" not in sample and not _CONTROL.search(sample):
        return None
    for pattern, kind, advice in _KINDS:
        if re.match(pattern, sample, re.DOTALL):
            return f"it seems to be {kind}. {advice}"
    if b"\0" in sample[:_HEAD] or len(_CONTROL.findall(sample)) > _CONTROL_SHARE * max(len(sample), _HEAD):
        return f"it is binary, of no kind that lrsched knows. {_CHECK}"
    return None
