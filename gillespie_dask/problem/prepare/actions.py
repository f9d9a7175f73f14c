"""Reactions in the form that engines run, with their draws and delays taken apart.

A delayed reaction is a channel, which uses up the reactants, and a *completion*, which makes the
products. A stay is a completion alone.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from gillespie_dask.expressions.trees import ZERO, Expr, Name
from gillespie_dask.expressions.vectors import Each
from gillespie_dask.model.network.elementwise import select
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.model.network.network import Callback, Network, Reaction
from gillespie_dask.problem.prepare.chance import Chance
from gillespie_dask.problem.prepare.problem import Channel, Meaning, Stay
from gillespie_dask.typedefs import Ints


def renumbered(written: Numbering, rows: Mapping[str, Ints | None], first: int) -> dict[str, Each]:
    """Consecutive numbers from `first` on, in written order, for some rows of some families."""
    own = {name: written[name] if r is None else written[name][r] for name, r in rows.items()}
    is_chosen = np.zeros(written.count, bool)
    for numbers in own.values():
        is_chosen[numbers] = True
    ranks = first + np.cumsum(is_chosen) - 1
    return {name: ranks[n] if np.ndim(n) else int(ranks[n]) for name, n in own.items()}


class Actions:
    def __init__(self, network: Network, chance: Chance, live: Mapping[str, Ints | None]) -> None:
        """`live` has the rows of each family of reactions that can fire."""
        self._network, self._chance, self._live = network, chance, live
        sizes, written = network.families.sizes, network.numbering("reactions")
        delayed = {name: r for name, r in network.reactions.items() if r.after is not None}
        rows = {name: np.arange(sizes[name]) if name in sizes else None for name in delayed}
        self._causes = renumbered(written, live, 0)
        self._completions = renumbered(written, rows, sum(map(np.size, self._causes.values())))
        stays = []
        for name, reaction in delayed.items():
            if reaction.is_stay and reaction.after is not None:
                meaning = Meaning("the stay of reaction", name, rows[name])
                duration = chance.value(reaction.after, meaning)
                stays.append(
                    Stay(next(iter(reaction.reactants)), self._completions[name], duration)
                )
        self.stays = tuple(stays)
        self._staying = {stay.species.name for stay in stays}
        self.completions = tuple(self._completion(n, rows[n], r) for n, r in delayed.items())

    def live_part(self, name: str, propensity: Expr | Callback) -> Reaction:
        reaction, rows = self._network.reactions[name], self._live[name]
        if propensity is not reaction.propensity:
            reaction = reaction._replace(propensity=propensity)
        is_whole = rows is None or len(rows) == self._network.families.sizes[name]
        return reaction if is_whole else select(reaction, rows)

    def channel(self, name: str, reaction: Reaction, repaired: Expr | None) -> Channel:
        """`reaction` is the `live_part`."""
        rows, changes = self._live[name], reaction.changes
        channel = Channel(name, rows, self._causes[name], changes, reaction.propensity, repaired)
        if reaction.after is None:
            return self._with_products(channel, reaction)
        used_up = {species: n for species, n in changes.items() if n < 0}
        completion = self._completions[name]
        return channel._replace(
            changes=used_up,
            stays=self._with_stays(used_up),
            delay=self._chance.value(reaction.after, Meaning("the delay of reaction", name, rows)),
            completion=completion if rows is None else completion[rows],
        )

    def _completion(self, name: str, rows: Ints | None, reaction: Reaction) -> Channel:
        channel = Channel(name, rows, self._completions[name], reaction.changes, ZERO, None)
        if reaction.is_stay:  # whoever comes out of it again, as a cell that divides, stays anew
            return self._with_products(channel, reaction, reaction.reactants)
        made = {species: n for species, n in reaction.changes.items() if n > 0}
        return self._with_products(channel._replace(changes=made), reaction)

    def _with_products(
        self, channel: Channel, reaction: Reaction, left: Iterable[Name] = ()
    ) -> Channel:
        if not (reaction.varying or self.stays):
            return channel
        varying = []
        for species, number in reaction.varying:
            array = self._network.families.members.get(species.name, (species.name,))[0]
            meaning = Meaning(f"the number of {array} from", channel.name, channel.rows)
            varying.append((species, self._chance.value(number, meaning)))
        touched = [*channel.changes, *(species for species, _ in varying), *left]
        return channel._replace(varying=tuple(varying), stays=self._with_stays(touched))

    def _with_stays(self, species: Iterable[Name]) -> tuple[Name, ...]:
        return tuple(name for name in dict.fromkeys(species) if name.name in self._staying)
