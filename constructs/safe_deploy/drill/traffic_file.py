"""Read a CSV of timestamps and request counts, as CloudWatch or a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from dateutil import parser as dates

from safe_deploy.drill.traffic import Traffic

MOST_BYTES = 20_000_000

_NUMERIC_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)(.*)")
_DATE = re.compile(r"\d{4}[-/.]\d|\d{1,2}[-/.]\d{1,2}[-/.]\d\d|\d.*\b[A-Za-z]{3,9}\b.*\d\d|[A-Za-z]{3,9}\b.*\d.*\d{4}")
_CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d)?( ?[AaPp][Mm])?")
_COUNT = re.compile(r"[-+]?\d[\d.,' ]*([eE][-+]?\d+)?")
_DAY = 86_400
_SPREADSHEET_EPOCH_DAYS = 25_569


class TrafficError(ValueError):
    """The file cannot be read as traffic. The message is one line."""


class _Row(NamedTuple):
    line: int
    time: str
    counts: dict[int, str]


def read_traffic(path: str | Path, column: str | None = None) -> Traffic:
    """Each row counts the requests of the period that starts at its time. A period with no row had none.

    `column` names the counts' header, where there are several.
    """
    try:
        with Path(path).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise TrafficError(f"it is over the limit of {MOST_BYTES:,} bytes; export a coarser period")
        return _traffic(data.decode("utf-8-sig"), column)
    except OSError as error:
        raise TrafficError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise TrafficError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (TrafficError, csv.Error) as error:
        raise TrafficError(f"{path}: {error}.") from None


def _traffic(text: str, column: str | None) -> Traffic:
    # The last lines are data, whatever stands above the header.
    tail = text.strip()[-4000:].splitlines()[-20:]
    delimiter = max(
        "\t;|,", key=lambda each: sum(_row(0, cells) is not None for cells in csv.reader(tail, delimiter=each))
    )
    headers, rows = _table(text, delimiter)
    if len(rows) < 2:
        raise TrafficError("it needs at least two rows of a time and a count, such as 2026-01-31 14:05,120")
    position = _column(headers, rows, column)
    counts = _counts([(row.line, row.counts.get(position, "0")) for row in rows], delimiter)
    seconds = np.array(_seconds(rows))
    order = np.argsort(seconds, kind="stable")
    starts, gaps = (seconds[order] - seconds.min()) / 60, np.diff(seconds[order]) / 60
    if not gaps.all():
        first, second = (rows[order[int(np.argmin(gaps)) + each]] for each in (0, 1))
        raise TrafficError(
            f"lines {first.line} and {second.line} are both for {first.time!r}; keep one series, with times in UTC"
        )
    period = float(np.sort(gaps)[(len(gaps) - 1) // 2])
    if not sum(counts):
        raise TrafficError("every count is 0")
    ends = starts + np.append(np.minimum(gaps, period), period)
    after = np.cumsum(np.array(counts)[order])
    return Traffic(np.column_stack([starts, ends]).ravel(), np.column_stack([np.append(0, after[:-1]), after]).ravel())


def _table(text: str, delimiter: str) -> tuple[list[list[str]], list[_Row]]:
    """The rows above the data, and the data."""
    headers: list[list[str]] = []
    rows: list[_Row] = []
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if row := _row(reader.line_num, cells):
            if rows or row.counts:  # a title may hold a date too
                rows.append(row)
        elif not rows:
            headers.append([cell.strip() for cell in cells])
        elif any(_COUNT.fullmatch(cell.strip()) for cell in cells) and not re.match(
            r"(?i)\s*(grand )?(total|sum)", cells[0]
        ):
            raise TrafficError(f"line {reader.line_num} has a count but no time: {delimiter.join(cells)[:60]!r}")
    return headers, rows


def _row(line: int, raw: Sequence[str]) -> _Row | None:
    cells = [" ".join(cell.split()) for cell in raw]
    position = next((index for index, cell in enumerate(cells) if _DATE.match(cell)), None)
    if position is None and cells and re.fullmatch(r"1\d{9}(\d{3})?(\.\d+)?|[3-5]\d{4}([.,]\d+)?", cells[0]):
        position = 0
    if position is None or len(cells) < 2 or re.search(r"[;|\t]", raw[position]):
        return None
    clocks = [cell for cell in cells if _CLOCK.fullmatch(cell)]
    counts = {index: cell for index, cell in enumerate(cells) if index != position and cell and cell not in clocks}
    return _Row(line, " ".join([cells[position], *clocks[:1]]), counts)


def _column(headers: list[list[str]], rows: list[_Row], wanted: str | None) -> int:
    numeric = sorted({position for row in rows for position, cell in row.counts.items() if _COUNT.fullmatch(cell)})
    names = {
        position: [cells[position] for cells in headers if position < len(cells) and cells[position]]
        for position in numeric
    }
    if wanted is None and len(numeric) > 1:  # a saved index counts the rows
        numeric = [
            each
            for each in numeric
            if not all(row.counts.get(each) == str(n + (rows[0].counts.get(each) == "1")) for n, row in enumerate(rows))
        ]
    matches = [position for position in numeric if wanted is None or wanted in (*names[position], str(position + 1))]
    if len(matches) == 1:
        return matches[0]
    if not names:
        raise TrafficError("no column holds counts")
    choices = ", ".join(repr(found[-1]) if found else str(position + 1) for position, found in names.items())
    raise TrafficError(
        f"{f'no column of counts is {wanted!r}' if wanted else 'several columns hold counts'}; choose one of "
        f"{choices} with --column"
    )


def _counts(cells: list[tuple[int, str]], delimiter: str) -> list[float]:
    texts = [re.sub("[' ]", "", cell) for _, cell in cells]
    marked = [text for text in texts if re.search("[.,]", text)]
    grouped = all(re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", text) for text in marked)
    # In a comma-separated file the comma is the one that groups; elsewhere 1,234 could be either number.
    if marked and grouped and delimiter != ",":
        line = cells[texts.index(marked[0])][0]
        raise TrafficError(
            f"on line {line}, {marked[0]!r} could be thousands or decimals; save the counts without separators"
        )
    decimal_comma = not grouped and any(re.search(r",(\d{1,2}|\d{4,})$|\.\d{3},", text) for text in marked)
    counts = []
    for (line, cell), text in zip(cells, texts, strict=True):
        try:
            counts.append(float(text.replace(".", "").replace(",", ".") if decimal_comma else text.replace(",", "")))
        except ValueError:
            counts.append(-1)
        if not 0 <= counts[-1] < 1e13:
            raise TrafficError(
                f"on line {line}, {cell[:40]!r} is not a count; use a number from 0, or leave the cell empty"
            )
    return counts


def _seconds(rows: list[_Row]) -> list[float]:
    if not any(_NUMERIC_DATE.fullmatch(row.time) for row in rows):
        return [_moment(row, day_first=False) for row in rows]
    readings, failures = [], []
    for day_first in (False, True):
        try:
            readings.append([_moment(row, day_first) for row in rows])
        except TrafficError as error:
            failures.append(error)
    if not readings:
        raise failures[0]
    # Only the spacing matters. Where rows are closer than a day, the wrong reading shows as month-long holes.
    shorter, *longer = sorted(readings, key=lambda moments: max(moments) - min(moments))
    spacing_differs = longer and np.any(np.diff(shorter) != np.diff(longer[0]))
    if spacing_differs and np.abs(np.diff(shorter)).max() > _DAY:
        raise TrafficError(
            f"on line {rows[0].line}, {rows[0].time!r} could have the day or the month first; write dates as 2026-01-31"
        )
    return shorter


def _moment(row: _Row, day_first: bool) -> float:
    text = row.time
    if re.fullmatch(r"\d+([.,]\d+)?", text):
        number = float(text.replace(",", "."))
        return (
            round((number - _SPREADSHEET_EPOCH_DAYS) * _DAY)
            if number < 1e6
            else number / 1000
            if number > 1e11
            else number
        )
    if found := _NUMERIC_DATE.fullmatch(text):
        day, month = (found[1], found[3]) if day_first else (found[3], found[1])
        text = f"{found[4] if len(found[4]) == 4 else '20' + found[4]}-{month:0>2}-{day:0>2}{found[5]}"
    try:
        if re.match(r"\d{4}[-/]\d\d[-/]\d\d", text):
            datetime.fromisoformat(text[:10].replace("/", "-"))  # dateutil would swap an impossible month with the day
        moment = (
            datetime.fromisoformat(text.replace("/", "-"))
            if re.fullmatch(r"\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:[\d:.+Z-]+", text)
            else dates.parse(text)
        )
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise TrafficError(
            f"on line {row.line}, {row.time[:40]!r} is not a time; write it as 2026-01-31 14:05"
        ) from None
