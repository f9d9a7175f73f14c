"""Makes the draws in initial counts and in `{initial: ...}` parameters.

Each element draws from a stream of its own, so neither their order nor an input for one of them
changes what the others get.
"""

import hashlib
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gillespie_dask.dates import with_date
from gillespie_dask.distributions.streams import branched
from gillespie_dask.errors import SimulationError
from gillespie_dask.expressions.trees import TIME, Expr
from gillespie_dask.expressions.vectors import thawed
from gillespie_dask.model.network.families import Sizes
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.network.start import value_at_start
from gillespie_dask.problem.failures.faults import invalid_draw
from gillespie_dask.problem.prepare.chance import Chance
from gillespie_dask.problem.prepare.problem import Meaning
from gillespie_dask.typedefs import Floats, Words

# A distribution, its arguments and a stream for each path, to a draw for each. Engines supply it.
DrawMany: TypeAlias = Callable[[str, Sequence[Floats], Words], Floats]


def drawn_at_start(
    network: Network,
    name: str,
    formula: Expr,
    values: Mapping[str, Any],
    wanted: Any,
    path_streams: Words,
    draw_many: DrawMany,
    where: Callable[[int], str],
) -> Any:
    """Return the initial value of `name` for some paths, making the draws in its formula.

    `wanted` has the shape of the result, and tells which of its values are drawn.
    """
    array, places = network.families.members.get(name, (name, 0))
    key = np.frombuffer(hashlib.sha256(array.encode()).digest()[:8], "<u8")
    streams = branched(path_streams, key + np.atleast_1d(thawed(places)).astype(np.uint64))
    rows = np.arange(len(wanted)) if wanted.ndim > 1 else None
    chance = Chance(Sizes())
    known = ChainMap[str, Any]({}, values)  # type: ignore[arg-type]
    formula = chance.pure(formula, Meaning("the initial value of", name, rows))
    for draw in chance.draws:
        guard, *arguments = (
            np.broadcast_to(value_at_start(expr, known), wanted.shape).ravel()
            for expr in (draw.guard, *draw.arguments)
        )
        cells = np.flatnonzero((guard != 0) & wanted.ravel())
        drawn = np.zeros(wanted.size)
        cell_streams = streams[cells]
        drawn[cells] = draw_many(
            draw.distribution, [column[cells] for column in arguments], cell_streams
        )
        streams[cells] = cell_streams
        known[draw.target] = drawn.reshape(wanted.shape)
        if np.isnan(drawn).any():
            cell = int(np.isnan(drawn).argmax())
            row, path = divmod(cell, len(path_streams))
            clock = np.broadcast_to(values[TIME.name], len(path_streams))[path]
            time = with_date(clock, network.calendar)
            families = network.families
            cause = invalid_draw(families, draw, row, [column[cell] for column in arguments])
            raise SimulationError(f"{where(path).removeprefix(' for ')} at time {time}: {cause}")
    return value_at_start(formula, known)
