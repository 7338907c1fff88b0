import sqlite3
import stat

from compact.ledger import Ledger
from compact.ledger.migrations import MIGRATIONS
from compact.locations import ledger_file, state_dir
from tests.rigs.program import compact, compact_json
from tests.rigs.transcripts import long_session


def test_a_ledger_of_each_earlier_version_is_migrated_with_its_rows(tmp_path):
    for version in range(1, len(MIGRATIONS) + 1):
        path = tmp_path / f"{version}.db"
        with sqlite3.connect(path) as old:
            old.executescript(MIGRATIONS[0])
            old.execute("INSERT INTO transcripts VALUES ('/a.jsonl', 'claude', '1 2 3', x'', 4)")
            old.executescript("".join(MIGRATIONS[1:version]) + f"PRAGMA user_version = {version}")
        old.close()
        ledger = Ledger(path)
        assert ledger.transcripts.skipped_lines() == {"/a.jsonl": 4}
        assert ledger.database.execute("PRAGMA user_version").fetchone() == (len(MIGRATIONS),)
        ledger.close()


def test_a_newer_ledger_is_refused_and_left_alone():
    compact("report")
    with sqlite3.connect(ledger_file()) as connection:
        connection.execute("PRAGMA user_version = 999")
    connection.close()
    before = ledger_file().read_bytes()

    assert "newer version" in compact("report", status=1).output
    assert ledger_file().read_bytes() == before


def test_a_file_that_is_no_database_is_set_aside():
    long_session(2)
    state_dir().mkdir()
    ledger_file().write_bytes(b"damaged " * 1_000)

    assert "was damaged" in compact("report").stderr
    assert [path.read_bytes() for path in state_dir().glob("ledger.db.damaged-*")] == [b"damaged " * 1_000]
    assert compact_json("report")["totals"]["calls"] == 3


def test_damage_in_the_middle_is_set_aside_too():
    long_session(2)
    compact("report")
    data = ledger_file().read_bytes()
    ledger_file().write_bytes(data[:8_192] + b"\xff" * (len(data) - 8_192))

    assert "was damaged" in compact("report").stderr
    assert compact_json("report")["totals"]["calls"] == 3
    assert list(state_dir().glob("ledger.db.damaged-*"))


def test_state_is_for_its_owner_only():
    long_session()
    compact("watch", "--once")
    compact("apply", "last", "--force")

    own = [state_dir(), *state_dir().iterdir()]
    assert len(own) > 3
    assert [path.name for path in own if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_state_folder_that_cannot_be_made_is_a_clear_error(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    monkeypatch.setenv("COMPACT_HOME", str(tmp_path / "file" / "state"))

    assert "set COMPACT_HOME" in compact("report", status=1).output
