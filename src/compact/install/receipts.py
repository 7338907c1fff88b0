"""Makes an installer's changes, and takes exactly those back. A receipt in our state says what they were."""

import os
import shutil
from collections.abc import Callable, MutableMapping, MutableSequence, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from compact.errors import CompactError
from compact.files import private_dir, replace_file
from compact.history.refs import digest
from compact.install import program, settings_files
from compact.install.changes import Change, ListItem, OwnFile, Setting
from compact.install.installer import Installer
from compact.install.settings_files import Document, read_text, under
from compact.locations import state_dir

Edit = Setting | ListItem
Texts = dict[str, str | None]
"""The whole text of each file by its path; None for one that does not exist."""


class Receipt(msgspec.Struct):
    version: int = 1
    changes: list[Change] = []
    before: Texts = {}
    """Each settings file without our edits."""
    folders: list[str] = []
    """Those that we made."""


def install(installer: Installer, changes: Sequence[Change], *, dry_run: bool = False) -> list[Change]:
    """Replaces an earlier installation. Returns the changes that were not in place yet."""
    known = {change.path for change in installed_changes(installer)}
    for change in changes:
        if isinstance(change, OwnFile) and change.path not in known and _is_there(change):
            raise CompactError(f"{change.path} is something of yours, and ours goes there. Rename it or its folder.")
    new = [change for change in changes if not is_in_place(change)]
    if not dry_run:
        with _lock():
            _install(installer, changes)
    return new


def check(changes: Sequence[Change]) -> None:
    """Raises what making these edits would, if a file cannot take them."""
    for path, edits in _edits_by_file(changes).items():
        _edited(Path(path), read_text(Path(path)), edits)


def uninstall(installer: Installer, *, dry_run: bool = False) -> list[Change]:
    """Returns the changes that were taken back."""
    with _lock():
        receipt = _receipt(installer)
        found = [change for change in receipt.changes if _is_there(change)]
        texts = _without(receipt)
        if not dry_run:
            _write(texts)
            _remove_empty(receipt.folders)
            _receipt_file(installer).unlink(missing_ok=True)
    return found


def installed_changes(installer: Installer) -> list[Change]:
    """What the last installation did, whether or not it is still in place."""
    return _receipt(installer).changes


def installed_at(installer: Installer) -> float:
    return _receipt_file(installer).stat().st_mtime if _receipt_file(installer).exists() else 0


def is_in_place(change: Change) -> bool:
    path = Path(change.path)
    if isinstance(change, OwnFile):
        return read_text(path) == change.text
    return _holds(settings_files.read(path), change)


def _is_there(change: Change) -> bool:
    return os.path.lexists(change.path) if isinstance(change, OwnFile) else is_in_place(change)


def _is_plainly_ours(change: Change) -> bool:
    """A name proves nothing: a user's own plugin may be called compact too."""
    text = read_text(Path(change.path)) if isinstance(change, OwnFile) else None
    return text is not None and (is_in_place(change) or program.is_started_by(text))


def _install(installer: Installer, changes: Sequence[Change]) -> None:
    earlier = _receipt(installer)
    texts = _without(earlier)
    receipt = Receipt(changes=list(changes), folders=sorted({*earlier.folders, *_missing_folders(changes)}))
    for path, edits in _edits_by_file(changes).items():
        receipt.before[path] = texts[path] if path in texts else read_text(Path(path))
        if edits == _edits_by_file(earlier.changes).get(path) and all(map(is_in_place, edits)):
            del texts[path]
        else:
            texts[path] = _edited(Path(path), receipt.before[path], edits)
    texts |= {change.path: change.text for change in changes if isinstance(change, OwnFile)}
    # First, so that an installation that stops halfway can be taken back.
    replace_file(_receipt_file(installer), msgspec.json.encode(receipt))
    _write(texts)


def _without(receipt: Receipt) -> Texts:
    """The files as they would be had we never been installed, but with what the user has changed since."""
    texts: Texts = {change.path: None for change in receipt.changes if isinstance(change, OwnFile)}
    for name, edits in _edits_by_file(receipt.changes).items():
        path, before = Path(name), receipt.before.get(name)
        now = read_text(path)
        if name in receipt.before and now == _edited(path, before, edits):
            texts[name] = before
            continue
        document = settings_files.parse(path, now)
        held = [edit for edit in edits if _holds(document, edit)]
        for edit in held:
            _take_out(document, edit, settings_files.parse(path, before))
        texts[name] = settings_files.render(path, document, now) if held else now
    return texts


def _edited(path: Path, text: str | None, edits: Sequence[Edit]) -> str:
    # Among dotted keys, a TOML table with a header would take in the keys that follow it.
    for as_value in (msgspec.to_builtins, settings_files.inline_toml):
        document = settings_files.parse(path, text)
        _apply(path, document, edits, as_value)
        edited = settings_files.render(path, document, text)
        if path.suffix != ".toml" or settings_files.keeps_meaning(edited, document):
            return edited
    raise CompactError(f"{path} cannot be added to safely. Write its dotted keys as [tables] and try again.")


def _apply(path: Path, document: Document, edits: Sequence[Edit], as_value: Callable[[Any], Any]) -> None:
    for edit in edits:
        place: Any = document
        for key in edit.keys[:-1]:
            place = _child(path, place, key, {})
        if isinstance(edit, Setting):
            place[edit.keys[-1]] = as_value(edit.value)
        elif edit.value not in (items := _child(path, place, edit.keys[-1], [])):
            items.append(as_value(edit.value))


def _child(path: Path, table: Document, key: str, empty: Any) -> Any:
    if table.get(key) is None:
        table[key] = empty
    kind, word = (MutableSequence, "list") if empty == [] else (MutableMapping, "table")
    if not isinstance(table[key], kind):
        raise CompactError(f"In {path}, {key} should be a {word}. Mend it and try again.")
    return table[key]


def _holds(document: Document, edit: Edit) -> bool:
    found = under(document, *edit.keys)
    if isinstance(edit, Setting) and isinstance(edit.value, dict) and isinstance(found, MutableMapping):
        # The client adds to our table, such as each tool that the user has approved.
        return all(found.get(key) == value for key, value in edit.value.items())
    if isinstance(edit, Setting):
        return bool(found == edit.value)
    return isinstance(found, MutableSequence) and edit.value in found


def _take_out(document: Document, edit: Edit, before: Document) -> None:
    keys = edit.keys
    if _holds(before, edit):
        return
    if isinstance(edit, ListItem):
        under(document, *keys).remove(edit.value)
    elif (earlier := under(before, *keys)) is not None:
        under(document, *keys[:-1])[keys[-1]] = earlier
    else:
        del under(document, *keys[:-1])[keys[-1]]
    for end in range(len(keys), 0, -1):
        if under(document, *keys[:end]) in ({}, []) and under(before, *keys[:end]) is None:
            del under(document, *keys[: end - 1])[keys[end - 1]]


def _edits_by_file(changes: Sequence[Change]) -> dict[str, list[Edit]]:
    edits = [change for change in changes if not isinstance(change, OwnFile)]
    return {edit.path: [other for other in edits if other.path == edit.path] for edit in edits}


def _missing_folders(changes: Sequence[Change]) -> set[str]:
    return {str(folder) for change in changes for folder in Path(change.path).parents if not folder.exists()}


def _write(texts: Texts) -> None:
    for name, text in texts.items():
        # A settings file is often a link into the user's dotfiles.
        path = Path(os.path.realpath(name))
        try:
            if text is None:
                path.unlink(missing_ok=True)
            elif text != read_text(path):
                mode = path.stat().st_mode if path.exists() else None
                replace_file(path, text.encode(errors="backslashreplace"))
                if mode is not None:
                    path.chmod(mode)
        except OSError as error:
            raise CompactError(f"Cannot write {name}: {error.strerror}.") from error


def _remove_empty(folders: Sequence[str]) -> None:
    for folder in sorted(map(Path, folders), reverse=True):
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        with suppress(OSError):
            folder.rmdir()


def _receipt_file(installer: Installer) -> Path:
    return state_dir() / "installs" / f"{installer.program}-{digest(os.path.realpath(installer.config_dir()))}.json"


def _receipt(installer: Installer) -> Receipt:
    """If it has been lost, what we find of the changes that we would make today stands in for it."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(_receipt_file(installer).read_bytes(), type=Receipt)
    known: list[Change] = []
    # Where it could not be installed, it was not.
    with suppress(CompactError):
        known += installer.changes()
        known += filter(None, [installer.status_line()])
    changes = [change for change in known if _is_there(change)]
    if not any(map(_is_plainly_ours, changes)):
        changes = [change for change in changes if not isinstance(change, OwnFile)]
    own = (Path(change.path).parents for change in changes if isinstance(change, OwnFile))
    folders = {str(folder) for parents in own for folder in parents if installer.config_dir() in folder.parents}
    return Receipt(changes=changes, folders=sorted(folders))


def _lock() -> FileLock:
    return FileLock(private_dir(state_dir() / "installs") / "lock", mode=0o600)
