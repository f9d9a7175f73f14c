"""Rewrites the Python keywords that an error message advises as options of the command line."""

import re
from collections.abc import Iterable

import click

# `along=` or `col='name'`, but not `beta=0.3`, which tells of a value and is no advice.
_KEYWORD = re.compile(r"""(?<![\w'"(-])(\w+)=(?:'(\w+)'|(?=[\s,;:)]|$))""")
_HORIZONS = re.compile(r"\bhorizons=\[([-\d, ]+)\]")
# Keywords whose values are spelled differently on the command line.
_AS_OPTIONS = {
    r"\b([Pp]ass|[Tt]ry|is|with) molecules_per_unit=": r"\1 --molecules-per-unit ",
    r"\b([Pp]ass|with) molecules_per_unit\b": r"\1 --molecules-per-unit",
    r"(?:(?<=\d),)? round_to_zero=True": " --round-to-zero",
    r"split=\{'(\w+)': True\}": r"--split \1=true",
    r"split=\{'(\w+)': False\}": r"--split \1=false",
    r"ignore_sizes=True": "--ignore-sizes",
    r"ignore_sizes=False": "--no-ignore-sizes",
    r"\bperiods=True": "--periods",
    r"\bperiods=False": "--no-periods",
    r"gd\.Data's ": "",
    r"where=\{'([^']*)': \{'not': '([^']*)'\}\}": r"--where '\1!=\2'",
    r"where=\{'([^']*)': \{'from': '([^']*)'\}\}": r"--where '\1>=\2'",
    r"columns=\{'(\w+)': (?:None|'(\w+)')\}": r"--columns '\1=\2'",
}


def with_options(message: str, commands: Iterable[click.Command]) -> str:
    """Return a message with each keyword replaced by the option that stands for it."""
    options = {
        option.opts[0][2:].replace("-", "_"): option
        for command in commands
        for option in command.params
        if isinstance(option, click.Option)
    }

    def spelled(match: re.Match[str]) -> str:
        option = options.get(match[1])
        if option is None:
            return match[0]
        pair = option.metavar if "=" in (option.metavar or "") else None
        return " ".join(filter(None, [option.opts[0], match[2] or pair]))

    for keyword, spelling in _AS_OPTIONS.items():
        message = re.sub(keyword, spelling, message)
    message = _HORIZONS.sub(lambda match: f"--horizons={match[1].replace(' ', '')}", message)
    return _KEYWORD.sub(spelled, message)
