"""A first report that is worked out on a draft says what the ledger says once it is written."""

import json
import shutil
import subprocess
import sys

import pytest

from compact.locations import ledger_file
from tests.rigs.program import compact_json
from tests.rigs.transcripts import Transcript, long_session

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the ledger is written first")
WITH_A_DRAFT = """
import sys
from compact.__main__ import main
from compact.sessions import first_intake
first_intake.WORTH_A_DRAFT_BYTES = 0
sys.exit(main())
"""


def assert_same_with_a_draft(transcripts):
    usual = compact_json("report")
    ledger_file().unlink()
    first = subprocess.run([sys.executable, "-c", WITH_A_DRAFT, "report", "--json"], capture_output=True, check=True)
    assert ledger_file().with_name("ledger.db.first.lock").exists()
    shutil.rmtree(transcripts)
    assert json.loads(first.stdout) == usual == compact_json("report")


def test_with_forks(home):
    origin = long_session(steps=5)
    fork = Transcript()
    fork.write(origin.path.read_bytes())
    fork.work(2)
    assert_same_with_a_draft(home / ".claude")


def test_on_published_sessions(corpus, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(corpus / "claude"))
    monkeypatch.setenv("CODEX_HOME", str(corpus / "codex"))
    assert_same_with_a_draft(corpus)
