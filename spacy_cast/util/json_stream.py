"""Parsing JSON arrays item by item, so that memory does not grow with the file."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

VALUE_START = re.compile(r"[^\s\ufeff]")  # Concatenated files have inner byte-order marks.

_CHUNK_SIZE = 2**16
_LOOKAHEAD = len("e+1")  # A number is complete if this many characters follow it.


class JsonStream:
    """The consecutive JSON values in `file`.

    line, column: The position of the buffer's first character, counted from 1.
    """

    def __init__(self, file: IO[str]):
        self._file, self._decoder = file, json.JSONDecoder()
        self._buffer, self._index = "", 0
        self.line, self.column = 1, 1

    def peek_character(self) -> str:
        """Skip white space, and return the next character, or "" at the end of the file."""
        while not (match := VALUE_START.search(self._buffer, self._index)):
            self._index = len(self._buffer)
            if not self._extend_buffer():
                return ""
        self._index = match.start()
        return match[0]

    def read_values(self) -> Iterator[Any]:
        """Yield the values, with top-level arrays flattened. See `describe_json_error`."""
        while character := self.peek_character():
            yield from self._read_items() if character == "[" else [self._read_value()]

    def _read_items(self) -> Iterator[Any]:
        self._index += 1
        if self.peek_character() != "]":
            yield self._read_value()
        while (character := self.peek_character()) != "]":
            if character != ",":
                raise json.JSONDecodeError("Expecting ',' delimiter", self._buffer, self._index)
            self._index += 1
            yield self._read_value()
        self._index += 1

    def _read_value(self) -> Any:
        self.peek_character()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._index)
            except json.JSONDecodeError:
                if self._extend_buffer():
                    continue
                raise
            if end + _LOOKAHEAD <= len(self._buffer) or not self._extend_buffer():
                self._index = end
                return value

    def _extend_buffer(self) -> bool:
        """Drop the parsed text, and at least double the rest. Return False if the file ends."""
        chunk = self._file.read(max(_CHUNK_SIZE, len(self._buffer) - self._index))
        if chunk:
            *lines, last_line = self._buffer[: self._index].split("\n")
            self.line += len(lines)
            self.column = (1 if lines else self.column) + len(last_line)
            self._buffer, self._index = self._buffer[self._index :] + chunk, 0
        return bool(chunk)


def describe_json_error(error: ValueError | RecursionError, line: int, column: int = 1) -> str:
    """Return the location and cause of `error` in a text that starts at `line` and `column`."""
    if isinstance(error, json.JSONDecodeError):
        column = error.colno + (column - 1 if error.lineno == 1 else 0)
        location = f"line {line + error.lineno - 1}, column {column}"
        return f"{location}: truncated or malformed JSON ({error.msg})"
    if isinstance(error, RecursionError):
        return f"line {line}: the JSON is nested too deeply"
    return f"line {line}: malformed JSON ({error})"  # An integer with too many digits.
