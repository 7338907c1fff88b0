"""What the plain forms of a shell script do: the files that they change, and whether they leave a job running."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

_HERE_DOCUMENT = re.compile(r"""(?:"\$\(cat )?<<-? ?['"]?(\w+)['"]?([^\n]*)\n(.*?)\n\s*\1\b(?:\s*\)")?""", re.DOTALL)
_MAY_CHANGE = re.compile(r"\b(?:sed|perl) -\w*i|\b(?:rm|mv|tee) |(?<![\d&=-])>")
_SEPARATOR = re.compile(r"[;&|()\n]+")
_IN_PLACE = re.compile(r"-[a-zE0]{0,3}i")
_PATH = re.compile(r"(?!/(?:dev|tmp|private|var)/)[\w./~@+][\w./@+ -]*")
_MAY_DETACH = re.compile(r"(?<![&>])&(?![&>])|tmux new")


def without_here_documents(script: str) -> str:
    """Of each, such as a commit's message, only the first line stays, in quotes."""
    return _HERE_DOCUMENT.sub(lambda found: repr(found[3].partition("\n")[0]) + found[2], script).replace("\\\n", " ")


@lru_cache(maxsize=4096)
def changed_by(script: str) -> tuple[str, ...]:
    """Written, edited in place, moved or removed. Temporary files, and those named by a variable, are left out."""
    paths, folder = list[str](), ""
    for words, _ in _commands(script) if _MAY_CHANGE.search(script) else ():
        if words[0] == "cd" and len(words) == 2:
            folder = posixpath.join(folder, words[1])
        paths += (posixpath.join(folder, path) for path in _targets(words) if path)
    return tuple(filter(_PATH.fullmatch, paths))


@lru_cache(maxsize=4096)
def leaves_a_job(script: str) -> bool:
    """As agents start a server where their client has no background tool."""
    is_running = False
    for words, separator in _commands(script) if _MAY_DETACH.search(script) else ():
        is_detached = separator.strip("\n()") == "&" or (words[0] == "tmux" and "-d" in words)
        is_running = is_detached or (is_running and words[0] not in ("wait", "kill", "pkill"))
    return is_running


def _targets(words: list[str]) -> list[str]:
    redirected = [path for sign, path in pairwise(words) if sign in (">", ">>")]
    end = next((index for index, word in enumerate(words) if word.lstrip("2&")[:1] in ("<", ">")), len(words))
    program, *rest = words[words[0] == "git" : end] or [""]
    operands = [word for word in rest if word and not word.startswith("-") and not word.isdecimal()]
    if program in ("sed", "perl") and any(map(_IN_PLACE.match, rest)):
        return operands[1:]
    # What any other program prints to a file is a log.
    return operands if program in ("rm", "mv", "tee") else redirected if program in ("cat", "echo", "printf") else []


def _commands(script: str) -> Iterator[tuple[list[str], str]]:
    """The words of each simple command, and what ends it. It stops at a quote that is never closed."""
    lexer = shlex.shlex(without_here_documents(script) + "\n", posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters, words = " \t\r", True, "", list[str]()
    with suppress(ValueError):
        for word in lexer:
            if not _SEPARATOR.fullmatch(word):
                words.append(word)
            elif words:
                yield words, word
                words = []
