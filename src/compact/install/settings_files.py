"""Reading and writing an assistant's settings so that all we do not touch stays as the user had it."""

import io
import json
import re
import tomllib
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.util import load_yaml_guess_indent

from compact.errors import CompactError

Document = MutableMapping[str, Any]

_BOM = "\ufeff"
_JSON_KEY = re.compile(r'\s*[{,](\s*)("(?:[^"\\]|\\.)*")\s*:\s*')


def read_text(path: Path) -> str | None:
    """Exactly as saved, or None if there is no such file."""
    try:
        return path.read_bytes().decode()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except UnicodeDecodeError as error:
        raise CompactError(f"{path} is not UTF-8. Save it as UTF-8 and try again.") from error
    except OSError as error:
        raise CompactError(f"Cannot read {path}: {error.strerror}.") from error


def read(path: Path) -> Document:
    """Empty if there is no such file."""
    return parse(path, read_text(path))


def parse(path: Path, text: str | None) -> Document:
    text = _plain(text)
    document: object
    try:
        match path.suffix:
            case ".toml":
                document = tomlkit.parse(text)
            case ".yaml" | ".yml":
                document = _yaml("").load(text) or {}
            case _:
                document = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError, YAMLError, tomlkit.exceptions.TOMLKitError) as error:
        raise CompactError(f"{path} is not plain {path.suffix[1:].upper()}: {error}. Mend it and try again.") from error
    if not isinstance(document, MutableMapping):
        raise CompactError(f"{path} does not hold a table of settings. Mend it and try again.")
    return document


def render(path: Path, document: Document, like: str | None) -> str:
    """With the indentation, line ends and byte order mark of `like`, the text that it was parsed from."""
    match path.suffix:
        case ".toml":
            text = tomlkit.dumps(document)
        case ".yaml" | ".yml":
            _yaml(_plain(like)).dump(document, stream := io.StringIO())
            # The parser keeps no comment of a file that has nothing else.
            has_only_comments = all(line.lstrip().startswith("#") for line in _plain(like).split("\n") if line.strip())
            text = (f"{_plain(like).strip()}\n".lstrip() if has_only_comments else "") + stream.getvalue()
        case _:
            text = _json(document, _plain(like))
    if like and "\r\n" in like:
        text = text.replace("\n", "\r\n")
    return _BOM + text if like and like.startswith(_BOM) else text


def under(document: Any, *keys: str) -> Any:
    """None if a table on the way is missing."""
    for key in keys:
        document = document.get(key) if isinstance(document, MutableMapping) else None
    return document


def inline_toml(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: inline_toml(inner) for key, inner in value.items()})
        return table
    return [inline_toml(inner) for inner in value] if isinstance(value, list) else value


def keeps_meaning(toml: str, document: Document) -> bool:
    try:
        return bool(tomllib.loads(_plain(toml)) == tomlkit.item(document).unwrap())
    except tomllib.TOMLDecodeError:
        return False


def _plain(text: str | None) -> str:
    return (text or "").removeprefix(_BOM).replace("\r\n", "\n")


def _json(document: Document, like: str) -> str:
    """Each top-level setting that has not changed keeps its text."""
    first_indent = re.search(r"^[ \t]+", like, re.MULTILINE)
    indent = first_indent[0] if first_indent else "  "
    written: dict[str, tuple[str, str]] = {}
    end, space = 0, ""
    while key := _JSON_KEY.match(like, end):
        end, space = json.JSONDecoder().raw_decode(like, key.end())[1], key[1]
        written[json.loads(key[2])] = like[key.start(1) : key.end()], like[key.end() : end]
    if not (written and document):
        return json.dumps(document, indent=indent, ensure_ascii=False) + "\n"
    members = []
    for name, value in document.items():
        opening, text = written.get(name, (f"{space}{json.dumps(name, ensure_ascii=False)}: ", ""))
        if not text or json.dumps(json.loads(text)) != json.dumps(value):
            text = json.dumps(value, indent=indent if "\n" in space else None, ensure_ascii=False)
            text = text.replace("\n", f"\n{indent}")
        members.append(opening + text)
    return like[: like.index("{") + 1] + ",".join(members) + like[end:]


def _yaml(like: str) -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    if like.strip():
        _, indent, offset = load_yaml_guess_indent(like)
        yaml.indent(sequence=indent, offset=offset)
    return yaml
