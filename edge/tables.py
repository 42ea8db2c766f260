"""CSV files with a header, as people and spreadsheets save them."""

import csv
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hearwhere.edge.errors import InputError
from hearwhere.edge.input_files import open_text

_DELIMITERS = (",", ";", "\t")
_HEADER_WITHIN = 20
_LIMIT_MB = 100  # seven hours of poses at 100 Hz


@dataclass(frozen=True, slots=True)
class Row:
    """A row's cells, by their columns' names in lower case."""

    path: Path
    line: int
    cells: dict[str, str]
    decimal_comma: bool

    def number(self, column: str) -> float:
        """A cell that must be a finite number."""
        text = self.cells.get(column, "")
        plain = text.replace("\N{MINUS SIGN}", "-")
        try:
            value = float(plain.replace(",", ".") if self.decimal_comma else plain)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(
                f"{self.path}: line {self.line}: {column} is {text!r}. Give a plain number."
            )
        return value


def read_table(path: Path, required: tuple[str, ...]) -> Iterator[Row]:
    """The rows under the first header that has the `required` columns, in any order."""
    try:
        with open_text(path, "a CSV table", _LIMIT_MB) as file:
            line, delimiter, names = _header(path, itertools.islice(file, _HEADER_WITHIN), required)
            reader, empty = csv.reader(file, delimiter=delimiter, skipinitialspace=True), True
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if not any(cells) or cells[0].startswith("# ") or _names(cells) == names:
                    continue
                if any(cells[len(names) :]):
                    raise InputError(
                        f"{path}: line {line + reader.line_num} has more cells than the header. "
                        "Write decimals with a point."
                    )
                empty = False
                by_name = dict(zip(names, cells, strict=False))
                yield Row(path, line + reader.line_num, by_name, delimiter != ",")
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path}: not a CSV file in UTF-8. Save it as CSV UTF-8.") from error
    if empty:
        raise InputError(f"{path}: has no rows under its header. Add some.")


def _names(cells: list[str]) -> list[str]:
    return [cell.strip("# \t\xa0").lower().replace(" ", "_") for cell in cells]


def _header(
    path: Path, lines: Iterator[str], required: tuple[str, ...]
) -> tuple[int, str, list[str]]:
    closest: list[str] = []
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            names = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
            if set(required) <= set(names):
                for name in required:
                    if names.count(name) > 1:
                        raise InputError(f"{path}: has two columns named {name}. Keep one.")
                return number, delimiter, names
            closest = max(closest, names, key=lambda names: len(set(names) & set(required)))
    missing = ", ".join(name for name in required if name not in closest)
    raise InputError(
        f"{path}: has no column {missing}. Start it with the header {','.join(required)}."
    )
