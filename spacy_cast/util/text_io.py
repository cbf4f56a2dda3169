"""Reading and writing text, CSV, JSON and YAML files, with errors that name the location."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import chardet
import srsly
from pydantic import BaseModel, TypeAdapter, ValidationError

from ..errors import CastError
from .file_limits import check_text_size, is_gzipped
from .json_stream import VALUE_START, JsonStream, describe_json_error

# With all encodings as candidates, a few accented letters are often attributed to a rare one.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949"),
)
_SAMPLE_SIZE = 2**16


class CsvRow(NamedTuple):
    """The cells of one row, and the number of the line on which it starts."""

    line_number: int
    cells: list[str]


class MalformedLine(NamedTuple):
    """A line of a JSON lines file that cannot be parsed. `cause` names the line and the column."""

    cause: str


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open `path` as a stream of text, with universal newlines.

    path: A file in UTF-8, UTF-16 or a common Windows code page, gzipped if its name ends in `.gz`.
    """
    opener: Any = gzip.open if is_gzipped(path) else open
    try:
        check_text_size(path)
        with opener(path, "rb") as file:
            # ASCII says nothing about the encoding, so the sample starts at the first other block.
            blocks = iter(partial(file.read, _SAMPLE_SIZE), b"")
            sample = next((block for block in blocks if not block.isascii() or 0 in block), b"")
            encoding = chardet.detect(
                sample + file.read(_SAMPLE_SIZE),
                include_encodings=_ENCODINGS,
                no_match_encoding="utf-8",
            )["encoding"]
        with opener(path, "rt", encoding=encoding or "utf-8-sig") as file:
            yield file
    except FileNotFoundError:
        raise CastError(f"{path}: no such file.") from None
    except UnicodeDecodeError as error:
        raise CastError(
            f"{path}: cannot be decoded as text ({error}). Save it as UTF-8; "
            "the name of a gzipped file must end in .gz."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise CastError(f"{path}: truncated, or not a gzip file ({error}).") from None


def create_text(path: Path, encoding: str = "utf-8") -> IO[str]:
    """Open `path` for writing in `encoding`, gzipped if its file extension is `.gz`."""
    opener: Any = gzip.open if is_gzipped(path) else open
    return opener(path, "wt", encoding=encoding, errors="backslashreplace", newline="\n")


def read_csv_rows(path: Path) -> Iterator[CsvRow]:
    """Yield the rows of `path` that have a non-blank cell, including any title and header rows.

    path: A table whose delimiter is a comma, a semicolon or a tab.
    """
    import clevercsv  # Deferred: the pipeline component imports this module.

    with open_text(path) as file:
        sample, line_number = file.read(_SAMPLE_SIZE), 1
        try:
            dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t"])
            delimiter, quotechar = (dialect.delimiter, dialect.quotechar) if dialect else ("", "")
            # In many tab-separated files, a quotation mark is an ordinary character.
            is_unquoted = delimiter == "\t" and '"' in sample and quotechar != '"'
            reader = csv.reader(
                chain(io.StringIO(sample + file.readline()), file),
                delimiter=delimiter or ",",
                quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
            )
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield CsvRow(line_number, cells)
                line_number = reader.line_num + 1
        except (csv.Error, clevercsv.Error) as error:
            raise CastError(f"{path}, line {line_number}: malformed CSV ({error}).") from None


def read_json_records(path: Path) -> Iterator[Any]:
    """Yield the items of a JSON array in `path`, or its JSON lines. Malformed JSON is an error."""
    for value in scan_json_records(path):
        if isinstance(value, MalformedLine):
            raise CastError(f"{path}, {value.cause}.")
        yield value


def scan_json_records(path: Path) -> Iterator[Any]:
    """As `read_json_records`, but yield a `MalformedLine` for each malformed line of JSON lines.

    path: Arrays and lines are streamed. An error in an array or a multi-line value is raised.
    """
    with open_text(path) as file:
        stream = JsonStream(file)
        if stream.peek_character() == "[":
            try:
                yield from stream.read_values()
            except UnicodeDecodeError:
                raise
            except (ValueError, RecursionError) as error:
                cause = describe_json_error(error, stream.line, stream.column)
                raise CastError(f"{path}, {cause}.") from None
            return
        file.seek(0)
        has_parsed_line = False
        for line_number, line in enumerate(file, 1):
            values = _parse_json(line, line_number)
            if isinstance(values, MalformedLine):
                yield from _parse_remainder(line + file.read(), path, line_number, has_parsed_line)
            else:
                has_parsed_line = has_parsed_line or bool(values)
                yield from values


def _parse_remainder(text: str, path: Path, first_line: int, is_json_lines: bool) -> Iterator[Any]:
    """Parse `text`, whose first line is either malformed or the start of a multi-line value."""
    values = _parse_json(text, first_line)
    if not isinstance(values, MalformedLine):
        yield from values
        return
    lines = text.split("\n")
    parsed_lines = (_parse_json(line, 1) for line in lines[1:] if line.startswith('{"'))
    if not is_json_lines and not any(isinstance(x, list) for x in parsed_lines):
        raise CastError(f"{path}, {values.cause}.")
    for line_number, line in enumerate(lines, first_line):
        values = _parse_json(line, line_number)
        yield from [values] if isinstance(values, MalformedLine) else values


def _parse_json(text: str, first_line: int) -> list[Any] | MalformedLine:
    """Return the consecutive JSON values in `text`, with top-level arrays flattened."""
    decoder, position = json.JSONDecoder(), 0
    values: list[Any] = []
    try:
        while start := VALUE_START.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        return MalformedLine(describe_json_error(error, first_line))
    return values


def read_validated_records[Schema: BaseModel, Item](
    path: Path, schema: type[Schema], name_key: str, convert: Callable[[Schema], Item | None]
) -> Iterator[Item]:
    """Yield each JSON record of `path`, validated and converted. The first defect is an error.

    schema: The model of one record.
    name_key: The key whose value names a record in an error.
    convert: Returns the item for a record, or None to skip it.
    """
    for number, data in enumerate(read_json_records(path), 1):
        with locate_errors(path, number, data.get(name_key) if isinstance(data, dict) else None):
            item = convert(schema.model_validate(data))
        if item is not None:
            yield item


def write_json_lines(items: Iterable[Any], path: Path) -> None:
    """Write each of `items` as one line of JSON to `path`."""
    with create_text(path) as file:
        file.writelines(json.dumps(item, ensure_ascii=False) + "\n" for item in items)


def write_json_array(items: Iterable[Any], path: Path) -> None:
    """Write `items` as a JSON array to `path`, one item per line."""
    with create_text(path) as file:
        file.write("[")
        for index, item in enumerate(items):
            file.write(("," if index else "") + "\n" + json.dumps(item, ensure_ascii=False))
        file.write("\n]\n")


def format_location(path: Path, number: int | None = None, name: object = None) -> str:
    """Return `path`, followed by a record's 1-based `number` and its `name` where given."""
    location = f"{path}, record {number}" if number else str(path)
    return location if name is None else f"{location} ({repr(name)[:80]})"


@contextmanager
def locate_errors(path: Path, number: int | None = None, name: object = None) -> Iterator[None]:
    """Prefix an error in the block with `path`, and the record's `number` and `name`."""
    try:
        yield
    except (ValidationError, CastError, UnicodeEncodeError) as error:
        cause = format_validation_error(error) if isinstance(error, ValidationError) else error
        raise CastError(f"{format_location(path, number, name)}: {cause}") from None


def format_validation_error(error: ValidationError) -> str:
    """Return the field, the cause and the actual value of the first failure in `error`."""
    return format_validation_failure(error.errors()[0])


def format_validation_failure(failure: Mapping[str, Any]) -> str:
    """Return the field, cause and actual value of `failure`, from `ValidationError.errors`."""
    field = ".".join(map(str, failure["loc"])) or "the record"
    if failure["type"] == "missing":
        return f"{field} is missing."
    cause = "Input should be an object" if failure["type"] == "model_type" else failure["msg"]
    return f"{field}: {cause}, found {repr(failure['input'])[:80]}."


def read_names(path: Path) -> dict[str, str]:
    """Read a JSON object that maps labels to readable names from `path`."""
    with open_text(path) as file:
        text = file.read()
    try:
        return TypeAdapter(dict[str, str]).validate_json(text)
    except ValidationError as error:
        raise CastError(
            f'{path}: expected names such as {{"P17": "country"}}. {format_validation_error(error)}'
        ) from None


def read_yaml[Schema: BaseModel](path: Path, schema: type[Schema]) -> Schema:
    """Read the YAML file `path`, and validate it against `schema`."""
    with open_text(path) as file:
        text = file.read()
    try:
        return schema.model_validate(srsly.yaml_loads(text))
    except ValueError as error:
        cause = format_validation_error(error) if isinstance(error, ValidationError) else error
        raise CastError(f"{path}: {cause}") from None
