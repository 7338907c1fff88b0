"""What a tool call shows of a file, or does to it, whichever assistant made it."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from typing import Any

from msgspec import Struct

from compact.history.steps import ToolCall
from compact.history.tools import command_of, kind_of, paths_of, printed

_ABSOLUTE = re.compile(r"[/~\\]|[A-Za-z]:")
_NUMBERED_LINE = re.compile(r" *(\d{1,7})(?:→|\t|: |:$|\|)(.*)")
_SHELL_READ = re.compile(
    r"(?:cd (?P<folder>[^\s;&|]+) *(?:&&|;) *)?"
    r"(?:sed -n ['\"]?(?P<first>\d{1,7}),\d+p['\"]?|cat(?: -n)?|nl -ba|head -(?:n )?\d+)"
    r" ['\"]?(?P<path>[^\s;&|<>*$'\"-][^\s;&|<>*$'\"]*)['\"]?(?P<range> *\| *sed -n ['\"]?\d+,\d+p['\"]?)?"
)
_FINAL_ECHO = re.compile(r"\s*(?:&&|;|\n)\s*echo (['\"]?)(?P<text>[^'\"$`;&|<>\\\n]{1,200})\1\Z")
_PREAMBLE = re.compile(
    r"\A(?:Script completed\n.*\nOutput:\n\n?|(?:[A-Z].*\n){1,6}?Output:\n|(?:<\w+>.*\n){0,3}<(?:content|file)>\n?)"
)
_FEWEST_LINES = 3
"""Less from a tool that reads files is more likely its remark, such as that the file has not changed."""
_END_OF_FILE_TEXT = re.compile(
    r"<system-reminder>|\(.*no output\)$|\[Showing lines |\[\d+ more lines|.*\d \w+ truncated"
)
_SCRIPT_STRING = re.compile(r'"\*\*\* Begin Patch(?:[^"\\]|\\.)*"')
_PATCH_SECTION = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n", re.MULTILINE)
_EDIT_KEYS = (("old_string", "new_string"), ("oldString", "newString"), ("oldText", "newText"), ("old_str", "new_str"))


class Read(Struct, frozen=True):
    path: str
    first_line: int
    lines: tuple[str, ...]


class Write(Struct, frozen=True):
    path: str
    lines: tuple[str, ...]


class Edit(Struct, frozen=True):
    path: str
    old: str
    new: str
    everywhere: bool = False


Access = Read | Write | Edit
_Text = tuple[int, tuple[str, ...]]
"""The number of the first line, and the lines without what the tool put around and before them."""


def accesses(call: ToolCall, cwd: str) -> Iterator[Access]:
    """Of a call that succeeded."""
    if call.result is None or call.result.is_error or call.result.spill_path:
        return
    kind, paths = kind_of(call), paths_of(call)
    cwd = full_path(str(call.input.get("workdir") or "."), cwd)
    if kind == "shell":
        yield from _shell_read(command_of(call), printed(call.result.text), cwd)
    elif kind == "read" and len(paths) == 1:
        offset = call.input.get("offset")
        first_line = offset if isinstance(offset, int) and 0 < offset < 10**7 else 1
        output = printed(call.result.text)
        if text := _numbered_text(output) or _plain_text(output, first_line, _FEWEST_LINES):
            yield Read(full_path(paths[0], cwd), *text)
    elif kind == "write" and paths and isinstance(content := call.input.get("content"), str):
        yield Write(full_path(paths[0], cwd), tuple(content.split("\n")))
    elif kind == "edit" and paths:
        yield from _replacements(call.input, full_path(paths[0], cwd))
        for value in call.input.values():
            if isinstance(value, str) and "*** Begin Patch" in value:
                yield from _patch(value, cwd)


@lru_cache(maxsize=1024)
def full_path(path: str, cwd: str) -> str:
    return path if _ABSOLUTE.match(path) else posixpath.normpath(posixpath.join(cwd, path))


def _shell_read(command: str, output: str, cwd: str) -> Iterator[Read]:
    command = command.strip()
    if echo := _FINAL_ECHO.search(command[-250:]):
        command, output = command.removesuffix(echo[0]), output.rstrip().removesuffix(echo["text"])
    if found := _SHELL_READ.fullmatch(command):
        path = full_path(found["path"], full_path(found["folder"] or ".", cwd))
        if "nl -ba" in command or "cat -n" in command:
            text = _numbered_text(output)
        else:
            text = None if found["range"] else _plain_text(output, int(found["first"] or 1), 1)
        if text:
            yield Read(path, *text)


@lru_cache(maxsize=512)
def _numbered_text(output: str) -> _Text | None:
    first_line, lines = 1, list[str]()
    for found in map(_NUMBERED_LINE.fullmatch, _output_lines(output)):
        if not found or (lines and int(found[1]) != first_line + len(lines)):
            break
        first_line = first_line if lines else int(found[1])
        lines.append(found[2])
    return (max(first_line, 1), tuple(lines)) if lines else None


@lru_cache(maxsize=512)
def _plain_text(output: str, first_line: int, fewest_lines: int) -> _Text | None:
    lines = tuple(takewhile(lambda line: not _END_OF_FILE_TEXT.match(line[:200]), _output_lines(output)))
    return (max(first_line, 1), lines) if len(lines) >= fewest_lines and any(lines) else None


def _output_lines(output: str) -> list[str]:
    return _PREAMBLE.sub("", output.replace("\r\n", "\n")).removesuffix("\n").split("\n")


def _replacements(arguments: dict[str, Any], path: str) -> Iterator[Edit]:
    several = arguments.get("edits")
    for edit in several if isinstance(several, list) else [arguments]:
        for old_key, new_key in _EDIT_KEYS if isinstance(edit, dict) else ():
            if isinstance(old := edit.get(old_key), str) and isinstance(new := edit.get(new_key), str):
                yield Edit(path, old, new, bool(edit.get("replace_all") or edit.get("replaceAll")))


def _patch(patch: str, cwd: str) -> Iterator[Access]:
    if literal := _SCRIPT_STRING.search(patch):
        with suppress(ValueError):
            patch = json.loads(literal[0])
    parts = _PATCH_SECTION.split(patch.partition("\n*** End Patch")[0] + "\n")
    for action, name, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        path = full_path(name.strip(), cwd)
        if action != "Update":
            yield Write(path, tuple(_side(body, "+")))
            continue
        for hunk in re.split(r"^@@.*\n", body, flags=re.MULTILINE):
            if hunk.strip():
                yield Edit(path, "\n".join(_side(hunk, "-")), "\n".join(_side(hunk, "+")))


def _side(hunk: str, sign: str) -> list[str]:
    """The lines of a hunk before ("-") or after ("+") the change."""
    return [line[1:] for line in hunk.removesuffix("\n").split("\n") if line[:1] in (sign, " ", "")]
