"""The things that an installation does to an assistant. Each can be made twice, and taken back."""

from typing import Any

from msgspec import Struct


class OwnFile(Struct, frozen=True, tag=True):
    """A whole file of ours."""

    path: str
    text: str


class Setting(Struct, frozen=True, tag=True):
    """One key in a JSON, TOML or YAML file of the user's. An earlier value comes back when it is taken out."""

    path: str
    keys: tuple[str, ...]
    value: Any


class ListItem(Struct, frozen=True, tag=True):
    """One item at the end of a list in such a file, beside the user's own."""

    path: str
    keys: tuple[str, ...]
    value: Any


Change = OwnFile | Setting | ListItem
