"""Plots of a single path."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from gillespie_dask.errors import UnknownNameError, suggest
from gillespie_dask.model.schema import listed

if TYPE_CHECKING:
    from gillespie_dask.trajectories.trajectory import Trajectory

_LONGEST_LEGEND = 16


def plain(text: object) -> str:
    """Text that matplotlib shows as it is, and does not read as a formula."""
    return str(text).replace("$", r"\$")


def plot_steps(path: "Trajectory", species: Any, ax: Axes | None) -> Axes:
    columns = []
    for name in path.species if species is None else listed(species):
        found = [n for n, own in enumerate(path.species) if name in (own, own.partition("[")[0])]
        if not found:
            raise UnknownNameError(f"unknown species {name!r}{suggest(name, path.species)}")
        columns += found
    ax = ax or pyplot.subplots(layout="constrained")[1]
    times, states = path.times, path.states[:, columns]
    if path.end_time > times[-1]:  # stopped between two changes
        times, states = np.append(times, path.end_time), np.vstack([states, states[-1]])
    lines = ax.plot(times, states, drawstyle="steps-post")
    _label(ax, "time", "count", lines, [path.species[column] for column in columns])
    return ax


def plot_waits(path: "Trajectory", ax: Axes | None) -> Axes:
    ax = ax or pyplot.subplots(layout="constrained")[1]
    events, fired = path.events, np.unique(path.reaction_indices)
    dots = []
    for index in fired:
        own = events[path.reaction_indices == index]
        dots += ax.plot(own["number"], own["waiting_time"], ".", markersize=4)
    if dots:
        ax.set_yscale("log")
    _label(ax, "event number", "waiting time", dots, [path.reactions[index] for index in fired])
    return ax


def _label(ax: Axes, x: str, y: str, artists: list[Any], names: list[str]) -> None:
    ax.set(xlabel=x, ylabel=y)
    for artist, name in zip(artists, names, strict=True):
        artist.set_label(plain(name))
    if 0 < len(names) <= _LONGEST_LEGEND:
        ax.legend(
            artists, map(plain, names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
