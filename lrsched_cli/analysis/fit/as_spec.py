"""A fit as a spec, or why it cannot be one."""

import math
from typing import Any

from lrsched_cli.analysis.fit.result import Fit
from lrsched_cli.core.shapes import SPANS
from lrsched_cli.errors import LrschedError
from lrsched_cli.sources.spec.read import plan_from
from lrsched_cli.sources.spec.write import spec_values
from lrsched_cli.spelling import option, spelled


def spec_of(found: Fit, name: str) -> dict[str, Any]:
    """The fit as the keys of a spec, which needs the whole curve to be determined."""
    if not found.fits:
        raise LrschedError(f"{name}: no schedule fits its rates, so there is no spec to write.")
    if found.beyond_spec:
        raise LrschedError(f"{name}: {found.beyond_spec}, which no spec can state{_or_no_file(', so')}.")
    needed = ["decay", "peak", "warmup", "total", *(["floor"] if found.values.get("decay") in SPANS else [])]
    if found.in_epochs:
        raise LrschedError(f"{name}: its rows count epochs, and a spec counts updates{_or_no_file(', so')}.")
    if found.values.get("decay") == "step":
        needed += ["gamma", "every" if "every_range" in found.extras else "milestones"]
    needed += ["power"] if found.values.get("decay") == "polynomial" else []
    needed += ["decay_start"] if found.extras.get("decay_start", 0) is None else []
    if missing := [key for key in needed if key not in found.values]:
        flags = [option(key) for key in missing if key in ("warmup", "total")]
        fix = f"Pass {' and '.join(flags)}" if flags and "decay" not in missing else "Use a longer log"
        raise LrschedError(f"{name}: does not determine {', '.join(missing)}. {fix}{_or_no_file()}.")
    if found.extras.keys() & {"warmup_start", "decay_start"}:
        raise LrschedError(f"{name}: its rows give no warmup that a spec can state.")
    # A boundary between two updates, as OneCycleLR has, is kept there.
    lengths = {key: found.values.get(key, 0) for key in ("warmup", "decay_start", "decay_end")}
    uneven = {key: f"{length!r} updates" for key, length in lengths.items() if length % 1}
    values = found.values | uneven | {"round_lengths": not uneven}
    values["total"] = max(values["total"], math.ceil(lengths["decay_end"]))
    return spec_values(plan_from(f"the fit to {name}", values))


def _or_no_file(link: str = ", or") -> str:
    return spelled(command=f"{link} leave -o out", python="")
