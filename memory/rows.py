"""Reads rows from the files that people bring: JSON Lines, JSON or CSV, plain or gzipped."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO
from unicodedata import normalize

import orjson
from msgspec import Struct

from aionis.memory.records.errors import InputError
from aionis.memory.records.limits import MAX_DOCUMENT_BYTES, MAX_EXPORT_LINE_BYTES
from aionis.memory.records.values import quoted

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 200
_END = "\uffff"  # Follows the last line. It joins a row only if a quote is still open.
_NOT_UTF8 = "it is not UTF-8 text; save the file as UTF-8"
_BINARY = {b"PK\x03\x04": "a workbook or zip file", b"\xd0\xcf\x11\xe0": "a workbook", b"PAR1": "Parquet"}
# Numbers whose last separator can only be a decimal mark.
_DECIMAL = re.compile(
    r"-?(?:(?:0|\d{4,})(?=[.,]\d{3}$)|[\d\s']+(?![.,]\d{3}$)|[\d.]+(?=,\d\d?$)|[\d,]+(?=\.\d\d?$))([.,])\d+"
)
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*")
_PADDED = re.compile(r"(-?\d+)[.,](\d+)")
_UNDECODED = re.compile("[\udc80-\udcff]")


class Row(Struct, gc=False):
    """One record, or the `problem` that kept it from being read. A CSV row's cells are all text."""

    line: int
    fields: dict[str, Any]
    problem: str | None = None
    is_csv: bool = False
    decimal_mark: str | None = None


def column_name(header: str) -> str:
    """A header without the letter case and spaces that people vary. `context.fileType` keeps its key."""
    group, dot, key = (part.strip() for part in header.partition("."))
    name = "_".join(group.casefold().replace("-", " ").split())
    return name + dot + (key if group == name else key.casefold())


def parse_number(text: str, decimal_mark: str | None = None) -> float:
    """A number as spreadsheets write it. `1,234` can be read two ways, so it needs a decimal mark."""
    digits = "".join(
        normalize("NFKC", text).strip().strip("$€£¥%").replace("'", "").replace("−", "-").split()
    )
    if grouped := _GROUPED.fullmatch(digits):
        mark = grouped[1]
        if digits.count(mark) > 1 or decimal_mark not in (mark, None):
            digits = digits.replace(mark, "")
        elif mark == "," and decimal_mark is None:
            raise InputError(f"{quoted(text)} could hold decimals or thousands; write it without separators")
    elif "," in digits and "." in digits:
        digits = digits.replace("." if digits.rfind(",") > digits.rfind(".") else ",", "")
    try:
        number = float(digits.replace(",", "."))
    except ValueError:
        raise InputError(f"{quoted(text)} is not a number") from None
    return number / 100 if "%" in text else number


def read_rows(
    path: Path, columns: Collection[str] = (), on_read: Callable[[int], None] | None = None
) -> Iterator[Row]:
    """Streams a file's rows. `columns` helps to find a CSV header; `on_read` hears the bytes read so far."""
    try:
        with path.open("rb") as file:
            data = io.BufferedReader(gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
            start = data.peek(4)[:4]
            if start in _BINARY:
                raise InputError(f"{path.name} is {_BINARY[start]}; save it as CSV or JSON Lines")
            text = io.TextIOWrapper(data, json.detect_encoding(start), "surrogateescape", newline="")
            for row in _rows(_lines(text, path.name), columns, path.name):
                yield row
                if on_read and row.line % 4096 == 0:
                    on_read(file.tell())
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _lines(text: TextIO, name: str) -> Iterator[str]:
    while line := text.readline(MAX_DOCUMENT_BYTES + 1):
        if len(line) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{name} has a line of over {MAX_DOCUMENT_BYTES // 2**20} MB; split it into rows"
            )
        yield line


def _rows(lines: Iterator[str], columns: Collection[str], name: str) -> Iterator[Row]:
    sample, size = [], 0
    for line in islice(lines, _SAMPLE_LINES):
        sample.append(line)
        if (size := size + len(line)) > MAX_EXPORT_LINE_BYTES:
            break
    filled = [stripped for line in sample if (stripped := line.strip())]
    everything = chain(sample, lines)
    if not filled:
        return _json_lines(everything)
    whole_objects = sum(line[0] == "{" and line[-1] == "}" for line in filled)
    is_array = filled[0][0] == "[" and filled[0][1:].lstrip()[:1] in ("", "{", "]")
    if is_array and not (filled[0] == "[]" and whole_objects):
        return _json_document(everything, name)
    if 2 * whole_objects >= len(filled):
        return _json_lines(everything)
    if filled[0][0] == "{":
        opens_document = filled[0][-1] in "{[," or any(line[0] == '"' for line in filled[1:2])
        return _json_document(everything, name) if opens_document else _json_lines(everything)
    return _csv_rows(sample, everything, columns, name)


def _json_row(number: int, value: object) -> Row:
    return Row(number, value) if isinstance(value, dict) else Row(number, {}, "it is not a JSON object")


def _json_lines(lines: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_EXPORT_LINE_BYTES:
            yield Row(number, {}, f"it is longer than {MAX_EXPORT_LINE_BYTES // 2**20} MB")
            continue
        try:
            # Files joined with `cat` keep each part's byte order mark.
            yield _json_row(number, orjson.loads(line.lstrip("\ufeff")))
        except orjson.JSONDecodeError as error:
            if line.strip("\ufeff\x1a \t\r\n"):
                yield Row(
                    number, {}, _NOT_UTF8 if _UNDECODED.search(line) else f"it is not JSON: {error.msg}"
                )


def _json_document(lines: Iterator[str], name: str) -> Iterator[Row]:
    """One or more values that span lines. An array gives a row for each item."""
    buffer = io.StringIO()
    for line in lines:
        if buffer.write(line) and buffer.tell() > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{name} is one JSON value of over {MAX_DOCUMENT_BYTES // 2**20} MB; use JSON Lines"
            )
    text, decode = buffer.getvalue(), json.JSONDecoder().raw_decode
    if _UNDECODED.search(text):
        raise InputError(f"cannot read {name}: {_NOT_UTF8}")
    between, end, number = re.compile(r"[\s,\[\]]*"), 0, 1
    rows = []
    while (gap := between.match(text, end)) and (start := gap.end()) < len(text):
        number += text.count("\n", end, start)
        try:
            value, end = decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not valid JSON: {error}") from None
        rows.append(_json_row(number, value))
        number += text.count("\n", start, end)
    if text.lstrip().startswith("[") and "]" not in text[end:]:
        raise InputError(f"{name} is cut short: its array is not closed")
    return iter(rows)


def _find_header(sample: list[str], columns: Collection[str]) -> tuple[str, int]:
    """The delimiter and the line that name the most known columns, or else the most columns."""
    scores = {}
    for delimiter in _DELIMITERS:
        for at, line in enumerate(sample[:30]):
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            names = {column_name(cell) for cell in cells} - {""}
            known = sum(name in columns or ("." in name and name.split(".")[0] in columns) for name in names)
            scores[delimiter, at] = (known if len(names) > 1 else 0, min(len(names), 3), -at, len(names))
    return max(scores, key=scores.__getitem__)


def _decimal_mark(sample: list[str], delimiter: str) -> str | None:
    """Versions have points too, so one sure decimal comma decides, unless commas part the cells."""
    rows = (next(csv.reader([line[:100_000]], delimiter=delimiter), []) for line in sample)
    marks = {found[1] for row in rows for cell in row if (found := _DECIMAL.fullmatch(cell.strip(" %$€£")))}
    return "," if "," in marks and (delimiter != "," or len(marks) == 1) else "." if marks else None


def _padded_columns(sample: list[str], delimiter: str, header: list[str]) -> list[int]:
    """Context columns with a fixed number of decimals: there 2.50 is a number, though 3.10 alone is text."""
    rows = [next(csv.reader([line[:100_000]], delimiter=delimiter), []) for line in sample]
    padded = []
    for at in (at for at, name in enumerate(header) if name.startswith("context.")):
        found = [_PADDED.fullmatch(cell) for row in rows if len(row) > at and (cell := row[at].strip())]
        shapes = {(number[1], len(number[2])) for number in found if number}
        wholes, places = {whole for whole, _ in shapes}, {count for _, count in shapes}
        # Versions mostly share their first number.
        if all(found) and len(places) == 1 and (len(wholes) > 1 or wholes == {"0"}):
            padded.append(at)
    return padded


def _csv_rows(sample: list[str], lines: Iterator[str], columns: Collection[str], name: str) -> Iterator[Row]:
    if "\0" in sample[0]:
        raise InputError(f"{name} is a binary file; give CSV or JSON Lines")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_EXPORT_LINE_BYTES))
    delimiter, skipped = _find_header(sample, columns)
    decimal_mark = _decimal_mark(sample[skipped + 1 :], delimiter)
    reader = csv.reader(
        chain(islice(lines, skipped, None), [_END]), delimiter=delimiter, skipinitialspace=True
    )
    try:
        header = [column_name(cell) for cell in next(reader)]
        if repeated := next((cell for cell in header if cell and header.count(cell) > 1), None):
            raise InputError(f"{name} has two columns named {quoted(repeated)}; rename one")
        end, padded = reader.line_num, _padded_columns(sample[skipped + 1 :], delimiter, header)
        for raw in reader:
            number, end = skipped + end + 1, reader.line_num
            cells = [cell.strip() for cell in raw]
            joined = "".join(cells)
            if not joined.strip(f"\x1a{_END}") or (
                column_name(cells[-1]) == header[-1] and _is(cells, header)
            ):
                continue
            if joined.endswith(_END):
                problem = "a quote opens here and never closes, so no later row could be read"
            elif any(cells[len(header) :]):
                problem = f"it has {len(cells)} cells, but the header has {len(header)}; quote the text"
            elif not joined.isascii() and _UNDECODED.search(joined):
                problem = _NOT_UTF8
            else:
                problem = None
            for at in padded:
                if at < len(cells) and (number_parts := _PADDED.fullmatch(cells[at])):
                    cells[at] = cells[at][: number_parts.start(2) + max(len(number_parts[2].rstrip("0")), 1)]
            fields = {column: cell for column, cell in zip(header, cells, strict=False) if column and cell}
            yield Row(number, fields, problem, True, decimal_mark)
    except csv.Error as error:
        raise InputError(f"{name}:{skipped + reader.line_num} is not valid CSV: {error}") from None


def _is(cells: list[str], header: list[str]) -> bool:
    """Files joined end to end repeat their header."""
    return [column_name(cell.lstrip("\ufeff")) for cell in cells] == header
