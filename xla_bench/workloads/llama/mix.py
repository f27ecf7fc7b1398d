"""A mix of requests, each the tokens of a prompt and of its answer."""

import csv
import dataclasses
import functools
import math
import re
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from xla_bench.system.errors import InputError
from xla_bench.system.files import decode_text, read_input

MAX_MIX_BYTES = 100_000_000
MAX_REQUESTS = 2_000_000

_BUILT_IN_REQUESTS = 10_000
_MEDIAN_PROMPT, _MEDIAN_ANSWER, _SPREAD = 128, 192, 0.8
_LENGTH = r"(num)?({})(s|tokens?)?(len|lengths?|count)?"
_HEADINGS = (
    re.compile(_LENGTH.format("prompt|input|context|request(?=tok|len)|prefill|isl")),
    re.compile(_LENGTH.format("answer|output|generated|response|completion|decode|osl")),
    re.compile("count|requests|repeats?"),
)
_WHOLE_NUMBER = re.compile(r"\+?(\d{1,12})(\.0{1,2})?|([1-9]\d{0,2}([ ,_'\xa0\u202f\ufffd]\d{3})+)", re.ASCII)
# A comment or a Markdown fence, but not a spreadsheet's #N/A or #REF!.
_NO_ROW = re.compile(r"\s*(```|#(?!N/A|[A-Z/0]+[!?]))")
_EXPONENT = re.compile(r"\d(\.\d{1,17})?e\+?0?\d", re.ASCII | re.IGNORECASE)
_FORMAT = "Give two columns of token counts, headed prompt and answer, and if you like a third, count."

Request = tuple[int, int]
_Row = tuple[int, list[str]]  # the line's number, then the prompt, the answer and perhaps the count


@dataclasses.dataclass(frozen=True)
class Mix:
    name: str
    requests: list[Request] = dataclasses.field(repr=False)

    @functools.cached_property
    def longest_prompt(self) -> int:
        return max(prompt for prompt, _ in self.requests)

    @functools.cached_property
    def longest_request(self) -> int:
        return max(map(sum, self.requests))


def chat_mix(longest_prompt: int, context: int) -> Mix:
    """Log-normal lengths, cut to what was measured. They are its quantiles in a fixed order, so they never change."""
    normal, count = statistics.NormalDist(sigma=_SPREAD), _BUILT_IN_REQUESTS
    factors = [math.exp(normal.inv_cdf((rank + 0.5) / count)) for rank in range(count)]
    requests = []
    for number in range(count):
        # Strides that share no factor with the count visit every quantile once.
        prompt = min(math.ceil(_MEDIAN_PROMPT * factors[number * 6181 % count]), longest_prompt, max(context // 2, 1))
        answer = min(math.ceil(_MEDIAN_ANSWER * factors[number * 4143 % count]), max(context - prompt, 1))
        requests.append((prompt, answer))
    return Mix("chat", requests)


def read_mix(path: Path) -> Mix:
    """From CSV with any usual delimiter, a JSON list of objects, or JSON lines."""
    text = decode_text(read_input(path, MAX_MIX_BYTES))
    is_json = re.match(r"\s*(\{|\[\s*[{\]])", text)
    requests: list[Request] = []
    for line, cells in _json_rows(path, text) if is_json else _table_rows(path, text):
        place = f"{path}, {'entry' if is_json else 'line'} {line}"
        prompt, answer, count = [_count(place, cell) for cell in [*cells, "1"][:3]]
        if len(requests) + count > MAX_REQUESTS:
            raise InputError(f"{path} has more than the limit of {MAX_REQUESTS:,} requests.", "Take a sample of them.")
        requests += [(prompt, answer)] * count
    if not requests:
        raise InputError(f"{path} holds no requests.", _FORMAT)
    return Mix(path.name.partition(".")[0] or "mix", requests)


def _table_rows(path: Path, text: str) -> Iterator[_Row]:
    lines = [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip(' \t\xa0,;|"-:') and not _NO_ROW.match(line)
    ]
    start, delimiter, columns = _layout(path, lines)
    heading = _cells(lines[start - 1][1], delimiter) if columns else None
    width = len(heading or _cells(lines[start][1], delimiter)) if lines else 0
    for number, line in lines[start:]:
        cells = _cells(line, delimiter)
        if cells == heading:  # files that were joined
            continue
        # A stray cell is most often a thousands separator, which would shift the columns in silence.
        if len(cells) > width or len(cells) <= max(columns or [width - 1]) or (not columns and width != 2):
            raise InputError(f"{path}, line {number}: {line.strip()[:60]!r} does not have the columns.", _FORMAT)
        yield number, [cells[column] for column in columns] if columns else cells


def _layout(path: Path, lines: list[tuple[int, str]]) -> tuple[int, str, list[int] | None]:
    """Where the rows start, their delimiter, and the columns that a heading names. Text may stand above it."""
    for position, (_, line) in enumerate(lines[:100]):
        for delimiter in "\t;,| ":
            if columns := _columns(str(path), _cells(line, delimiter)):
                return position + 1, delimiter, columns
    return 0, next((mark for mark in "\t;,|" if lines and mark in lines[0][1]), " "), None


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.split()
    if '"' in line:
        cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = line.split(delimiter)
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


@functools.lru_cache(maxsize=1024)
def _meaning(heading: str) -> int | None:
    word = re.sub("[^a-z]", "", heading.lower())
    return next((number for number, pattern in enumerate(_HEADINGS) if pattern.fullmatch(word)), None)


def _columns(place: str, headings: list[str]) -> list[int] | None:
    found = [[n for n, heading in enumerate(headings) if _meaning(heading) == kind] for kind in range(len(_HEADINGS))]
    if not (found[0] and found[1]):
        return None
    # A data set may hold the text of a prompt beside its length.
    found = [[n for n in each if re.search("len|tok", headings[n], re.IGNORECASE)] or each for each in found]
    if doubled := next((each for each in found if len(each) > 1), None):
        names = " and ".join(headings[column] for column in doubled)
        raise InputError(f"{place} has {names}, and either could be meant.", "Remove or rename one.")
    return [each[0] for each in found if each]


def _json_rows(path: Path, text: str) -> Iterator[_Row]:
    try:
        if text.lstrip().startswith("["):
            entries = msgspec.json.decode(text, type=list[dict[str, Any]])
        else:
            entries = msgspec.json.Decoder(dict[str, Any]).decode_lines(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a list of JSON objects: {error}.", _FORMAT) from None
    for number, entry in enumerate(entries, 1):
        columns, values = _columns(f"{path}, entry {number},", list(entry)), list(entry.values())
        if not columns:
            raise InputError(f"{path}, entry {number}: the prompt's or the answer's length is missing.", _FORMAT)
        yield number, [str(values[column]).strip() for column in columns]


def _count(place: str, cell: str) -> int:
    is_whole_exponent = _EXPONENT.fullmatch(cell) and float(cell).is_integer()
    found = _WHOLE_NUMBER.fullmatch(str(int(float(cell))) if is_whole_exponent else cell)
    if not found or not (count := int(found[1] or re.sub(r"\D", "", found[3]))):
        raise InputError(f"{place}: {cell[:40]!r} is not a whole number of 1 or more.", _FORMAT)
    return count
