"""The changes that `tune` can make. Each has a receipt, as an installation has, by which it is taken back."""

import json
import re
from contextlib import suppress
from pathlib import Path

from compact.assistants import CLIENTS
from compact.errors import CompactError
from compact.history.cuts import Route
from compact.install import receipts
from compact.install.changes import Change, Setting
from compact.install.installer import Installer, installer_named
from compact.locations import config_file

KEEP_WARM, KEEP_WARM_CALLS = "keep-warm", 4

_LIFETIME = re.compile(rf"({'|'.join(CLIENTS)})-(subagents-)?(5m|1h)")


class _Receipt(Installer):
    """One for each setting, so that another value of it replaces the earlier."""

    def __init__(self, setting: Setting) -> None:
        self.program, self._folder = f"tune-{'.'.join(setting.keys)}", Path(setting.path).parent

    def config_dir(self) -> Path:
        return self._folder

    def changes(self) -> list[Change]:
        return []

    def route(self, version: str) -> Route:
        return "live"


def lifetime_id(assistant: str, lifetime: str, of_subagents: bool) -> str:
    return f"{assistant}-{'subagents-' * of_subagents}{lifetime}"


def changes_for(id: str) -> list[Setting]:
    """Ids are joined by "+". Empty if one of them names no change."""
    changes = [_change(part) for part in id.strip().lower().split("+")]
    return [change for change in changes if isinstance(change, Setting)] if all(changes) else []


def described(id: str) -> str:
    return "; ".join(f"{'.'.join(each.keys)} = {json.dumps(each.value)} in {each.path}" for each in changes_for(id))


def apply(id: str) -> list[Setting]:
    """All of its settings, or none."""
    receipts.check(settings := _known(id))
    for setting in settings:
        receipts.install(_Receipt(setting), [setting])
    return settings


def overrides_of(id: str) -> list[str]:
    """The variables that keep this change from taking effect."""
    lifetimes = filter(None, map(_LIFETIME.fullmatch, id.strip().lower().split("+")))
    names = (installer_named(found[1]).override_of(each) for found in lifetimes for each in changes_for(found[0]))
    return list(filter(None, names))


def take_back(id: str) -> list[Change]:
    """What the user has changed since stays."""
    made = (setting for setting in _known(id) if setting in receipts.installed_changes(_Receipt(setting)))
    return [change for setting in made for change in receipts.uninstall(_Receipt(setting))]


def is_made(id: str) -> bool:
    with suppress(CompactError):
        return all(map(receipts.is_in_place, _known(id)))
    return False


def _known(id: str) -> list[Setting]:
    if not (settings := changes_for(id)):
        raise CompactError(f"There is no change {id!r}. `compact tune` lists them, such as claude-5m or {KEEP_WARM}.")
    if len({setting.keys for setting in settings}) < len(settings):
        raise CompactError(f"{id!r} names one setting twice. Choose one value.")
    return settings


def _change(id: str) -> Change | None:
    if found := _LIFETIME.fullmatch(id):
        return installer_named(found[1]).cache_lifetime(found[3], of_subagents=bool(found[2]))
    return Setting(str(config_file()), ("keep_warm", "calls"), KEEP_WARM_CALLS) if id == KEEP_WARM else None
