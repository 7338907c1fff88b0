"""Text and files that come through every cut. Each is paid for on every call after one, so they have a limit."""

from pathlib import Path

from compact.cutting.controls import Controls, Scope, StoredPin, changing_controls
from compact.errors import CompactError
from compact.history.situation import Pin
from compact.history.tokens import CHARS_PER_TOKEN, text_tokens

USER_LIMIT_TOKENS = 20_000
AGENT_LIMIT_TOKENS = 2_000
_MOST_CHARS = round(USER_LIMIT_TOKENS * CHARS_PER_TOKEN)


def pins_for(controls: Controls, scopes: list[Scope]) -> list[StoredPin]:
    """Oldest first, and each once."""
    return list({_content(pin): pin for pin in controls.pins if pin.scope in scopes}.values())


def current(pin: StoredPin) -> Pin:
    """A file as it is now. One that has outgrown the limit, or cannot be read, says so."""
    if not pin.path:
        return Pin(pin.text, by_agent=pin.by_agent)
    try:
        text = _read(Path(pin.path))
    except CompactError as error:
        text = f"[{error}]"
    if len(text) > _MOST_CHARS:
        text = f"{text[:_MOST_CHARS]}\n[The file has outgrown the limit for pins. Read it for the rest.]"
    return Pin(text, pin.path)


def tokens_of(pin: StoredPin) -> int:
    return text_tokens(current(pin).text)


def add_pin(pin: StoredPin, scopes: list[Scope]) -> None:
    """The limit counts the pins of `scopes`: all that a session would carry together with this one."""
    if pin.by_agent and pin.path:
        raise CompactError("An agent may pin only text. The user can pin a file with the command compact:pin.")
    if not (_read(Path(pin.path)) if pin.path else pin.text).strip():
        raise CompactError("There is nothing to pin: it is empty.")
    limit = AGENT_LIMIT_TOKENS if pin.by_agent else USER_LIMIT_TOKENS
    with changing_controls() as controls:
        if pin in controls.pins:
            return
        used = sum(tokens_of(other) for other in pins_for(controls, scopes) if other.by_agent == pin.by_agent)
        if used + tokens_of(pin) > limit:
            raise CompactError(f"That is over the limit of {limit:,} tokens for pins, of which {used:,} are in use.")
        controls.pins.append(pin)


def remove_pins(chosen: list[StoredPin], scopes: list[Scope]) -> None:
    """One that is listed once may be pinned for both the session and the project."""
    contents = set(map(_content, chosen))
    with changing_controls() as controls:
        controls.pins = [pin for pin in controls.pins if not (pin.scope in scopes and _content(pin) in contents)]


def pins_named(pins: list[StoredPin], name: str) -> list[StoredPin]:
    """By its number in the list, or by some of its text or path."""
    name = name.strip()
    if name.isdecimal() and len(name) < 6 and 1 <= int(name) <= len(pins):
        return [pins[int(name) - 1]]
    found = [pin for pin in pins if name in (pin.text, pin.path)]
    found = found or [pin for pin in pins if name and name.casefold() in (pin.text or pin.path).casefold()]
    if len(found) != 1:
        raise CompactError(f"{len(found) or 'No'} pins match {name!r}. `compact pin` lists them with their numbers.")
    return found


def _content(pin: StoredPin) -> tuple[str, str, bool]:
    return pin.text, pin.path, pin.by_agent


def _read(path: Path) -> str:
    """No more than shows that it is too large."""
    try:
        if not path.is_file():
            raise CompactError(f"There is no file {path}.")
        with path.open(encoding="utf-8-sig") as file:
            return file.read(_MOST_CHARS + 1)
    except UnicodeDecodeError as error:
        raise CompactError(f"{path} is not UTF-8 text.") from error
    except OSError as error:
        raise CompactError(f"Cannot read {path}: {error.strerror}.") from error
