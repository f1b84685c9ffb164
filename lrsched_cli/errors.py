"""The errors that unusable input raises."""


class LrschedError(ValueError):
    """Input that lrsched cannot use. The message says what was found and how to fix it."""


class Unsupported(LrschedError):
    """A framework, schedule type or option whose rates lrsched does not model."""

    def __init__(self, source: str, found: str, otherwise: str = "") -> None:
        super().__init__(
            f"{source}: {found}, which lrsched does not model. State the schedule as a spec instead: "
            f"`lrsched init --peak RATE --warmup W --total T` writes one. {otherwise}".strip()
        )
