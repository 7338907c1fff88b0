"""Text from a session stays text on a page: it can make no link, image, heading or HTML."""

import re

from compact.wiki.redaction import redact

CODE_SPAN = re.compile(r"(?<![`\\])(`{1,3})(?!`)([^\n]{1,2000}?)(?<!`)\1(?!`)")

_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-9;?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff\U000e0000-\U000e007f]"
)
# `$`, `%%`, `==` and `#tag` mean something to GitHub or Obsidian.
_ACTIVE = re.compile(r"[\\`*\[\]<$~#]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|%(?=%)|=(?==)")
_BLOCK_START = re.compile(r"^(\d*)((?<=\d)[.)](?!\S)|(?<!\d)[-+>=|])")


def printable(text: str) -> str:
    if text.isprintable() or text.replace("\n", "").replace("\t", "").isprintable():
        return text
    return _INVISIBLE.sub("", _TERMINAL_CODE.sub("", text))


def safe(text: str, secrets: set[str] | None = None) -> str:
    """Fit to be stored: no secrets and no control characters. The secrets are added to `secrets`."""
    return redact(printable(text), secrets)


def one_line(text: str) -> str:
    return " ".join(text.split())


def clip(text: str, max_chars: int) -> str:
    return shortened(safe(text[: max_chars + 25_000]), max_chars)


def shortened(text: str, max_chars: int) -> str:
    """One line of text that is already safe, cut at a word's end and never with a code span left open."""
    text = one_line(text)
    if len(text) <= max_chars:
        return text
    head = text[: max_chars - 1]
    if " " in head[max_chars // 2 :]:
        head = head.rpartition(" ")[0]
    return head.rstrip(" ,;:(—-`") + "…" + "`" * (head.rstrip(" ,;:(—-`").count("`") % 2)


def code(text: str) -> str:
    text = one_line(text)
    return f"`` {text.replace('``', '` `')} ``" if "`" in text else f"`{text}`"


def inline(text: str) -> str:
    """Markdown for one line. Code spans stay code spans, and everything else is escaped."""
    text, parts, position = one_line(text), [], 0
    for span in CODE_SPAN.finditer(text):
        parts += [_ACTIVE.sub(r"\\\g<0>", text[position : span.start()]), span[0]]
        position = span.end()
    return _BLOCK_START.sub(r"\1\\\2", "".join(parts) + _ACTIVE.sub(r"\\\g<0>", text[position:]))


def paragraphs(text: str) -> list[str]:
    return [inline(paragraph) for paragraph in re.split(r"\n\s*\n", text) if paragraph.strip()]


def link(title: str, target: str) -> str:
    escaped = re.sub(r"[\s%()<>#?\\\[\]]", lambda found: "".join(f"%{b:02X}" for b in found[0].encode()), target)
    return f"[{inline(title)}]({escaped})"
