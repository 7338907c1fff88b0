"""A page's YAML. What we write is a subset that is also JSON, which is read a hundred times faster than YAML is."""

import json
import re
from typing import Any

from compact.wiki.markup import one_line

_MAX_CHARS = 100_000
_STRING = r'"(?:[^"\\]|\\["\\nt])*"'
_PLAIN = r"\w[\w.:+-]*(?<!:)"
_FIELD = re.compile(rf"([a-z_]+):(?: ({_STRING}|{_PLAIN}|\[\]))?")
_PAIR = re.compile(rf"([a-z_]+): ({_STRING}|\d+)")
_ITEM = re.compile(rf"  - (?:({_STRING})|\{{((?:{_PAIR.pattern}(?:, |(?=\}})))*)\}})")


class Plain(str):
    """A word of our own, written without quotes."""


def written(fields: dict[str, Any]) -> str:
    lines = []
    for key, value in fields.items():
        if isinstance(value, list):
            lines += [f"{key}:" if value else f"{key}: []", *(f"  - {_scalar(item)}" for item in value)]
        else:
            lines.append(f"{key}: {_scalar(value)}")
    return "\n".join(["---", *lines, "---\n"])


def read(front: str) -> dict[str, Any]:
    """Every value is text, as it was typed. Raises `ValueError` with what is wrong."""
    if len(front) > _MAX_CHARS or re.search(r"[\[{]{40}", front):
        raise ValueError("it is too large or too deeply nested")
    return _as_we_write_it(front) or _as_yaml(front)


def _scalar(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_scalar(item)}" for key, item in value.items()) + "}"
    return value if isinstance(value, Plain) else json.dumps(value, ensure_ascii=False)


def _as_we_write_it(front: str) -> dict[str, Any] | None:
    fields: dict[str, Any] = {}
    items: list[Any] | None = None
    for line in front.removesuffix("\n").split("\n"):
        if (field := _FIELD.fullmatch(line)) and field[1] not in fields:
            items = None if field[2] else []
            fields[field[1]] = items if items is not None else [] if field[2] == "[]" else _text(field[2])
        elif items is not None and (item := _ITEM.fullmatch(line)):
            items.append(_text(item[1]) if item[1] else {key: _text(value) for key, value in _PAIR.findall(item[2])})
        else:
            return None
    return fields


def _text(scalar: str) -> str:
    return str(json.loads(scalar, strict=False)) if scalar[0] == '"' else scalar


def _as_yaml(front: str) -> dict[str, Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        # The base loader keeps `no` and `1.10` as they were typed, and builds no objects.
        fields = YAML(typ="base").load(front) or {}
    except (YAMLError, RecursionError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" (line {mark.line + 2})" if mark else ""
        raise ValueError(one_line(getattr(error, "problem", None) or "it is not YAML")[:100] + place) from error
    if not isinstance(fields, dict):
        raise ValueError("it is not a list of `key: value` lines")
    return {str(key).lower(): value for key, value in fields.items()}
