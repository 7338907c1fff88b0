"""The three strengths of `auto`, and how `install` offers them."""

from compact.config import load_config
from compact.history.context import context_of
from compact.history.cuts import Cut
from compact.history.situation import Cache, Rereads, Situation
from compact.policies.auto import AutoSettings, decide
from compact.workspace import history_of, open_workspace
from tests.cli.test_controls import run
from tests.rigs.transcripts import long_session


def context(steps):
    with open_workspace() as workspace:
        return context_of(history_of(workspace, long_session(steps).session))


def test_gentle_cuts_only_on_a_cold_cache_or_a_large_context():
    gentle, warm = AutoSettings(strength="gentle"), Situation(context(50))
    assert isinstance(decide(warm, AutoSettings()), Cut)
    assert "only on a cold cache" in decide(warm, gentle).reason
    assert isinstance(decide(Situation(warm.context, cache=Cache(300, 400)), gentle), Cut)


def test_auto_backs_off_where_the_agent_fetches_again_what_a_cut_saves():
    rereads = Rereads(90_000, 30, "this project")
    assert (
        "backing off: after a cut in this project"
        in decide(Situation(context(50), rereads=rereads), AutoSettings()).reason
    )


def test_what_was_fetched_again_is_kept():
    found = context(50)
    call = found.history.steps[3].calls[0]
    cut = decide(Situation(found, forced=True, rereads=Rereads(call_ids=(call.id,))), AutoSettings())
    assert f"  {call.result.text.splitlines()[0]}\n" + "  x = 1\n" * 1_000 in cut.blocks[0]


def test_without_a_terminal_install_prints_the_strengths_and_takes_normal():
    long_session(55, at=1.78e9)
    rows = {line.split()[0]: line.split() for line in run("install", "claude").splitlines() if line.strip()}
    assert rows["gentle"][2] == "never" and rows["normal"][3] == rows["thrifty"][3] == "calls"
    assert load_config().chosen()[1].strength == "normal"
    run("install", "claude", "--strength", "Gentle")
    assert "Strength" not in run("install", "claude") and load_config().chosen()[1].strength == "gentle"
    assert "Choose one of" in run("install", "claude", "--strength", "wild", code=1)
