"""The wire format of protocol buffers, without a schema."""

import struct
from collections.abc import Iterator
from typing import Any

# What decoding may raise on damaged bytes.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, struct.error)
_VARINT, _LENGTH_PREFIXED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type


def varint(data: bytes, at: int = 0) -> tuple[int, int]:
    """The number that starts at `at`, and where it ends."""
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise ValueError("a number runs on")


def fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field of a message: its number, and an int or its bytes."""
    at = 0
    while at < len(message):
        key, at = varint(message, at)
        field, wire_type = key >> 3, key & 7
        if wire_type == _VARINT:
            number, at = varint(message, at)
            yield field, number
            continue
        size, at = varint(message, at) if wire_type == _LENGTH_PREFIXED else (_FIXED_SIZES[wire_type], at)
        yield field, message[at : at + size]
        at += size
