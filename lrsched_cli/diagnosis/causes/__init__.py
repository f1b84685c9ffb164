"""The causes. Each class holds its facts, its test, its words and its fix."""

from lrsched_cli.diagnosis.cause import Cause, Healthy, Unexplained
from lrsched_cli.diagnosis.causes.batch_drift import BatchDrift
from lrsched_cli.diagnosis.causes.phases import PhaseMismatch
from lrsched_cli.diagnosis.causes.ranks import RanksDiffer
from lrsched_cli.diagnosis.causes.resuming import Jumped, NoSchedulerState, Restarted
from lrsched_cli.diagnosis.causes.skips import SkippedUpdates
from lrsched_cli.diagnosis.causes.stepping import (
    NeverStepped,
    OffByOne,
    PerEpoch,
    PerMicrobatch,
    PerUpdate,
    PerWorker,
)
from lrsched_cli.diagnosis.causes.values import (
    DecayMismatch,
    FloorMismatch,
    PeakMismatch,
    Stretched,
    TotalMismatch,
    WarmupMismatch,
)

# Those that the engine looks for in rates.
SEARCHED: tuple[type[Cause], ...] = (
    *(OffByOne, PerMicrobatch, PerWorker, PerUpdate, PerEpoch, NeverStepped),
    *(Restarted, Jumped, SkippedUpdates),
    *(PeakMismatch, PhaseMismatch, WarmupMismatch, TotalMismatch, FloorMismatch, DecayMismatch, Stretched),
)
CAUSES = (Healthy, *SEARCHED, BatchDrift, NoSchedulerState, RanksDiffer, Unexplained)
