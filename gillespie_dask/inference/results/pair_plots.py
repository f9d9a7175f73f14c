"""A posterior in pairs, against its prior."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gillespie_dask.errors import InputError
from gillespie_dask.inference.results.draws import Fitted
from gillespie_dask.model.display import counted
from gillespie_dask.trajectories.plots import plain
from gillespie_dask.typedefs import Floats

_MOST_NAMES = 10
_MOST_DOTS = 2000
_MOST_IN_LEGEND = 10
_BINS = 30
_PRIOR_POINTS = 20_000
_PRIOR = "0.8"


def plot_pairs(fitted: Sequence[Fitted], chain_labels: Sequence[Any], caveats: str) -> Figure:
    """Draw a histogram of each fitted number, and below those a scatter plot of each pair."""
    size = len(fitted)
    if size > _MOST_NAMES:
        raise InputError(f"{size:,} numbers are too many for pairs; name up to {_MOST_NAMES}")
    priors = [_prior_points(number) for number in fitted]
    edges = [_edges(number.values, prior) for number, prior in zip(fitted, priors, strict=True)]
    chains, draws = fitted[0].values.shape
    shown = max(1, _MOST_DOTS // chains)
    side = max(5.4, 1.9 * size + 0.8)
    figure, grid = pyplot.subplots(
        size, size, sharex="col", squeeze=False, figsize=(side + 1, side), layout="constrained"
    )
    # The priors' points are sorted, so without a shuffle each pair would lie on a curve.
    shuffled = [
        np.random.default_rng(seed).permutation(points) for seed, points in enumerate(priors)
    ]
    for (row, column), ax in np.ndenumerate(grid):
        if column > row:
            ax.remove()
            continue
        x, y = fitted[column], fitted[row]
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_xlim(*edges[column][[0, -1]])
        ax.xaxis.set_major_locator(MaxNLocator(3))
        ax.set_xlabel(_label(x) if row == size - 1 else "")
        if row == column:
            _draw_margin(ax, x, priors[row], edges[row])
            continue
        # Shuffled points would misrepresent priors that depend on each other.
        if x.prior and y.prior and not (x.prior.reads or y.prior.reads):
            _dots(ax, shuffled[column][:_MOST_DOTS], shuffled[row][:_MOST_DOTS], _PRIOR)
        every = max(1, draws // shown)
        for chain in range(chains):
            _dots(ax, x.values[chain, ::every], y.values[chain, ::every], f"C{chain}")
        ax.set(ylim=edges[row][[0, -1]], ylabel="" if column else _label(y))
        ax.yaxis.set_major_locator(MaxNLocator(3))
        ax.tick_params(labelleft=not column)
    colours = {"prior": _PRIOR}
    for chain, label in enumerate(chain_labels[:_MOST_IN_LEGEND]):
        colours[f"chain {label}"] = f"C{chain}"
    handles = [Line2D([], [], color=colour, lw=2.5) for colour in colours.values()]
    place: Any = "upper right" if size > 1 else "outside right center"
    figure.legend(handles, [*colours], loc=place, frameon=False, fontsize=9)
    note = (
        f"{counted(chains, 'chain')} of {counted(draws, 'draw')}; the axes may cut the priors off"
    )
    figure.supxlabel("\n".join(filter(None, [note, caveats])), size=9, color="0.35")
    return figure


def _label(fitted: Fitted) -> str:
    return plain(fitted.name) + (f", days from {fitted.calendar}" if fitted.calendar else "")


def _prior_points(fitted: Fitted) -> Floats:
    """Return evenly spaced quantiles of the prior, in order, or none if there is no prior."""
    points = fitted.prior_draws(_PRIOR_POINTS)
    return np.rint(points).clip(0) if _is_whole(fitted.values) else points


def _is_whole(values: Floats) -> bool:
    return not (np.nan_to_num(values) % 1).any()


def _edges(values: Floats, prior: Floats) -> Floats:
    """Return the edges of a histogram's bins.

    They span the draws, and half as much again on each side where the prior goes on.
    """
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    room = (high - low) / 2 or 1.0
    if len(prior):
        low = np.clip(prior[0], low - room, low)
        high = np.clip(prior[-1], high, high + room)
    if _is_whole(values):
        width = max(1, np.ceil((high - low) / _BINS))
        return np.arange(np.floor(low), high + width + 1, width) - 0.5
    return np.linspace(low, high if high > low else low + room, _BINS + 1)


def _draw_margin(ax: Axes, fitted: Fitted, prior: Floats, edges: Floats) -> None:
    """Draw each chain's histogram of one fitted number, over that of its prior."""
    if len(prior):
        ax.stairs(np.histogram(prior, edges)[0] / len(prior), edges, fill=True, color=_PRIOR)
    for chain, values in enumerate(fitted.values):
        known = values[~np.isnan(values)]
        ax.stairs(np.histogram(known, edges)[0] / max(1, len(known)), edges, color=f"C{chain}")
    title = f"{fitted.name} ~ {fitted.prior.text}" if fitted.prior else fitted.name
    ax.set_title(plain(title), size=9, wrap=True)
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)


def _dots(ax: Axes, x: Floats, y: Floats, colour: Any) -> None:
    ax.plot(x, y, ".", ms=3.5, mew=0, alpha=0.7, color=colour, rasterized=True)
