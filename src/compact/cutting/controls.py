"""What the user has told us about cutting, and what a provider has: pauses, pins and refusals.

They are one small file beside the ledger, where the status line reads them and a damaged ledger cannot lose them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from compact.errors import CompactError
from compact.files import private_dir, replace_file
from compact.locations import controls_file, main_checkout
from compact.wording import short_id

FORMAT_VERSION = 1


class Scope(Struct, frozen=True, omit_defaults=True):
    """One session, or every session of one project."""

    session: str = ""
    project: str = ""

    def __str__(self) -> str:
        return f"session {short_id(self.session)}" if self.session else f"the project {self.project}"


class StoredPin(Struct, frozen=True, omit_defaults=True):
    scope: Scope
    text: str = ""
    path: str = ""
    """Of a file, which is read at each cut."""
    by_agent: bool = False


class Refusal(Struct, frozen=True):
    """The provider refused the first request that carried a cut."""

    route: str
    model: str
    words: str


class Controls(Struct):
    version: int = FORMAT_VERSION
    paused: list[Scope] = []
    pins: list[StoredPin] = []
    refusals: list[Refusal] = []

    def pause_of(self, scopes: list[Scope]) -> Scope | None:
        return next((scope for scope in scopes if scope in self.paused), None)

    def refusal_of(self, route: str, model: str) -> Refusal | None:
        return next((each for each in self.refusals if (each.route, each.model) == (route, model)), None)


def project_scope(cwd: str | Path) -> Scope:
    """A worktree is part of its checkout's project. Assistants make them unasked, as for a subagent."""
    return Scope(project=str(main_checkout(cwd)))


def scopes_of(cwd: str, *session_ids: str) -> list[Scope]:
    """Those that apply to a session in this folder. A subagent passes its parent's id too."""
    return [Scope(session=name) for name in session_ids if name] + ([project_scope(cwd)] if cwd else [])


def load_controls() -> Controls:
    """Raises if the file cannot be read, since a cut must not go past a pause or lose a pin."""
    path = controls_file()
    try:
        controls = msgspec.json.decode(path.read_text("utf-8-sig"), type=Controls)
    except (FileNotFoundError, NotADirectoryError):
        return Controls()
    except (ValueError, RecursionError) as error:
        raise CompactError(
            f"{path} is damaged ({error}). Mend it, or delete it to drop all pins and pauses."
        ) from error
    if controls.version > FORMAT_VERSION:
        raise CompactError(f"{path} was written by a newer compact. Upgrade it.")
    return controls


@contextmanager
def changing_controls() -> Iterator[Controls]:
    from filelock import FileLock

    with FileLock(private_dir(controls_file().parent / "locks") / "controls", mode=0o600):
        controls = load_controls()
        yield controls
        replace_file(controls_file(), msgspec.json.format(msgspec.json.encode(controls)))


def pause(scope: Scope) -> None:
    with changing_controls() as controls:
        controls.paused = list(dict.fromkeys([*controls.paused, scope]))


def unpause(scope: Scope) -> tuple[bool, list[Refusal]]:
    """Whether it was paused, and the refusals that are forgotten, so that those models are tried again."""
    with changing_controls() as controls:
        was_paused, refusals = scope in controls.paused, controls.refusals
        controls.paused, controls.refusals = [each for each in controls.paused if each != scope], []
    return was_paused, refusals


def note_refusal(route: str, model: str, words: str) -> str:
    """That model is not cut on that route again. Returns what to tell the user, the first time only."""
    with changing_controls() as controls:
        if controls.refusal_of(route, model):
            return ""
        controls.refusals.append(Refusal(route, model, words))
    return (
        f"The provider refused a cut for {model}, so the cut was taken back and that model is no longer cut on the "
        f"{route} route. To try again: compact unpause. It said: {words}"
    )
