"""The paths and symbols in a step, where each was seen, and how much that says about its being used again."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from compact.history.steps import Step, ToolCall
from compact.history.tools import arguments_text, command_of, kind_of
from compact.wording import harmless

# Roughly the odds that a name comes up in a later call, by how the agent met it.
_USED, _WRITTEN, _SAID, _READ, _REPORTED, _PRINTED = 1.0, 0.6, 0.3, 0.2, 0.2, 0.12
_SHORT_LIST = 40

_MAX_SCANNED_CHARS = 60_000
_WORD = re.compile(r"[\w./~-]{7,}…?", re.ASCII)
_NAME = re.compile(r"(?:[~.]{0,2}/\.?|(?<!\.)\.(?=[a-z][\w-]*[./]))?\w[\w./-]*")
_NAME_CHARS = range(7, 161)
_COMPOUND = re.compile(r"[_./]|[a-z][A-Z]")
_OPAQUE = re.compile(r"[0-9a-f]{20}|[0-9a-f]{7}\.\.[0-9a-f]|(?:[A-Za-z]{1,8}\d{1,3}){6}|^toolu_|^(?!.*[A-Za-z]{2})")
_MARKUP = ("\\n", "\\t", " a/", " b/")
"""Escaped whitespace and the prefixes of a diff would pass for parts of names."""
_NO_NAME = re.compile(r"</[\w-]+>|://[^\s\"'<>)\]]+|%[0-9A-F]{2}[\w./%-]*|…[\w./-]*")
"""A closing tag, the pieces of a URL, and the rest of a word whose start was cut off."""
_URL_OR_PATTERN = re.compile(
    r"https?://[\w./~:#?=&%-]{4,150}+(?![\w./])|(?<![\w./-])[\w./-]{6,99}(?:[_-](?=[*${])|/\.\.\.)"
)
_CUT_OFF = ("…", "...", "-", "_")
_PROGRAM = re.compile(r"(?:^|&&|[;\n])\s*(?!cd |echo |export |\w+=)(?:\S*/)?([\w.-]+(?: [a-z]{2,12}(?= |$))?)")


class NameSource(Struct, frozen=True):
    """A file's path, or else a few words that follow "In"."""

    label: str
    is_file: bool = False


class Mention(Struct, frozen=True):
    source: NameSource
    names: tuple[str, ...]
    weight: float
    """Of each name."""
    is_intent: bool
    """The text tells what the work is about, rather than what a file or a program happened to hold."""


@lru_cache(maxsize=4096)
def names_in(text: str) -> tuple[str, ...]:
    """Compound words: a model can guess a plain one, but not `parse_args`, `RefScope` or `src/app.py`."""
    if len(text) > _MAX_SCANNED_CHARS:
        text = text[:_MAX_SCANNED_CHARS] + "…"
    if "\x1b" in text:
        text = harmless(text)
    for markup in _MARKUP:
        text = text.replace(markup, " ")
    return tuple(dict.fromkeys(filter(None, map(_name, _WORD.findall(_NO_NAME.sub(_blanked, text))))))


def _blanked(found: re.Match[str]) -> str:
    return "… " if found[0].startswith("…") else " "


@lru_cache(maxsize=50_000)
def _name(word: str) -> str:
    if word.endswith(_CUT_OFF) and not word.endswith("__"):
        return ""
    found = _NAME.search(word) if _COMPOUND.search(word) and len(word) in _NAME_CHARS else None
    name = found[0].rstrip(".") if found else ""
    return name if len(name) in _NAME_CHARS and _COMPOUND.search(name) and not _OPAQUE.search(name) else ""


def spoken_mentions(step: Step) -> Iterator[Mention]:
    for text in filter(None, (step.thinking, step.text)):
        yield _mention(NameSource("the assistant's notes"), text, _SAID, is_intent=True)
    for message in step.after:
        yield _mention(NameSource("notices and requests"), message.text, _REPORTED, is_intent=True)


def call_mentions(call: ToolCall, path: str) -> Iterator[Mention]:
    """`path` is the file that the call read or changed, if it did."""
    kind, output, file = kind_of(call), call.result.text if call.result else "", NameSource(path, is_file=True)
    if path and kind in ("edit", "write"):
        yield _mention(file, arguments_text(call), _WRITTEN, is_intent=True)
        return
    if kind in ("poll", "stop"):
        yield _mention(NameSource("the output of background jobs"), output, _PRINTED)
        return
    used = NameSource("commands" if kind == "shell" else f"{call.name} calls")
    yield _mention(used, arguments_text(call), _USED, is_intent=True)
    # What the agent typed is not cut off, and a whole URL that it used may be needed again.
    typed = _URL_OR_PATTERN.findall(arguments_text(call)[:_MAX_SCANNED_CHARS])
    yield Mention(used, tuple(dict.fromkeys(word.rstrip(".,") for word in typed)), _USED / 2, is_intent=False)
    if path:
        yield _mention(file, output, _READ)
    elif kind == "agent":
        yield _mention(NameSource("subagents' reports"), output, _REPORTED, is_intent=True)
    else:
        program = _PROGRAM.search(command_of(call)[:500])
        yield _mention(NameSource(f"the output of {program[1] if program else call.name}"), output, _PRINTED)


def _mention(source: NameSource, text: str, weight: float, *, is_intent: bool = False) -> Mention:
    """Each name in a long listing is less likely to matter than each in a short one."""
    names = names_in(text)
    return Mention(source, names, weight * (_SHORT_LIST / (_SHORT_LIST + len(names))) ** 0.7, is_intent)
