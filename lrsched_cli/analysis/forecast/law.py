"""The loss law. With u = lr / peak, S the sum of u, S_q that of u^q, and S_k the sum of u from update k on:

    L(t) = L0 + A ((S_q + 1000 s0) / 1e4)^-alpha - B (S / 1e4)^-delta sum_k (u[k-1]^p - u[k]^p) G_k
    G_k = 1 - (1 + u[k]^-gamma S_k / tau)^-beta

With p = q = 1 and s0 = delta = 0 it is the multi-power law of Luo et al. 2025 (arXiv 2503.12811).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lrsched_cli.analysis.forecast.history import History
from lrsched_cli.core.segments import Floats

_WARMUP_EDGES = np.linspace(0, 1, 7)
_LAG_SHARES = np.linspace(0, 1, 13)[1:]  # twelve blocks are even in the lag, and twelve more are geometric
_LAG_POWERS = np.linspace(0, 1, 13)[:-1]
_CELL_EDGES = np.linspace(0, 1, 513)
_TINY = 1e-12  # keeps the logarithm of a rate of zero finite


class Shape(NamedTuple):
    """The parameters that the law is not linear in."""

    alpha: float
    ln_tau: float
    ln_beta: float
    gamma: float
    p: float
    q: float
    delta: float
    s0: float


class Terms:
    """The law at some updates of some runs, with all that does not depend on its parameters worked out once.

    Each point's past is cut into 30 blocks, and a block's changes of rate act as one drop at their centroid.
    """

    def __init__(self, points: Sequence[tuple[History, Floats]], peak: float) -> None:
        parts = [_prepared(history.with_plain_warmup(), updates, peak) for history, updates in points]
        ln_edges, self._ln_rates, self._ln_since, self._ln_area, self._ln_cells, self._widths, places = (
            np.concatenate(each) for each in zip(*parts, strict=True)
        )
        # Blocks in which the rate holds add nothing, and in most runs they are most blocks.
        moves = ln_edges[:, :-1] != ln_edges[:, 1:]
        self._point = np.nonzero(moves)[0]
        self._ln_before, self._ln_after = ln_edges[:, :-1][moves], ln_edges[:, 1:][moves]
        self._ln_rates, self._ln_since = self._ln_rates[moves], self._ln_since[moves]
        self._run = np.repeat(np.arange(len(points)), [len(updates) for _, updates in points])
        self._cell = np.minimum(places.astype(np.int64), len(_CELL_EDGES) - 2)
        self._rest_of_cell = self._cell + 1 - places

    def progress(self, q: float) -> Floats:
        """S_q."""
        cells = np.exp(q * self._ln_cells) * self._widths
        own = self._run, self._cell
        sums: Floats = cells.cumsum(axis=1)[own] - self._rest_of_cell * cells[own]
        return sums

    def drops(self, p: float) -> Floats:
        drops: Floats = np.exp(p * self._ln_before) - np.exp(p * self._ln_after)
        return drops

    def responses(self, ln_tau: float, ln_beta: float, gamma: float) -> Floats:
        """G: how much of each drop's gain has arrived."""
        elapsed = np.exp(self._ln_since - gamma * self._ln_rates - ln_tau)
        arrived: Floats = 1 - np.exp(-np.exp(ln_beta) * np.log(1 + elapsed))
        return arrived

    def combined(self, shape: Shape, progress: Floats, drops: Floats, responses: Floats) -> Floats:
        """The three rows that L0, A and B multiply."""
        rows = np.ones((3, len(progress)))
        rows[1] = (np.maximum(progress + 1000 * shape.s0, 1) / 1e4) ** -shape.alpha
        rows[2] = -np.exp(-shape.delta * self._ln_area) * np.bincount(self._point, drops * responses, len(progress))
        return rows

    def rows(self, shape: Shape) -> Floats:
        responses = self.responses(shape.ln_tau, shape.ln_beta, shape.gamma)
        return self.combined(shape, self.progress(shape.q), self.drops(shape.p), responses)


def _prepared(history: History, updates: Floats, peak: float) -> tuple[Floats, ...]:
    """The loss at update t is that after t updates, so the last rate that it has seen is that of t - 1."""

    def ln(values: Floats) -> Floats:
        logarithms: Floats = np.log(np.maximum(values / peak, _TINY))
        return logarithms

    last = updates[:, None] - 1
    span = np.maximum(last - history.warmup, 0)
    lags = np.sort(np.concatenate([span * _LAG_SHARES, np.minimum((span / 12) ** _LAG_POWERS, span)], axis=1), axis=1)
    edges = np.concatenate([(last - span) * _WARMUP_EDGES[:-1], last - lags[:, ::-1], last], axis=1).round()
    rates, areas = history.at(edges), history.area(edges)
    starts, widths, falls = edges[:, :-1], edges[:, 1:] - edges[:, :-1], rates[:, :-1] - rates[:, 1:]
    # Summing by parts gives the centroid from the area above the block's last rate.
    above = areas[:, 1:] - areas[:, :-1] - widths * rates[:, 1:]
    centroids = (starts + np.minimum(np.maximum(above / np.where(falls, falls, 1), 1), widths)).round()
    whole = history.area(updates)
    reach = updates.max()
    cells = history.area(_CELL_EDGES * reach)
    width = reach * _CELL_EDGES[1]
    return (
        ln(rates),
        ln(history.at(centroids)),
        ln(whole[:, None] - history.area(centroids)),
        ln(whole / 1e4),
        ln((cells[1:] - cells[:-1]) / width)[None],
        np.array([[width]]),
        updates / width,
    )
