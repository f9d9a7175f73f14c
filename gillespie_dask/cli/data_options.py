"""The argument DATA, and the options that say what its rows mean."""

import csv
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import click

from gillespie_dask.cli.options import in_order
from gillespie_dask.inference.data.reading.data import Data

_ENDS = {">=": "from", "<=": "to"}


def _items(texts: Sequence[str]) -> list[str]:
    """Return the items of an option that may be repeated, or hold a list with commas."""
    return [item.strip() for row in csv.reader(texts, skipinitialspace=True) for item in row]


def _time(_: click.Context, __: click.Parameter, given: Sequence[str]) -> Any:
    return False if tuple(given) == ("",) else _items(given) or None


def _cumulative(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[str] | None:
    return _items(given) if given else None


def _columns(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str | None]:
    columns: dict[str, str | None] = {}
    for text in given:
        name, sign, column = (part.strip() for part in text.partition("="))
        if not (name and sign):
            raise click.BadParameter("expected NAME=COLUMN")
        if name in columns:
            raise click.BadParameter(f"{name} is given twice")
        columns[name] = column or None
    return columns


def _where(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, Any]:
    """Parse the options --where into the `where` of `Data`."""
    by_column: dict[str, dict[str, Any]] = {}
    for text in given:
        match = re.fullmatch(r"(.+?)([!<>]?=)(.*)", text)
        if not match:
            raise click.BadParameter("expected COLUMN=VALUES, or the same with !=, >= or <=")
        column, sign, values = (part.strip() for part in match.groups())
        choice = by_column.setdefault(column, {})
        if sign in _ENDS:
            choice[_ENDS[sign]] = values
        else:
            choice.setdefault("not" if sign == "!=" else "=", []).extend(_items([values]) or [""])
        if len(choice) > 1 and not choice.keys() <= set(_ENDS.values()):
            raise click.BadParameter(f"{column} takes either =, or !=, or a range")
    return {column: choice.get("=", choice) for column, choice in by_column.items()}


def _gaps(_: click.Context, __: click.Parameter, given: Sequence[str]) -> Any:
    """Return one choice for all observations, or a mapping by observation, or None."""
    choices = {}
    for text in given:
        name, _sign, choice = text.rpartition("=")
        choices[name.strip()] = choice
    if len(choices) < len(given) or ("" in choices and len(choices) > 1):
        raise click.BadParameter("give one CHOICE, or one NAME=CHOICE for each observation")
    return choices.get("", choices or None)


_KEYWORDS = {
    "time": click.option(
        "--time",
        multiple=True,
        metavar="COLUMN",
        callback=_time,
        help="The column of times, YEAR,WEEK for two, or '' for none.  [default: time or date]",
    ),
    "columns": click.option(
        "--columns",
        "--column",
        multiple=True,
        metavar="NAME=COLUMN",
        callback=_columns,
        help="The column for one of the model's names. NAME= says that it has none.",
    ),
    "where": click.option(
        "--where",
        multiple=True,
        metavar="COLUMN=A,B,...",
        callback=_where,
        help="Keep the rows with these values, with != all the others, or with >= and <= a range.",
    ),
    "period": click.option(
        "--period",
        metavar="PERIOD",
        help="What each time stands for: iso_week, mmwr_week, month, year, day or week.",
    ),
    "cumulative": click.option(
        "--cumulative",
        multiple=True,
        metavar="NAME",
        callback=_cumulative,
        help="An observation whose values are running totals, or '' for none.",
    ),
}

gaps_option = click.option(
    "--gaps",
    multiple=True,
    metavar="[NAME=]CHOICE",
    callback=_gaps,
    help="What an absent count of firings is: unobserved, zero, or counted in the next value.",
)


def data_argument(command: Callable[..., None]) -> Callable[..., None]:
    """Add the argument DATA and the keywords of `Data`.

    With no keyword the command gets the plain path, which stands for a `Data` as it does in Python.
    """

    @functools.wraps(command)
    def with_data(*arguments: Any, data: str, **options: Any) -> None:
        keywords = {name: options.pop(name) for name in _KEYWORDS}
        is_plain = all(each in (None, {}) for each in keywords.values())
        command(*arguments, data=data if is_plain else Data(data, **keywords), **options)

    return in_order(click.argument("data"), *_KEYWORDS.values())(with_data)
