"""A hand-written loop. Its names and conventions vary, so it states none; it may print `step 10 ... lr 3e-4`."""

import re
from collections.abc import Sequence

from lrsched_cli.evidence.names import SETTING_WORDS, is_rate
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.tables.console import NUMBER, RATE_LIST, PatternReader

_NOT_A_SETTING = "".join(rf"(?<!\b{word}[ .-])" for word in SETTING_WORDS)
_LINE = re.compile(
    r"\b(?:global_step|step|iter(?:ation)?)\W{1,12}(?P<step>\d{1,3}(?:,\d{3})+|\d+)\b.{0,400}?"
    rf"\b(?=l){_NOT_A_SETTING}(?:lr|learning[ _]rate)\W{{1,4}}?(?P<lr>{RATE_LIST}|{NUMBER}(?=[\s,|;)}}]))",
    re.IGNORECASE,
)
_NAMED_NUMBER = re.compile(
    rf"(?<![\w/]){_NOT_A_SETTING}(learning rate|[a-z][\w/]{{0,40}})\W{{1,4}}?({NUMBER})(?=[\s,|;)}}])", re.IGNORECASE
)


class _LoopReader(PatternReader):
    def cells(self, match: re.Match[str]) -> Sequence[str | None]:
        """Several rates on a line, as in `G lr 1e-4 D lr 4e-4`, are read as a list of groups."""
        line = match.string.lower()
        if line.count("lr") + line.count("learning") < 2 or match["lr"].startswith("["):
            return match.groups()
        if any(other["step"] != match["step"] for other in _LINE.finditer(match.string)):
            return None, None  # a whole history on one line is no row
        rates = [number for name, number in _NAMED_NUMBER.findall(match.string) if is_rate(name)]
        return (match["step"], f"[{', '.join(rates)}]") if len(rates) > 1 else match.groups()


PRODUCER = Producer("a hand-written loop", line_reader=lambda vocabulary: _LoopReader(vocabulary, "console log", _LINE))
