"""What the results of the API share."""

from functools import cached_property
from typing import Any, ClassVar


class Result:
    """Has its command's JSON keys as attributes."""

    _summary_keys: ClassVar[tuple[str, ...]] = ()

    def _data(self) -> dict[str, Any]:
        raise NotImplementedError

    def as_dict(self) -> dict[str, Any]:
        """What the command prints under `--json`."""
        data: dict[str, Any] = _plain(self._data())
        return data

    @cached_property
    def _attributes(self) -> dict[str, Any]:
        return self.as_dict()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._attributes:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return self._attributes[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._attributes]

    def __repr__(self) -> str:
        shown = (f"{key}={self._attributes[key]!r}" for key in self._summary_keys)
        return f"<{type(self).__name__} {' '.join(shown)}>"


def _plain(value: Any) -> Any:
    """Lists for tuples, and Python's numbers for numpy's."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.item() if hasattr(value, "dtype") else value
