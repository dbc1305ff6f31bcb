"""Nested fields and conversations as columns: `translation.en`, `messages.user`."""

from collections.abc import Iterator, Mapping
from typing import Any

from .columns import CHAT_NAMES
from .table import Unreadable, column_key

MAX_DEPTH = 8
TURN_KEYS = (("role", "content"), ("from", "value"))  # as Transformers and ShareGPT write them


def flattened(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if is_chat(value):
            value = _by_speaker(value)
        if isinstance(value, Mapping) and value and prefix.count(".") < MAX_DEPTH:
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_turn, value))


def _turn(item: Any) -> tuple[str, Any] | None:
    """Who speaks, and what they say."""
    fields = {column_key(k): v for k, v in item.items()} if isinstance(item, dict) else {}
    keys = next((keys for keys in TURN_KEYS if keys[0] in fields and keys[1] in fields), None)
    return keys and (column_key(fields[keys[0]]), fields[keys[1]])


def _by_speaker(chat: list[Any]) -> dict[str, Any]:
    said: dict[str, Any] = {}
    askers, answerers = CHAT_NAMES["source"], CHAT_NAMES["target"]
    for speaker, content in filter(None, map(_turn, chat)):
        match content:
            case [{"text": text}]:
                content = text
        several = Unreadable("is one of several turns, and a pair has one of each side")
        said[speaker] = several if speaker in said else content
        if speaker in askers:
            early = Unreadable("comes before the command, so it is no answer to it")
            said |= dict.fromkeys(said.keys() & answerers, early)
    return said
