"""Figures worked out by hand from the prices in `tests.rigs.transcripts.MODEL`."""

import time
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from compact.cutting.situations import load_context, situation_of
from compact.history.usage import Usage as OurUsage
from compact.ledger import sessions
from compact.ledger.prices import PriceList
from compact.locations import config_file
from compact.reports.accounts import family_report
from compact.sessions.lookup import find_session
from compact.workspace import history_of, open_workspace
from tests.rigs.program import compact, compact_json
from tests.rigs.transcripts import Transcript, long_session, tool_use, usage


@pytest.fixture
def transcript():
    transcript = Transcript(at=time.time() - 50_000)
    transcript.user("Fix the parser.")
    return transcript


def session():
    return compact_json("report", "last")["sessions"][0]


def configure(text):
    config_file().parent.mkdir(exist_ok=True)
    config_file().write_text(text)


@pytest.mark.parametrize(("hour", "write_price"), [(False, 6.25), (True, 10)])
def test_cost_and_cache_saving(transcript, hour, write_price):
    transcript.assistant("One.", used=usage(100_000, output=1_000, hour=hour))
    transcript.assistant("Two.", used=usage(100_000, read=100_000, output=1_000))

    cost = 0.1 * write_price + 0.1 * 0.5 + 0.002 * 25
    assert session()["cost_usd"] == pytest.approx(cost)
    assert session()["cache_saving_usd"] == pytest.approx(0.2 * 5 + 0.002 * 25 - cost)
    assert session()["cache_ttl_seconds"] == (3_600 if hour else 300)


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-opus-4-6", "claude-opus-5-5", "gpt-5.4", "gpt-6.1-sol"])
@pytest.mark.parametrize("read", [150_000, 199_000, 400_000])
@pytest.mark.parametrize("month", [2, 11])
def test_prices_agree_with_genai_prices_in_each_tier_and_period(model, read, month):
    at = datetime(2026, month, 20, 12, tzinfo=UTC)
    ours = OurUsage(300, 50, read, 700)
    theirs = Usage(input_tokens=ours.prompt_tokens, output_tokens=50, cache_read_tokens=read, cache_write_tokens=700)

    cost = PriceList().prices(model, "", ours.prompt_tokens, at.timestamp()).cost_usd(ours)
    assert cost == pytest.approx(float(calc_price(theirs, model, genai_request_timestamp=at).total_price))


def test_an_unknown_price_is_unknown_until_the_config_gives_one(transcript):
    transcript.assistant("One.", used=usage(100_000, output=0), model="Home-Made")
    assert session()["cost_usd"] is None and session()["cache_saving_usd"] is None
    assert "unknown price: Home-Made" in compact("report").output

    configure('[prices."home-made"]\ninput = 2\noutput = 3\n')
    assert session()["cost_usd"] == pytest.approx(0.2)


def test_a_sum_that_leaves_calls_out_says_so(transcript):
    transcript.assistant("One.", used=usage(100_000, output=0))
    transcript.assistant("Two.", model="home-made")

    assert (session()["cost_usd"], session()["cost_is_partial"], session()["unpriced_calls"]) == (0.625, True, 1)
    assert "$0.62+" in compact("report").output


@pytest.mark.parametrize(("model", "usable_tokens"), [("home-made", 16_000), ("qwen3:8b", 28_000)])
def test_the_ledger_sets_aside_the_same_output_reserve_as_the_policy(transcript, model, usable_tokens):
    configure("window_tokens = 32000")
    transcript.assistant("One.", used=usage(10_000), model=model)

    with open_workspace() as workspace:
        found = find_session(workspace, "last")
        context = load_context(workspace, history_of(workspace, found))
        told = situation_of(workspace, workspace.config, context, "resume").budget
        assert family_report(workspace, found)[0].account.budget == told
    assert told.usable_tokens == usable_tokens


def test_stripped_usage_is_unknown_not_free(transcript):
    transcript.assistant("One.", used={})

    assert (session()["cost_usd"], session()["calls"], session()["calls_without_usage"]) == (None, 0, 1)


def test_each_rebuild_has_its_cause_and_cost(transcript):
    def call(*blocks, read=0, **options):
        transcript.assistant(*blocks or ["Text."], used=usage(100_000, read), **options)

    call()
    call(read=100_000)
    transcript.at += 400
    call()
    call(model="claude-opus-4-6")
    call(tool_use("ToolSearch", query="x"), read=100_000, model="claude-opus-4-6")
    call(model="claude-opus-4-6")
    call(model="claude-opus-4-6")
    transcript.compact_natively("So far.")
    call(model="claude-opus-4-6")

    rebuilds = session()["rebuilds"]
    causes = [(3, "idle"), (4, "model changed"), (6, "tools changed"), (7, "unknown"), (8, "native compaction")]
    assert [(rebuild["call"], rebuild["cause"]) for rebuild in rebuilds] == causes
    assert rebuilds[0]["cost_usd"] == pytest.approx(0.1 * (6.25 - 0.5))


def cut_session(last_prompt=100_000):
    """A session whose next call would have had this prompt, cut."""
    transcript = long_session()
    transcript.assistant(".", used=usage(last_prompt, read=last_prompt, output=0))
    compact("apply", "last", "--policy", "cliff", "--force")
    transcript.resume(20_000)
    return transcript


def test_a_cut_saves_nothing_until_consumed_and_then_pays_back_its_rewrite():
    transcript = cut_session()
    assert (session()["cut_saving_usd"], session()["cuts"][0]["state"]) == (0, "applied")

    transcript.work(1, chars=0)
    rewrite = 0.1 * 0.5 - 0.02 * 6.25
    assert session()["cuts"][0]["state"] == "consumed"
    assert session()["cut_saving_usd"] == pytest.approx(rewrite)
    assert "-$0.075" in compact("report").output

    transcript.work(10, chars=0)
    assert session()["cut_saving_usd"] == pytest.approx(rewrite + 10 * 0.08 * 0.5)


def test_an_account_does_not_depend_on_the_size_of_a_batch(monkeypatch):
    transcript = cut_session()
    transcript.work(5)
    transcript.assistant("No usage.", used={})
    transcript.compact_natively("So far.")
    transcript.work(4)
    transcript.compact_natively("Again.")
    accounts = []
    for calls in (1, 2, 7, 1_000):
        monkeypatch.setattr(sessions, "BATCH_CALLS", calls)
        configure(f"output_reserve_tokens = {calls}")  # Any change makes it work the account out anew.
        found = compact_json("epochs", "last")
        accounts.append((found["session"], [e | {"cost_usd": round(e["cost_usd"], 6)} for e in found["epochs"]]))

    assert [epoch["calls"] for epoch in accounts[0][1]] == [32, 5, 4, 0]
    assert all(account == accounts[0] for account in accounts)


def test_a_rewind_to_before_a_cut_ends_its_saving():
    transcript = long_session()
    before_cut = transcript.leaf, transcript.prompt_tokens
    compact("apply", "last", "--policy", "cliff", "--force")
    transcript.resume(20_000)
    transcript.work(2)
    assert session()["cuts"][0]["state"] == "consumed"
    transcript.leaf, transcript.prompt_tokens = before_cut
    transcript.work(1)
    saved_tokens = session()["cut_saving_tokens"]
    transcript.work(5)

    assert (session()["cuts"][0]["state"], session()["cut_saving_tokens"]) == ("undone", saved_tokens)


def test_a_cut_on_a_cold_cache_saves_the_larger_rewrite():
    transcript = cut_session()
    transcript.at = time.time() + 1_000
    transcript.work(1, chars=0)

    assert session()["cut_saving_usd"] == pytest.approx(0.08 * 6.25)


def test_the_baseline_compacts_by_itself_when_its_window_is_full():
    transcript = cut_session(last_prompt=160_000)
    transcript.work(1, chars=30_000)
    transcript.work(1, chars=0)
    when_full = session()["cut_saving_usd"]
    transcript.work(10, chars=0)

    # From here on the baseline holds only a summary, and is the cheaper one.
    assert session()["cut_saving_usd"] < when_full
