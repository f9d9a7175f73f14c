"""Writes a network out: each element under its flat name, as `S[child]`, and sums term by term."""

from dataclasses import replace
from typing import Any

import numpy as np

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.vectors import spread, thawed
from gillespie_dask.model.network.elementwise import parts_of, unrolled_size
from gillespie_dask.model.network.families import Families, Family
from gillespie_dask.model.network.network import SECTIONS, Network

MAX_FLAT_NAMES = 2_000_000
MAX_FLAT_TERMS = 20_000_000


def fits_written_out(network: Network) -> bool:
    """Return True if the network stays within the limits on names and terms when written out."""
    sizes = network.families.sizes
    if network.is_written_out:
        return True
    if sum(sizes.values()) > MAX_FLAT_NAMES:
        return False
    term_count = 0
    for section in SECTIONS:
        for name, item in getattr(network, section).items():
            formula = getattr(item, "propensity", getattr(item, "value", item))
            for part in parts_of(formula):
                term_count += spread(unrolled_size(part), sizes.get(name)).sum()
    return bool(term_count <= MAX_FLAT_TERMS)


def written_out(network: Network) -> Network:
    """Return the same network with an entry for each element. The result is cached."""
    if network.is_written_out:
        return network
    return network.remembered("written out", None, lambda: _written_out(network))


def _written_out(network: Network) -> Network:
    if not fits_written_out(network):
        raise ModelError(
            f"written out element by element, the model has more than the limit of "
            f"{MAX_FLAT_NAMES:,} names or {MAX_FLAT_TERMS:,} terms"
        )
    families = network.families
    members: dict[str, Family] = {}
    sections: dict[str, Any] = {}
    for section in SECTIONS:
        numbering = network.numbering(section)
        entries: list[Any] = [None] * numbering.count
        for name, numbers in numbering.items():
            names = families.spell(name)
            pairs = zip(names, network.written(name), strict=True)
            for number, pair in zip(np.atleast_1d(numbers).tolist(), pairs, strict=True):
                entries[number] = pair
            if name in families.members:
                array, places = families.members[name]
                singles = (Family(array, place) for place in np.atleast_1d(thawed(places)).tolist())
                members.update(zip(names, singles, strict=True))
        sections[section] = dict(entries)
    flat_families = Families(families.axes, families.sections, members)
    return replace(network, families=flat_families, blocks=(), **sections)
