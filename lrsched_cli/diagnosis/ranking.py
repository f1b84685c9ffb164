"""Which explanation wins when several give the same numbers: the one that assumes least."""

from enum import IntEnum, auto


class Rank(IntEnum):
    """From the best explanation to the worst. tests/diagnosis/test_ranking.py pins each order that matters."""

    HEALTHY = auto()

    # The run's own files say so.
    EDIT_IN_THE_CONFIGS = auto()
    SKIPS_IN_THE_LOG = auto()

    # Suggested: nothing is solved for. The commoner bug comes first.
    OFF_BY_ONE = auto()
    FRESH_SCHEDULER = auto()
    PER_MICROBATCH = auto()
    PER_WORKER = auto()
    PER_UPDATE = auto()
    NEVER_STEPPED = auto()
    STATED_PEAK = auto()
    STATED_TOTAL = auto()
    STATED_EPOCH = auto()
    PER_MICROBATCH_READ_ELSEWHERE = auto()  # in the loop than the log's convention says
    PER_MICROBATCH_AND_WORKER = auto()

    # Solved: one number is chosen to fit.
    SKIPS_AT_THE_START = auto()  # nearly every fp16 run has them
    RESTART = auto()
    STRETCHED_BY_THE_BATCH = auto()
    SUGGESTED_FROM_MID_RUN = auto()
    STOPPED = auto()
    FLAT = auto()
    DECAY = auto()  # one of a few shapes, so it is tested more than any number is
    PEAK = auto()
    ROUND_FLOOR = auto()  # under linear decay, a floor and a longer total tie; the rounder value is the likelier
    TOTAL = auto()
    WARMUP = auto()
    ODD_FLOOR = auto()
    ONE_BURST_OF_SKIPS = auto()
    VISIBLE_EPOCHS = auto()
    REBUILT_ON_RESUME = auto()
    STRETCHED = auto()
    PER_UPDATE_OF_AN_UNKNOWN_EPOCH = auto()
    PER_MICROBATCH_BY_ANOTHER_FACTOR = auto()  # its lead of K - 1 steps is a signature
    PER_WORKER_BY_ANOTHER_FACTOR = auto()
    PER_MICROBATCH_WITHOUT_A_LEAD = auto()

    # Strained: several numbers are chosen, or the evidence speaks against it.
    SEVERAL_RESTARTS = auto()
    BOTH_LENGTHS = auto()
    TOTAL_AGAINST_THE_STATED = auto()
    PEAK_AGAINST_THE_STATED = auto()
    SCATTERED_SKIPS = auto()
    UNSEEN_EPOCHS = auto()
    JUMP = auto()  # the general form of every shift
    SOLVED_FROM_MID_RUN = auto()
    RESTART_BEFORE_THE_LOG = auto()
    STRAINED_FROM_MID_RUN = auto()

    UNEXPLAINED = auto()
    UNTESTED = auto()  # it has a free number and only one coarse rate to meet, so it is mentioned and never named

    @property
    def is_suggested(self) -> bool:
        return self < Rank.SKIPS_AT_THE_START

    @property
    def is_strained(self) -> bool:
        return self >= Rank.SEVERAL_RESTARTS

    @property
    def from_mid_run(self) -> "Rank":
        """The rank of the same explanation if it holds only from some update on, which is one more assumption."""
        if self.is_suggested:
            return Rank.SUGGESTED_FROM_MID_RUN
        return Rank.STRAINED_FROM_MID_RUN if self.is_strained else Rank.SOLVED_FROM_MID_RUN
