"""A hand-written loop. Its names and conventions vary, so it states none; it may print `step 10 ... lr 3e-4`."""

import re

from lrsched_cli.evidence.names import SETTING_WORDS
from lrsched_cli.evidence.producers.contract import Producer
from lrsched_cli.evidence.tables.console import NUMBER, RATE_LIST, PatternReader

_NOT_A_SETTING = "".join(rf"(?<!\b{word}[ .-])" for word in SETTING_WORDS)
_LINE = re.compile(
    r"\b(?:global_step|step|iter(?:ation)?)\W{1,12}(?P<step>\d{1,3}(?:,\d{3})+|\d+)\b.{0,400}?"
    rf"\b(?=l){_NOT_A_SETTING}(?:lr|learning[ _]rate)\W{{1,4}}?(?P<lr>{RATE_LIST}|{NUMBER}(?=[\s,|;)}}]))",
    re.IGNORECASE,
)

PRODUCER = Producer(
    "a hand-written loop", line_reader=lambda vocabulary: PatternReader(vocabulary, "console log", _LINE)
)
