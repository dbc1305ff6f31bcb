"""Walking through a JSON file that is too large to hold, at the speed of `json` itself."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from ...models.errors import InputError
from ..text import TOO_MUCH, UNREADABLE

CHUNK = 1 << 20  # characters; no value that is read whole may be longer
NOT_SPACE = re.compile(r"\S")


class JsonStream:
    """After each key or index that it yields, the caller must take or walk that value."""

    def __init__(self, file: TextIO) -> None:
        self.file, self.text, self.at, self.lines_before = file, "", 0, 0
        self.decoder = json.JSONDecoder()

    def keys(self) -> Iterator[str]:
        for _ in self._entries("{", "}"):
            key = self.value()
            self._expect(":")
            yield str(key)

    def indices(self) -> Iterator[int]:
        return self._entries("[", "]")

    def value(self) -> Any:
        self._peek()
        try:
            value, self.at = self.decoder.raw_decode(self.text, self.at)
        except json.JSONDecodeError as error:
            self.at = error.pos
            raise self.error(f"not valid JSON ({error.msg})") from None
        except UNREADABLE:
            raise self.error(TOO_MUCH) from None
        return value

    def finish(self) -> None:
        if self._peek():
            raise self.error("there is more text after the end of the JSON")

    def error(self, reason: str) -> InputError:
        line = 1 + self.lines_before + self.text.count("\n", 0, self.at)
        return InputError(f"line {line}: {reason}.")

    def _entries(self, opening: str, closing: str) -> Iterator[int]:
        self._expect(opening)
        index = 0
        while self._peek() != closing:
            if index:
                self._expect(",")
            yield index
            index += 1
        self.at += 1

    def _expect(self, mark: str) -> None:
        if (found := self._peek()) != mark:
            raise self.error(f"expected {mark!r}, and found {repr(found) if found else 'the end'}")
        self.at += 1

    def _peek(self) -> str:
        """The next character that is not white space, with a chunk of text in hand after it."""
        while True:
            found = NOT_SPACE.search(self.text, self.at)
            self.at = found.start() if found else len(self.text)
            if len(self.text) - self.at >= CHUNK or not (more := self.file.read(CHUNK)):
                return self.text[self.at : self.at + 1]
            self.lines_before += self.text.count("\n", 0, self.at)
            self.text, self.at = self.text[self.at :] + more, 0
