"""What every adapter owes its callers, checked on one conversation that each real client writes itself.

An assistant joins by having a line in `CLIENTS`, in tests/rigs/recordings.py.
"""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.assistants.base import Cursor, Scan
from compact.errors import CannotCut, CompactError
from compact.history.refs import resolve
from compact.history.tools import command_of
from tests.rigs.adapters import cut_now, planned_cut, scans, scans_while_growing, session_of, totals
from tests.rigs.recordings import CLIENTS, FIRST_REQUEST, RULE, TURNS, recorded

IN_LINES = ["claude", "codex", "gemini", "pi"]
CUT_BY_APPENDING = [name for name in CLIENTS if adapter_named(name).cuts_at_boundaries]
CUT_LIVE = [name for name in CLIENTS if name not in CUT_BY_APPENDING]


@dataclass
class Subject:
    adapter: object
    session: object
    bill: tuple
    began_at: float

    @property
    def path(self):
        return Path(self.session.path)

    def scan(self, cursor=None):
        return self.adapter.scan(self.path, cursor or Cursor())

    def read(self, **options):
        return self.adapter.read(self.session, **options)


@pytest.fixture(params=CLIENTS)
def subject(request, tmp_path_factory):
    adapter = adapter_named(request.param)
    session_id, bill, began_at = recorded(adapter.name, tmp_path_factory)
    return Subject(adapter, session_of(adapter, session_id), bill, began_at)


def only(names):
    return pytest.mark.parametrize("subject", names, indirect=True)


def test_the_session_is_found_and_described(subject):
    session = subject.session
    assert (session.assistant, session.parent_id) == (subject.adapter.name, "")
    assert session.title
    assert subject.began_at - 1 <= session.active_at <= time.time()
    assert any(subject.path.is_relative_to(root) for root in subject.adapter.roots())
    assert not subject.adapter.is_open(session)


def test_no_other_adapter_takes_the_file_for_its_own(subject):
    head = subject.path.read_bytes()[: 256 * 1024]
    assert [name for name in CLIENTS if adapter_named(name).recognises(head)] == [subject.adapter.name]


def test_totals_are_the_providers(subject):
    assert totals(*scans(subject.adapter)) == subject.bill


def test_a_scan_crosses_processes_and_a_second_one_adds_nothing(subject):
    first = msgspec.msgpack.decode(msgspec.msgpack.encode(subject.scan()), type=Scan)
    assert totals(first, subject.scan(first.cursor), subject.scan()) == subject.bill
    assert first.skipped_lines == 0


def test_the_history_is_the_conversation(subject):
    history = subject.read()
    calls = [call for step in history.steps for call in step.calls]
    assert history.first_request.text.strip() == FIRST_REQUEST
    assert [step.text.strip() for step in history.steps] == ["", "", "Counted.", "", "Understood."]
    assert [[m.text.strip() for m in s.after if m.origin == "user"] for s in history.steps] == [[], [], [RULE], [], []]
    assert [command_of(call) for call in calls] == [command for _, commands, _ in TURNS for command in commands]
    assert ["1999" in calls[0].result.text, "missing.txt" in calls[1].result.text] == [True, True]
    assert not calls[0].result.is_error
    assert len(history.positions) == len(history.steps)
    assert history.compactions == ()
    assert history.steps == subject.read().steps == subject.read(every_branch=True).steps


def test_reading_changes_nothing(subject):
    before = subject.path.read_bytes()
    subject.scan()
    subject.read()
    assert subject.path.read_bytes() == before


def test_what_a_cut_drops_can_be_recalled(subject):
    history = subject.read()
    recalled = [resolve(history, stub) for stub in planned_cut(subject.adapter, subject.session).stubs]
    assert None not in recalled
    assert history.steps[0].calls[0].result.text in recalled


@pytest.mark.parametrize("content", [b"", b"\x00\xff" * 999, b'[1]\n"x"\n{"type": 1, "id": {}}\n', b"[" * 100_000])
def test_a_foreign_file_gives_no_calls_or_a_clear_error(subject, content):
    for file in subject.path.parent.glob(f"{subject.path.name}-*"):
        file.unlink()
    subject.path.write_bytes(content)
    try:
        assert subject.scan().calls == []
    except CompactError as error:
        assert subject.path.name in str(error)


@only(IN_LINES)
def test_a_file_that_arrives_in_pieces_gives_the_same_totals(subject):
    size = subject.path.stat().st_size
    found = scans_while_growing(subject.adapter, subject.path, [*range(1, size - 3000, 97), *range(size - 3000, size)])
    assert totals(*found) == subject.bill
    assert sum(scan.skipped_lines for scan in found) == 0


@only(IN_LINES)
@pytest.mark.parametrize(
    ("saved_as", "skipped"),
    [
        (lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"), 0),
        (lambda data: data.rstrip(), 0),
        (lambda data: data.replace(b"Counted.", b"Counted \xff \\ud83d"), 0),
        (lambda data: data.replace(b"\n", b'\n{"torn": \n', 1), 1),
    ],
    ids=["BOM, CRLF and blank lines", "no last newline", "stray byte and half an emoji", "a bad line"],
)
def test_an_untidy_file_loses_no_call(subject, saved_as, skipped):
    before = subject.read()
    subject.path.write_bytes(saved_as(subject.path.read_bytes()))
    assert (totals(subject.scan()), subject.scan().skipped_lines) == (subject.bill, skipped)
    assert [(step.id, step.calls) for step in subject.read().steps] == [(step.id, step.calls) for step in before.steps]


@only(IN_LINES)
def test_a_replaced_file_is_read_from_its_start(subject):
    cursor = subject.scan().cursor
    subject.path.write_bytes(b"\n" + subject.path.read_bytes())
    assert subject.scan(cursor).from_start
    assert totals(subject.scan(cursor)) == subject.bill


@only(CUT_BY_APPENDING)
def test_a_cut_and_its_undoing_only_append_and_change_no_step_or_total(subject):
    data, before = subject.path.read_bytes(), subject.read()
    cut = cut_now(subject.adapter, subject.session, keep_steps=2)
    [shown] = subject.read().compactions
    assert (shown.cut_id, shown.first_kept, shown.before_step) == (cut.id, 3, 5)
    assert subject.read().steps == before.steps

    subject.adapter.append_undo(subject.session, cut.id)
    scan = subject.scan()
    assert subject.read() == before
    assert (totals(scan), scan.compactions, scan.sessions) == (subject.bill, [], [subject.session])
    assert subject.path.read_bytes().startswith(data)


@only(CUT_BY_APPENDING)
def test_a_stale_cut_and_a_wrong_undo_write_nothing(subject):
    data, cut = subject.path.read_bytes(), planned_cut(subject.adapter, subject.session)
    with pytest.raises(CannotCut, match="went on"):
        subject.adapter.append_cut(subject.session, replace(cut, newest_id=subject.read().steps[-2].id))
    with pytest.raises(CannotCut, match="in force"):
        subject.adapter.append_undo(subject.session, cut.id)
    assert subject.path.read_bytes() == data


@only(CUT_BY_APPENDING)
def test_a_cut_that_is_torn_anywhere_loses_no_step(subject):
    size, before = subject.path.stat().st_size, subject.read()
    cut_now(subject.adapter, subject.session)
    data = subject.path.read_bytes()
    for end in range(size, len(data), (len(data) - size) // 200):
        subject.path.write_bytes(data[:end])
        assert subject.read().steps == before.steps


@only(CUT_LIVE)
def test_a_session_that_is_cut_live_refuses_an_append_and_names_the_cure(subject):
    with pytest.raises(CannotCut, match=f"compact install {subject.adapter.name}"):
        cut_now(subject.adapter, subject.session)


@pytest.mark.parametrize("name", [name for name in CLIENTS if name != "hermes"])
def test_totals_of_published_transcripts_equal_an_independent_count(name, shared):
    adapter, folder = adapter_named(name), shared / "corpus" / name
    stats = json.loads(subprocess.check_output([sys.executable, shared / "tools/stats.py", folder]))[name]
    paths = [path for path in folder.rglob("*") if path.is_file() and adapter.recognises(path.read_bytes()[: 2**18])]
    found = [adapter.scan(path, Cursor()) for path in paths]
    for scan in found:
        scan.calls = [call for call in scan.calls if call.usage.total_tokens]
    fields = ("model_calls", "input_tokens", "output_tokens", "cache_read_tokens")
    assert totals(*found) == tuple(stats[field] for field in fields)
