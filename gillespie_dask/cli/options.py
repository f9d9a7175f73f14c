"""Options and output that several commands share."""

import functools
import json
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gillespie_dask.dates import Calendar, as_moment
from gillespie_dask.dates.recognition import REMEDY, is_dated
from gillespie_dask.engines.methods import ENGINES
from gillespie_dask.formats.load import load
from gillespie_dask.model.model import Model
from gillespie_dask.runs.ensemble.continuous import continuous_species
from gillespie_dask.storage.locations import files_at

if TYPE_CHECKING:
    import pandas as pd

F = TypeVar("F", bound=Callable[..., Any])


def pairs(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    """Parse a repeated option of the form NAME=VALUE, as a callback for click."""
    values: dict[str, str] = {}
    for item in given:
        name, _sign, value = (part.strip() for part in item.partition("="))
        if not name or not value:
            raise click.BadParameter("expected NAME=VALUE")
        if name in values:
            raise click.BadParameter(f"{name} is given twice")
        values[name] = value
    return values


def _storage_options(context: click.Context, option: click.Parameter, given: Any) -> dict[str, Any]:
    return {
        key: json.loads(text) if text in ("true", "false") else text
        for key, text in pairs(context, option, given).items()
    }


def number(text: str, what: str) -> int | float:
    """Parse a number, and keep plain digits an integer. An error calls the text `what`."""
    try:
        return int(text) if text.strip().isdecimal() else float(text)
    except ValueError:
        raise click.UsageError(f"{what}: {text!r} is not a number") from None


def count(_: click.Context, option: click.Parameter, text: str | None) -> int | float | None:
    """Parse a count, as a callback for click. Unlike click's integers, it may be 1e6."""
    return None if text is None else number(text, option.opts[0])


def in_order(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Return one decorator for several options, which --help lists in this order."""

    def decorate(command: F) -> F:
        for add_option in reversed(options):
            command = add_option(command)
        return command

    return decorate


def number_or_date(text: str, what: str, calendar: Calendar | None) -> int | float | str:
    """Parse a number, or return the text of a date if there is a calendar to read it."""
    if calendar and as_moment(text) is not None:
        return text.strip()
    if is_dated([text], ()):
        raise click.UsageError(f"{what}: {text!r} is not a number; {REMEDY}")
    return number(text, what)


def fraction(_: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """Parse a number or a ratio such as 1/12, as a callback for click."""
    if text is None:
        return None
    numerator, is_ratio, denominator = text.partition("/")
    try:
        return float(numerator) / float(denominator) if is_ratio else float(numerator)
    except (ValueError, ZeroDivisionError):
        raise click.BadParameter(f"{text!r} is not a number or a fraction such as 1/12") from None


def listed_names(model: Model, given: Sequence[str]) -> list[str] | None:
    """Return the names of a repeated option, or None if it is not given.

    This splits `S,I` into two names, but leaves commas that belong to one, as in `S[child,north]`.
    """
    names: list[str] = []
    for text in given:
        is_one_name = text in model.network.species or "[" in text
        names += [text] if is_one_name else text.split(",")
    return [name.strip() for name in names] or None


def continuous_names(model: Model, given: Sequence[str]) -> tuple[str, ...] | None:
    """Return the species of --continuous, which are none for '', or None if it is not given."""
    names = listed_names(model, given)
    return continuous_species(model.network, names and [name for name in names if name])


def method_options(methods: Iterable[str], **settings: Any) -> Callable[[F], F]:
    """Return a decorator for --method and its options. `settings` go to --method."""
    settings.setdefault("help", "The algorithm that simulates the paths.")
    return in_order(
        click.option("--method", type=click.Choice([*methods]), **settings),
        click.option(
            "--dt",
            metavar="DT",
            callback=fraction,
            help="The step of the method binomial, such as 0.25 or 1/12.",
        ),
        click.option(
            "--tolerance",
            type=float,
            help="The accuracy of the method tau, hybrid or mean_field.  [default: 0.03, 1e-6 or "
            "1e-8]",
        ),
        click.option(
            "--continuous",
            multiple=True,
            metavar="SPECIES",
            help="Treat this species as a real number, which is approximate. '' keeps all species "
            "whole.",
        ),
    )


storage_option = click.option(
    "--storage-option",
    "storage_options",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_storage_options,
    help="An option for a store at a URL, such as endpoint_url=... Keep secrets in the "
    "environment.",
)


store_argument = in_order(click.argument("store"), storage_option)
csv_output_option = click.option(
    "--output",
    "-o",
    default="-",
    metavar="FILE",
    help="The CSV file to write.  [default: standard output]",
)
engine_option = click.option(
    "--engine",
    type=click.Choice(ENGINES),
    default="auto",
    help="Whether to compute with machine code or with NumPy, which is slower.",
)


def _split_choices(context: click.Context, option: click.Parameter, given: Any) -> dict[str, bool]:
    choices = pairs(context, option, given).items()
    return {name: click.BOOL.convert(text, option, context) for name, text in choices}


_IMPORT_OPTIONS = {
    "molecules_per_unit": click.option(
        "--molecules-per-unit",
        type=float,
        help="The number of molecules in one unit of an imported model's amounts.",
    ),
    "round_to_zero": click.option(
        "--round-to-zero", is_flag=True, help="Let an amount below half a molecule become none."
    ),
    "split": click.option(
        "--split",
        multiple=True,
        metavar="REACTION=true|false",
        callback=_split_choices,
        help="Whether an imported rate law is a forward rate less a backward one, to run as two "
        "reactions.",
    ),
    "ignore_sizes": click.option(
        "--ignore-sizes/--no-ignore-sizes",
        default=None,
        help="Whether an imported model's concentrations are counts, whatever its compartments.",
    ),
}


def model_argument(command: Callable[..., None]) -> Callable[..., None]:
    """Add the argument MODEL and the options for reading it. The command gets the loaded model."""

    @functools.wraps(command)
    def with_model(model: str, **options: Any) -> None:
        keywords = {name: options.pop(name) for name in _IMPORT_OPTIONS}
        command(load(model, **keywords), **options)

    return in_order(click.argument("model"), *_IMPORT_OPTIONS.values())(with_model)


execution_options = in_order(
    click.option(
        "--scheduler",
        "client",
        metavar="ADDRESS",
        help="The address of a Dask scheduler to compute on.",
    ),
    click.option("--workers", type=int, help="Cores to use without a scheduler.  [default: all]"),
    engine_option,
    click.option(
        "--progress/--no-progress",
        default=None,
        help="Whether to show a progress bar.  [default: in a terminal]",
    ),
)


def offer_resume(store: str, storage_options: dict[str, Any]) -> None:
    """Tell the user how to go on, on the same workers, should the command be interrupted."""
    words = [files_at(store).name if "://" in store else store]
    for key in storage_options:
        words += ["--storage-option", f"{key}=..."]  # any value may be a secret
    context = click.get_current_context()
    if address := context.params.get("client"):
        may_hold_secret = "@" in address or "?" in address
        words += ["--scheduler", "..." if may_hold_secret else address]
    if workers := context.params.get("workers"):
        words += ["--workers", str(workers)]
    context.meta["resume"] = (
        f" Finished shards are safe. To go on, run the same command again, or:\n"
        f"  gillespie-dask resume {shlex.join(words)}"
    )


def write_csv(table: "pd.DataFrame", path: str) -> None:
    """Write a table as CSV to a file, or to standard output for "-"."""
    labels = table.select_dtypes(exclude=["number", "bool"]).columns
    table = table.assign(**{column: table[column].map(_spreadsheet_safe) for column in labels})
    try:
        with click.open_file(path, "w", encoding="utf-8", atomic=path != "-") as file:
            table.rename(columns=_spreadsheet_safe).to_csv(file, index=False, lineterminator="\n")
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.FileError(path, error.strerror) from None


def _spreadsheet_safe(label: object) -> str:
    """Put a quote before a label that a spreadsheet would take for a formula."""
    text = str(label)
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else text
