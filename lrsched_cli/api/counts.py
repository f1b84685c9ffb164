"""Counts of updates, as numbers or as people type them."""

from lrsched_cli.core.schedule import MAX_TOTAL
from lrsched_cli.formats.values import BadValue, checked, count
from lrsched_cli.spelling import option_name

LAST_UPDATE = 2 * MAX_TOTAL


def within_limit(update: int) -> int:
    if update > LAST_UPDATE:
        raise BadValue(f"the limit is update {LAST_UPDATE:,}")
    return update


def update_number(value: int | str | None, key: str) -> int | None:
    return None if value is None else checked(lambda given: within_limit(count(given)), value, option_name(key))
