"""Reads rows from JSON Lines, CSV and TSV files as people save them."""

import csv
import json
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from diff_retrievers.documents import decoded

File = Path | zipfile.Path
Columns = Mapping[str, Collection[str]]
"""For each column, the headings that mean it: in lower case, letters and digits only."""

MAX_LINE_BYTES = 16 * 2**20
_HEADER_WITHIN = 20  # lines
_DELIMITERS = "\t;,|"


@dataclass(frozen=True)
class Row:
    file: File
    line: int
    values: dict[str, Any]

    def error(self, cause: str) -> ValueError:
        return ValueError(f"{self.file}, line {self.line}: {cause}")

    def text(self, column: str, required: bool = True) -> str:
        value = self.values.get(column)
        if isinstance(value, bool | list | dict):
            raise self.error(f"{column} must be text, not {type(value).__name__}")
        if isinstance(value, float) and value.is_integer():  # pandas writes the id 7 as 7.0
            value = int(value)
        text = "" if value is None else str(value).strip().encode(errors="replace").decode()
        if required and not text:
            raise self.error(f"{column} is missing")
        return text


def lines_of(file: File) -> Iterator[str]:
    with file.open("rb") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES), b""), 1):
            try:
                if len(line) == MAX_LINE_BYTES:
                    raise ValueError(f"line {number} is longer than {MAX_LINE_BYTES >> 20} MB")
                yield from re.findall(r".*\n|.+", decoded(line, number))
            except ValueError as error:
                raise ValueError(f"{file}: {error}") from None


def read_rows(file: File, columns: Columns, required: Collection[str]) -> Iterator[Row]:
    if file.suffix.lower() in {".jsonl", ".ndjson", ".json"}:
        return json_rows(file, columns)
    rows = delimited_rows(file, columns, required)
    if rows is None:
        raise ValueError(f"{file}, line 1: found no header that names {' and '.join(required)}")
    return rows


def json_rows(file: File, columns: Columns) -> Iterator[Row]:
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    for number, line in enumerate(lines_of(file), 1):
        if not line.strip():
            continue
        row = Row(file, number, {})
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise row.error(
                f"not one JSON object on one line ({getattr(error, 'msg', error)})"
            ) from None
        if not isinstance(record, dict):
            raise row.error("not a JSON object")
        if (keys := tuple(record)) not in layouts:
            layouts[keys] = {name: keys[at] for name, at in _layout(row, keys, columns).items()}
        row.values.update({name: record[key] for name, key in layouts[keys].items()})
        yield row


def delimited_rows(file: File, columns: Columns, required: Collection[str]) -> Iterator[Row] | None:
    """The rows under the first line that names the required columns; None if no line does."""
    csv.field_size_limit(MAX_LINE_BYTES)
    lines = lines_of(file)
    head = list(islice(lines, _HEADER_WITHIN))
    for number, line in enumerate(head, 1):
        splits = {
            d: next(csv.reader([line], delimiter=d, skipinitialspace=True), []) for d in _DELIMITERS
        }
        delimiter = max(splits, key=lambda d: len(splits[d]))
        layout = _layout(Row(file, number, {}), splits[delimiter], columns)
        if layout.keys() >= set(required):
            body = chain(head[number:], lines)
            return _body(file, body, number, delimiter, layout, len(splits[delimiter]))
    return None


def _body(
    file: File,
    lines: Iterator[str],
    header_line: int,
    delimiter: str,
    layout: dict[str, int],
    width: int,
) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=delimiter != "\t")
    row = Row(file, header_line, {})
    try:
        for cells in reader:
            values = {name: cells[at] for name, at in layout.items() if at < len(cells)}
            row = Row(file, header_line + reader.line_num, values)
            if any(map(str.strip, cells[width:])):
                raise row.error(
                    f"more cells than the header has; quote text that holds {delimiter!r}"
                )
            if any(map(str.strip, cells)):
                yield row
    except csv.Error as error:
        raise Row(file, row.line + 1, {}).error(f"unbalanced quotes ({error})") from None


def _layout(header: Row, headings: Collection[str], columns: Columns) -> dict[str, int]:
    plain = [re.sub(r"[\W_]", "", heading.casefold()) for heading in headings]
    layout = {}
    for name, spellings in columns.items():
        if found := next((spelling for spelling in spellings if spelling in plain), None):
            if plain.count(found) > 1:
                raise header.error(f"two columns are both called {found}")
            layout[name] = plain.index(found)
    return layout
