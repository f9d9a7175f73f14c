"""Turns a file into text with separated cells. Each sheet of a workbook becomes such a text."""

import csv
import datetime
import gzip
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gillespie_dask.errors import ModelError

MAX_TABLE_BYTES = 128 * 2**20
_MAX_UNPACKED_BYTES = 8 * MAX_TABLE_BYTES  # a workbook spends some 40 bytes of XML on a cell
_MAX_SHEET_ROWS = 2**20  # as in Excel
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


def is_workbook(path: Path) -> bool:
    """Return True if the name of a file says that it is an Excel workbook."""
    return path.suffix.lower() in _WORKBOOK_SUFFIXES


def texts_of(path: Path) -> dict[str, str]:
    """Return the text of each sheet by its name. A CSV file is one sheet with no name."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_TABLE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ModelError(f"it cannot be read: {error}") from None
    _check_size(len(content))
    texts = _workbook_texts(content) if is_workbook(path) else {"": _decoded(content)}
    return {name: text.replace("\r\n", "\n").replace("\r", "\n") for name, text in texts.items()}


def cell_text(cell: Any) -> str:
    """Return a value of Python as a file would write it: 25.0 as 25, and midnight as its day."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = "" if cell is None else str(cell).strip()
    return text.removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else text


def _check_size(size: int, limit: int = MAX_TABLE_BYTES) -> None:
    if size > limit:
        raise ModelError(f"it is larger than the limit of {limit // 2**20} MiB")


def _decoded(content: bytes) -> str:
    from bs4.dammit import UnicodeDammit

    if not content:
        return ""
    # A byte-order mark, which Excel's UTF-16 has, goes before these.
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:  # pandas would end a cell there
        raise ModelError("it is not text; save it as 'CSV UTF-8' or as a workbook, '.xlsx'")
    return text


def _workbook_texts(content: bytes) -> dict[str, str]:
    import openpyxl

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        _check_size(unpacked, _MAX_UNPACKED_BYTES)
        # It warns of styles and extensions that it drops, none of which holds a value.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return _sheet_texts(visible)
    except ModelError:
        raise
    except Exception as error:  # a damaged workbook can raise almost anything
        raise ModelError(f"it cannot be read as a workbook: {error}") from None


def _sheet_texts(sheets: Iterable[Any]) -> dict[str, str]:
    """Return each sheet as CSV. Together they must keep to the limit of one file."""
    texts = {}
    size = 0
    for sheet in sheets:
        text = io.StringIO()
        writer = csv.writer(text)
        sheet.reset_dimensions()  # some programs state them wrongly
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            if number > _MAX_SHEET_ROWS:
                raise ModelError(f"a sheet has more than the limit of {_MAX_SHEET_ROWS:,} rows")
            # A workbook holds a repeated text only once, so a row is measured before it is written.
            size += len(row) + sum(len(str(cell)) for cell in filter(None, row))
            _check_size(size)
            writer.writerow("" if cell is None else cell_text(cell) for cell in row)
        texts[sheet.title] = text.getvalue()
    return texts
