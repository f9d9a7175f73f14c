"""Follows the change of a slot to all that reads it, and to nothing else.

A change *marks* the dependents that read the slot. Marks are bits, in three levels of 64, so
the first is found in a few steps. They are taken in order of number, which is the order in which
dependents must be worked out. A change is also *listed*, for the method to renew its rates.
"""

import math

from gillespie_dask.engines.compiled.programs.interpreter import execute
from gillespie_dask.engines.compiled.structures import Box, Path
from gillespie_dask.engines.compiled.table_rows import (
    DEFINITION,
    NONE,
    SWITCH,
    TERM,
    DependentRow,
    Tables,
)
from gillespie_dask.jit.intrinsics import bits_of, leading_zeros
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.typedefs import Floats

_HALF_BITS = 32  # a total has two words, so that no sum of counts overflows


@inline
def mark(tables: Tables, path: Path, dependent: int) -> None:
    """Note that a dependent has to be worked out again."""
    marks = path.marks
    marks[dependent >> 6] |= 1 << (dependent & 63)
    if tables.middle_marks > 1:  # one word needs no levels above it
        marks[tables.middle_marks + (dependent >> 12)] |= 1 << (dependent >> 6 & 63)
        marks[tables.top_marks + (dependent >> 18)] |= 1 << (dependent >> 12 & 63)


@inline
def is_marked(tables: Tables, path: Path) -> bool:
    """Return True if any dependent may have to be worked out again."""
    return tables.middle_marks > 1 or path.marks[0] != 0


@inline
def _lowest_bit(word: int) -> int:
    return int(63 - leading_zeros(word & -word))


@inline
def take_mark(tables: Tables, path: Path, end: int) -> int:
    """Unmark and return the first marked dependent, or return NONE if none is before `end`."""
    if tables.middle_marks > 1:
        return _take_from_levels(tables, path, end)
    word = path.marks[0]
    if word == 0 or _lowest_bit(word) >= end:
        return NONE
    path.marks[0] = word & word - 1
    return _lowest_bit(word)


@export
def _take_from_levels(tables: Tables, path: Path, end: int) -> int:
    marks = path.marks
    top = tables.top_marks
    while not marks[top]:
        top += 1
        if top == tables.mark_words:
            return NONE
    middle = 64 * (top - tables.top_marks) + _lowest_bit(marks[top])
    word = 64 * middle + _lowest_bit(marks[tables.middle_marks + middle])
    dependent = 64 * word + _lowest_bit(marks[word])
    if dependent >= end:
        return NONE
    marks[word] &= marks[word] - 1
    if not marks[word]:
        marks[tables.middle_marks + middle] ^= 1 << (word & 63)
        marks[top] ^= (marks[tables.middle_marks + middle] == 0) << (middle & 63)
    return dependent


@jit
def mark_readers(tables: Tables, path: Path, slot: int) -> None:
    """Mark every dependent that reads a slot."""
    for n in range(tables.first_readers[slot], tables.first_readers[slot + 1]):
        mark(tables, path, tables.readers[n])


@inline
def list_change(path: Path, slot: int) -> None:
    """Add a slot to `path.changed`, unless it is there already."""
    path.changed[path.changed_count] = slot
    path.changed_count += 1 - path.is_changed[slot]
    path.is_changed[slot] = 1


@inline
def list_reaction(tables: Tables, path: Path, index: int) -> None:
    """List every count that a channel changes."""
    change = tables.changes[tables.channels[index].changes]
    while change.amount:
        list_change(path, change.species)
        change = change[1]


@inline
def disturb(path: Path) -> None:
    """Note that something other than a reaction has happened."""
    path.disturbed = 1
    path.crossing = math.nan


@export
def set_value(tables: Tables, path: Path, slot: int, value: float) -> None:
    """Change any slot but a count's, and mark what reads it."""
    set_value_inline(tables, path, slot, value)


@inline
def set_value_inline(tables: Tables, path: Path, slot: int, value: float) -> None:
    """Do what `set_value` does with no call to this unit, for what may happen at every step."""
    if bits_of(value) != bits_of(path.values[slot]):
        path.values[slot] = value
        path.epoch += 1
        mark_readers(tables, path, slot)
        list_change(path, slot)


@inline
def add_to_count(tables: Tables, path: Path, species: int, amount: int) -> None:
    """Change a count, and mark what reads it."""
    path.values[species] = path.counts[species] = path.counts[species] + amount
    path.epoch += 1
    list_change(path, species)
    if tables.is_observed[species]:
        follow_count(tables, path, species, amount)


@export
def follow_count(tables: Tables, path: Path, species: int, amount: int) -> None:
    """Mark the readers of a count that has changed by `amount`, and update its totals."""
    mark_readers(tables, path, species)
    for n in range(tables.first_totals[species], tables.first_totals[species + 1]):
        total = tables.totals_of[n]
        _add_to_total(tables, path, total, amount)
        mark_readers(tables, path, tables.total_slots[total])
        if tables.total_drives[total]:  # what is only recorded must not touch the method
            list_change(path, tables.total_slots[total])


@jit
def _add_to_total(tables: Tables, path: Path, total: int, amount: int) -> None:
    low = path.totals[2 * total] + (amount & (1 << _HALF_BITS) - 1)
    high = path.totals[2 * total + 1] + (amount >> _HALF_BITS) + (low >> _HALF_BITS)
    low &= (1 << _HALF_BITS) - 1
    path.totals[2 * total] = low
    path.totals[2 * total + 1] = high
    path.values[tables.total_slots[total]] = high * 2.0**_HALF_BITS + low


@inline
def total_with(slots: Floats, term: DependentRow, value: float) -> float:
    """Put a term's new value in its tree, and return what the root should now hold.

    The nodes count from 1 at the root, and node n is the sum of the nodes 2n and 2n + 1.
    """
    before_root = term.root - 1
    node = term.index - before_root
    while node > 1:
        slots[before_root + node] = value
        value += slots[before_root + (node ^ 1)]
        node >>= 1
    return value


@export
def follow_terms(tables: Tables, path: Path, index: int, box: Box) -> None:
    """Update the weighted totals after a channel that FEEDS_TERMS. List those that leave `box`.

    Nothing else depends on its counts, so this needs no marks.
    """
    change = tables.changes[tables.channels[index].changes]
    while change.amount:
        species = change.species
        for n in range(tables.first_readers[species], tables.first_readers[species + 1]):
            term = tables.dependents[tables.readers[n]]
            total = total_with(path.values, term, execute(tables, path, term.program))
            path.values[term.root] = total
            if not box.low[term.root] <= total <= box.high[term.root]:
                list_change(path, term.root)
        change = change[1]
    path.epoch += 1


@export
def start_following(tables: Tables, path: Path) -> None:
    """Add up the totals of a state that was just loaded, and mark all that observes it."""
    if not path.has_constants:
        for n in range(tables.constant_count):
            execute(tables, path, tables.dependents[n].program)
    path.has_constants = 1
    for total in range(tables.total_count):
        path.totals[2 * total] = path.totals[2 * total + 1] = 0
    if tables.total_count:
        for species in range(tables.species_count):
            for n in range(tables.first_totals[species], tables.first_totals[species + 1]):
                _add_to_total(tables, path, tables.totals_of[n], path.counts[species])
    for n in range(tables.first_term, tables.dependent_count):
        mark(tables, path, n)
    disturb(path)


@export
def update_switches(tables: Tables, path: Path) -> None:
    """Work out the marked constants, terms and switches, which is all that a formula may read."""
    while True:
        number = take_mark(tables, path, tables.first_invariant)
        if number == NONE:
            return
        update(tables, path, tables.dependents[number])


@export
def update(tables: Tables, path: Path, dependent: DependentRow) -> None:
    """Work out a constant, a term or a switch again. A definition only passes its mark on."""
    if dependent.role == DEFINITION:
        mark_readers(tables, path, dependent.index)
        return
    if dependent.role == TERM:
        total = total_with(path.values, dependent, execute(tables, path, dependent.program))
        set_value_inline(tables, path, dependent.root, total)
        return
    before = path.values[dependent.index]
    value = execute(tables, path, dependent.program)
    path.values[dependent.index] = before  # a constant's program has set it
    if dependent.role != SWITCH or value != before:
        set_value_inline(tables, path, dependent.index, value)
    if dependent.role == SWITCH and value != before:
        disturb(path)
