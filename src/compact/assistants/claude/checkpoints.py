"""The records behind "Restore code" in /rewind. They go by a prompt's uuid, so a copy needs its own."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from compact.assistants.claude.tree import Tree, prompt_key
from compact.assistants.jsonl import Records

_Json = dict[str, Any]


class _Checkpoint(msgspec.Struct, rename="camel", gc=False):
    type: str = ""
    snapshot: Any = None
    snapshot_message_id: Any = None

    @property
    def prompt_uuid(self) -> str:
        named = self.snapshot.get("messageId") if isinstance(self.snapshot, dict) else self.snapshot_message_id
        return named if self.type.startswith("file-history-") and isinstance(named, str) else ""


_CHECKPOINT = msgspec.json.Decoder(_Checkpoint)


def checkpoints_for(tree: Tree, renamed: Mapping[str, str]) -> Iterator[_Json]:
    """`renamed` gives the uuid of each copy. What it is a copy of may be a copy too, with no checkpoint of its own."""
    copies = {key: new for old, new in renamed.items() if (node := tree.by_uuid.get(old)) and (key := prompt_key(node))}
    sources: dict[str, str] = {}
    lines = Records(tree.path, _CHECKPOINT)
    for checkpoint in lines if copies else ():
        source = checkpoint.prompt_uuid
        key = prompt_key(tree.by_uuid[source]) if source in tree.by_uuid else None
        if key in copies and sources.setdefault(copies[key], source) == source:
            yield _renamed(msgspec.json.decode(lines.line), {**renamed, source: copies[key]})


def _renamed(record: _Json, renamed: Mapping[str, str]) -> _Json:
    for key in record.keys() & {"messageId", "snapshotMessageId"}:
        record[key] = renamed.get(str(record[key]), record[key])
    if isinstance(record.get("snapshot"), dict):
        _renamed(record["snapshot"], renamed)
    return record
