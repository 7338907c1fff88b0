import sqlite3
import time
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from compact.hooks.statusline import status_line
from compact.locations import ledger_file, state_dir
from compact.wording import dollars
from tests.rigs.program import compact, compact_json
from tests.rigs.transcripts import long_session

KEYS = ["session_id", "context_window", "total_input_tokens", "prompt_cache", "warm", "expires_at"]
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=6,
)


def status(seconds_left, session_id="unknown"):
    return {
        "session_id": session_id,
        "context_window": {"total_input_tokens": 84_200, "context_window_size": 200_000},
        "prompt_cache": {"warm": seconds_left > 0, "ttl": "5m", "expires_at": time.time() + seconds_left},
    }


def test_it_tells_for_how_long_the_cache_is_warm_or_has_been_cold():
    assert status_line(status(290)) == "context 84.2K of 200K · cache warm, 4 min left · epoch 1"
    assert "cache cold for 2 h" in status_line(status(-7_300))
    assert not state_dir().exists()


def test_it_shows_the_ledgers_epoch_and_saving_even_while_the_ledger_is_locked():
    transcript = long_session()
    compact("apply", transcript.id, "--policy", "cliff", "--force")
    assert status_line(status(60, transcript.id)).endswith("epoch 1")
    transcript.resume(20_000)
    transcript.work(40)
    saving = dollars(compact_json("report")["totals"]["cut_saving_usd"])
    with closing(sqlite3.connect(ledger_file(), isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert status_line(status(60, transcript.id)).endswith(f"epoch 2 · cuts saved ~{saving}")
    assert all(word in status_line({"session_id": transcript.id}) for word in ("context", "cache"))


def test_a_broken_ledger_costs_only_its_part():
    state_dir().mkdir()
    ledger_file().write_bytes(b"rubbish" * 1_000)
    assert status_line(status(60)).startswith("context 84.2K")


@given(st.dictionaries(st.sampled_from(KEYS), ANY_JSON))
def test_any_input_gives_one_printable_line(payload):
    line = status_line(payload)
    assert line.isprintable()
    assert "epoch 1" in line
