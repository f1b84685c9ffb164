"""Which of a log's few, short rates are settings as someone typed them, and not what rounding has left of others.

Only `fit` asks. A fault is claimed only if no rounding at all explains the numbers.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lrsched_cli.evidence.tables.precision import FEW_VALUES, FEWEST_DECIMALS, FEWEST_DIGITS, digits_of, is_padded
from lrsched_cli.evidence.tables.table import Column, Table

_USUAL_ROUND = 6  # decimals, as in round(lr, 6)
_HELD_ROWS = 3  # a rate on fewer may be one point of a curve
_CLEAR_STEP = 2.5  # in units of the last decimal; a rounded curve moves by one at a time
_UNROUNDED = 7  # significant digits, as a float32 has
_FEWEST_NUMBERS = 4  # distinct ones, to show a format
_MOST_LINES, _LONGEST_LINE = 1000, 500
# With the word before it. Clock times, versions and numbers with a unit, such as 4.70it/s, have formats of their own.
_DECIMAL = re.compile(r"([A-Za-z_]{0,30})[\"' :=]{0,4}(?<![\w.])(?<!\d:)(\d{1,4}\.\d+(?:e[-+]\d+)?)(?![\w.]*[\w%])")
_KERAS = re.compile(r"s/step - .* - (lr|learning_rate): ")


def settings_of(column: Column, table: Table) -> tuple[float, ...]:
    """The rates that may be taken to have three digits."""
    texts = set(column.forms)
    if not texts or len(texts) >= FEW_VALUES or not column.values.all():
        return ()
    if any(text.startswith("0.0000") for text in texts):  # only fixed decimals write so small a rate out
        return ()
    lines = table.head.decode(errors="replace").splitlines()
    lines = [line[:_LONGEST_LINE] for line in lines[:: len(lines) // _MOST_LINES + 1]]
    is_keras = any(map(_KERAS.search, lines))
    if any(map(is_padded, texts)) and not is_keras:
        return ()
    rates = sorted(set(map(float, texts)))
    if len(rates) == 1:
        is_typed = table.is_console and _is_typed(min(texts), is_keras=is_keras)
        # The rate alone may have a format. 0.0013 is likelier to come from one than to have been typed.
        is_round = digits_of(min(texts))[0] == 1
        return tuple(rates) if is_typed or (is_round and not is_keras and _keeps_digits(lines)) else ()
    decimals = {digits_of(text)[1] for text in texts}
    if len(decimals) == 1 or np.diff(rates).min() < _CLEAR_STEP * 10.0 ** -min(max(*decimals, FEWEST_DECIMALS), 300):
        return ()
    if not is_keras and _keeps_digits(lines):
        return tuple(rates)
    typed = {float(text) for text in texts if _is_typed(text, is_keras=is_keras)}
    return tuple(rate for rate in sorted(typed) if np.count_nonzero(column.values == rate) >= _HELD_ROWS)


def _is_typed(text: str, *, is_keras: bool) -> bool:
    """As 0.001, 2e-05 and tqdm's 7e-6 are. Usual roundings give 0.0002 and 7e-06, but not those."""
    if is_keras:  # it has four decimals only above 0.001, so nothing is rounded up to its 0.0010
        return "e" in text or text == "0.0010"
    return text[-3:-1] == "e-" or digits_of(text)[1] < (_USUAL_ROUND if "e" in text else FEWEST_DECIMALS)


def _keeps_digits(lines: Sequence[str]) -> bool:
    """Whether the log's measurements are all printed to one count of significant digits."""
    fields: dict[tuple[int, str], set[str]] = defaultdict(set)
    for line in lines:
        for place, (word, text) in enumerate(_DECIMAL.findall(line)):
            fields[place, word].add(text)
    measured = [texts for texts in fields.values() if len(texts) >= _FEWEST_NUMBERS]
    if not measured or any(is_padded(text) for texts in measured for text in texts):
        return False
    counts = [set(map(digits_of, texts)) for texts in measured]
    most = {max(own)[0] for own in counts}
    if min(most) >= _UNROUNDED:  # a loop that formats nothing else may still format its rate
        return False
    # Under fixed decimals, only the numbers of one decade would have the most digits.
    spans_decades = any(sum(digits in most for digits, _ in own) > 1 for own in counts)
    return len(most) == 1 and min(most) >= FEWEST_DIGITS and spans_decades
