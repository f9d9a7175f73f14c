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
    """Number some rows of some families consecutively from `first` on, in written order."""
    chosen = {
        name: written[name] if family_rows is None else written[name][family_rows]
        for name, family_rows in rows.items()
    }
    is_chosen = np.zeros(written.count, bool)
    for numbers in chosen.values():
        is_chosen[numbers] = True
    ranks = first + np.cumsum(is_chosen) - 1
    return {
        name: ranks[numbers] if np.ndim(numbers) else int(ranks[numbers])
        for name, numbers in chosen.items()
    }


class Actions:
    """Makes the channels, completions and stays of a network's reactions."""

    def __init__(self, network: Network, chance: Chance, live: Mapping[str, Ints | None]) -> None:
        """Number the causes. `live` has the rows of each family of reactions that can fire."""
        self._network = network
        self._chance = chance
        self._live = live
        sizes = network.families.sizes
        written = network.numbering("reactions")
        delayed = {
            name: reaction
            for name, reaction in network.reactions.items()
            if reaction.after is not None
        }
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
        self.completions = tuple(
            self._completion(name, rows[name], reaction) for name, reaction in delayed.items()
        )

    def live_part(self, name: str, propensity: Expr | Callback) -> Reaction:
        """Return the rows of a family of reactions that can fire, with this propensity."""
        reaction = self._network.reactions[name]
        rows = self._live[name]
        if propensity is not reaction.propensity:
            reaction = reaction._replace(propensity=propensity)
        is_whole = rows is None or len(rows) == self._network.families.sizes[name]
        return reaction if is_whole else select(reaction, rows)

    def channel(self, name: str, reaction: Reaction, repaired: Expr | None) -> Channel:
        """Return the channel of a reaction, which must be what `live_part` returned."""
        rows = self._live[name]
        changes = reaction.changes
        channel = Channel(name, rows, self._causes[name], changes, reaction.propensity, repaired)
        if reaction.after is None:
            return self._with_products(channel, reaction)
        used_up = {species: change for species, change in changes.items() if change < 0}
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
        made = {species: change for species, change in reaction.changes.items() if change > 0}
        return self._with_products(channel._replace(changes=made), reaction)

    def _with_products(
        self, channel: Channel, reaction: Reaction, left: Iterable[Name] = ()
    ) -> Channel:
        """Add the products whose number varies, and the species with stays that change."""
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
