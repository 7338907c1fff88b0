"""A listed client is open if its process is the one that started when the entry says."""

import json
import os
import sys
import time

import psutil
import pytest

from compact.assistants import adapter_named
from tests.rigs.anthropic import Provider, text
from tests.rigs.claude import Claude
from tests.rigs.transcripts import Transcript


def is_open(home, **recorded):
    transcript, entry = Transcript(), home / ".claude/sessions/1.json"
    entry.parent.mkdir(exist_ok=True)
    entry.write_text(json.dumps({"pid": os.getpid(), "sessionId": transcript.id, **recorded}))
    # As after the clock was set forward.
    os.utime(entry, (1, 1))
    return adapter_named("claude").is_open(transcript.session)


@pytest.mark.parametrize(("earlier_seconds", "expected"), [(0, True), (600, False)])
def test_starts_as_macos_and_windows_record_them(home, earlier_seconds, expected):
    at = psutil.Process().create_time() - earlier_seconds
    assert is_open(home, procStart=time.asctime(time.gmtime(at))) is expected
    assert is_open(home, procStartFt=str(int((at + 11_644_473_600) * 10**7))) is expected


@pytest.mark.parametrize("recorded", [{}, {"procStart": "in a new form"}])
def test_in_doubt_a_living_process_has_the_session_open(home, recorded):
    assert is_open(home, **recorded)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_real_clients_entry(home):
    with Provider() as provider, Claude(provider).streaming() as client:
        provider.play([text("Hello.")])
        client.ask("Hi.")
        entry = json.loads((home / f".claude/sessions/{client.process.pid}.json").read_text())
        assert is_open(home, pid=entry["pid"], procStart=entry["procStart"])
        assert not is_open(home, pid=entry["pid"], procStart=str(int(entry["procStart"]) - 1))
        client.process.stdin.close()
