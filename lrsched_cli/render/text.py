"""Users' words made safe to show, in a terminal or in a figure."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ue000-\ue002]")


def printable(text: str) -> str:
    """The text with each control character written as its escape."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
