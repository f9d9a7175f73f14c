"""Each `--kind` of `summary` and `plot`, and how a command line becomes a call of its method."""

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from gillespie_dask.cli.options import number_or_date
from gillespie_dask.dates import Calendar

if TYPE_CHECKING:
    import xarray as xr


class Kind(NamedTuple):
    """The options and names that one analysis of an ensemble takes."""

    options: set[str]  # beside --total; --time stands for `time` or `times`
    names: int | None = None  # how many it needs, if not any number
    keeps_axes: bool = False  # a single name is passed bare, so that it keeps its axes
    pools_times: bool = False  # so that it has no row for each time
    is_long: bool = False  # so that only a part of its table is printed


BANDS = ("filtered", "predicted", "smoothed")
_DEFAULT_KINDS = ("statistics", "fan")
_PAIRED = {"x", "xscale", "time", "along", "quantiles", "confidence"}
_PASSAGE = {"x", "xscale", "times", "confidence", "recompute"}
SHARED_KINDS = {
    "distribution": Kind({"time", "bins"}, names=1, pools_times=True),
    "joint-distribution": Kind({"time", "bins"}, names=2, pools_times=True, is_long=True),
    "autocorrelation": Kind({"time", "max_lag", "confidence", "xscale"}, names=1, pools_times=True),
    "contrast": Kind({*_PAIRED, "baseline"}, keeps_axes=True, is_long=True),
    "sensitivity": Kind(_PAIRED, keeps_axes=True, is_long=True),
    "extinction": Kind(_PASSAGE),
    "first-passage": Kind({*_PASSAGE, "at_least", "at_most"}),
}
KINDS = SHARED_KINDS | {
    "statistics": Kind({"time", "quantiles"}, is_long=True),
    "fan": Kind({"x", "xscale", "time", "line", "bands", "paths", "mean_field"}),
}


def analyse(
    dataset: "xr.Dataset",
    kind: str,
    method: str,
    names: tuple[str, ...],
    options: Mapping[str, Any],
    layout: Mapping[str, Any],
) -> Any:
    """Call a method of `dataset.gillespie` with the options that were given, if they suit it.

    `kind` is the value of --kind, and `layout` has the options that arrange a plot's panels.
    """
    job = next(job for job in ("ensemble", "fit", "maximum", "filter") if job in dataset.attrs)
    given = {option: value for option, value in options.items() if _is_given(value)}
    function = getattr(dataset.gillespie, method, None)
    keywords = inspect.signature(function).parameters.keys() if function else set()
    if function is None or ("kind" in given and "kind" not in keywords):
        needs_filter = job == "maximum" and kind in BANDS
        hint = "; run a filter at its values with --best" if needs_filter else ""
        raise click.UsageError(f"--kind {kind} does not go with this store's {job}{hint}")
    what = f"--kind {kind}" if job == "ensemble" else f"--kind {kind} of a {job}"
    if kind in _DEFAULT_KINDS:  # which the user need not have typed
        what = f"{what}, the default" if job == "ensemble" else f"the {method} of a {job}"
    if "total" in given:
        given["total"] = [True if axis == "all" else axis for axis in given["total"]]
    if job == "ensemble":
        given = _with_times(dataset, KINDS[kind], given)
        _refuse(given.keys() - {"total", *KINDS[kind].options}, what)
        return function(*_name_arguments(kind, names), **given, **layout)
    if names:
        given["names"] = [*names]
    _refuse(given.keys() - keywords, what)
    if job == "maximum":  # whose figures have one layout
        _refuse(set(layout), what)
    if "time" in given:
        given["time"] = _times_in(given["time"], dataset)
    return function(**given, **layout)


def _is_given(value: Any) -> bool:
    """Return True if an option was given. For an absent repeatable one, click passes ()."""
    return bool(value) if isinstance(value, tuple) else value is not None


def _refuse(unsuited: set[str], what: str) -> None:
    if unsuited:
        name = min(unsuited)
        option = "NAMES" if name == "names" else f"--{name.replace('_', '-')}"
        raise click.UsageError(f"{option} does not go with {what}")


def _name_arguments(kind: str, names: tuple[str, ...]) -> tuple[Any, ...]:
    """Return the positional arguments with which the method of a kind takes the names."""
    needed = KINDS[kind].names
    if needed is not None and len(names) != needed:
        wanted = "one name" if needed == 1 else "two names"
        raise click.UsageError(f"--kind {kind} needs {wanted}, got {len(names)}")
    is_bare = needed or (KINDS[kind].keeps_axes and len(names) == 1)
    return names if is_bare else ([*names] or None,)


def _with_times(dataset: "xr.Dataset", kind: Kind, given: dict[str, Any]) -> dict[str, Any]:
    """Turn the text of --time into the method's `time` or `times`."""
    from gillespie_dask.analysis.lookup.selection import span_places

    if "time" not in given:
        return given
    times = _times_in(given["time"], dataset)
    if "time" in kind.options:
        if kind.pools_times and isinstance(times, list) and len(times) == 1:
            return given | {"time": times[0]}
        return given | {"time": times}
    if isinstance(times, slice):
        times = dataset["time"].values[span_places(dataset["time"], times)].tolist()
    return {option: value for option, value in given.items() if option != "time"} | {"times": times}


def _times_in(text: str, dataset: "xr.Dataset") -> list[Any] | slice:
    """Parse --time: `10,20` is a list, and `10..20`, `10..` and `..` are spans.

    A span is not written with a colon, since that may belong to a date.
    """
    from gillespie_dask.dates.in_results import calendar_in

    calendar = calendar_in(dataset) or Calendar.starting(dataset.attrs.get("calendar"))

    def time(word: str) -> Any:
        return number_or_date(word, "--time", calendar)

    first, is_span, last = text.partition("..")
    if is_span:
        return slice(time(first) if first else None, time(last) if last else None)
    return [time(word) for word in text.split(",")]
