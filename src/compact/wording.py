"""How numbers, times and outside text are shown, on the command line and on the screen alike."""

import re
import time

WHY_NEGATIVE = "below zero: a cut's cache rewrite and our tools are paid for first, and repaid over later calls"
STATE_WORDS = {
    "started": "summarising",
    "ready": "ready",
    "applied": "waiting",
    "consumed": "sent",
    "abandoned": "not used",
    "failed": "failed",
    "undone": "undone",
}
"""For each state of a cut. JSON keeps the state's own name."""

_LINK = re.compile(r"(?<!\w)!?\[([^\[\]]{1,200})\]\((?=[^\s)]*[:/.])[^\s)]*(?:\)|$)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")


def harmless(text: str) -> str:
    """Without anything that a terminal would obey. Newlines and tabs stay."""
    return _CONTROLS.sub("\ufffd", _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(harmless(text).split())


def without_links(title: str) -> str:
    """Markdown links become their text. Apps write a mentioned file or skill as one."""
    return _LINK.sub(r"\1", title)


def tokens(count: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "K")):
        if abs(count) >= size * 0.9995:
            return f"{count / size:.{0 if abs(count) >= 99.95 * size else 1}f}{letter}"
    return f"{count:.0f}"


def dollars(usd: float | None, *, is_partial: bool = False) -> str:
    """A figure that leaves out calls of unknown price gets a "+"."""
    if usd is None:
        return "unknown"
    digits = 3 if 0.0005 <= abs(usd) < 0.1 else 2
    return f"{'-' * (round(usd, digits) < 0)}${abs(usd):,.{digits}f}{'+' * is_partial}"


def saving(usd: float | None, saved_tokens: int) -> str:
    """In tokens where there is no price."""
    return f"{tokens(saved_tokens)} tokens" if usd is None and saved_tokens else dollars(usd)


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3_600, "h"), (60, "min")):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def time_left(seconds: float) -> str:
    """Closer than `duration`, for a time that someone plans by."""
    hours = seconds / 3_600
    return duration(seconds) if hours < 1 else f"{hours:.1f} h" if hours < 48 else f"{hours / 24:.1f} d"


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at)) if at > 0 else "unknown"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def short_id(session_id: str) -> str:
    """Enough to type. Ids that begin with a time or a word need more than random ones."""
    return session_id[:8] if re.fullmatch(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f-]+", session_id) else session_id[:18]
