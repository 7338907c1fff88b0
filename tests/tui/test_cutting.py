import re
import time

import pytest

from compact.assistants.claude import ADAPTER
from tests.rigs.program import compact, compact_json
from tests.rigs.screen import screen
from tests.rigs.transcripts import long_session
from tests.tui.test_sessions import YESTERDAY, open_in_a_client

pytestmark = pytest.mark.slow


async def test_a_cut_is_previewed_confirmed_explained_and_undone():
    transcript = long_session(steps=60, at=YESTERDAY)
    before = transcript.path.read_bytes()
    async with screen(policy="cliff", threshold_tokens=50_000) as shown:
        await shown.press("c")
        await shown.shows("Policy cliff", "Dropped steps 1 to 58", "tool results", "y Cut")
        await shown.press("escape")
        assert transcript.path.read_bytes() == before

        await shown.press("c")
        await shown.shows("y Cut")
        await shown.press("y")
        await shown.shows("▽ cliff waiting", "reached the threshold", "none sent yet")
        await shown.hides("Working…")
        assert transcript.path.read_bytes().startswith(before)

        transcript.at = None
        transcript.resume(prompt_tokens=9_000)
        transcript.user("Go on.")
        transcript.work(6, chars=300)
        await shown.shows("2 ▼ cliff sent", "Cuts saved")
        await shown.press("3")
        await shown.shows("against the real bill", "after its 1 cut")
        await shown.press("1", "enter", "enter")
        await shown.shows("Epoch 2, opened by a cut", "ready → waiting → sent", "the last 3 steps whole")
        ref = re.search(r"compact recall (\w+)", shown.text)[1]

        await shown.press("escape", "u")
        await shown.shows("y Undo")
        await shown.press("y")
        await shown.shows("cliff undone")
    assert ADAPTER.read(transcript.session).compactions == ()
    assert transcript.texts[0] in compact("recall", ref).stdout


async def test_a_cut_below_the_threshold_says_so_and_can_still_be_made():
    transcript = long_session(at=YESTERDAY)
    async with screen(policy="cliff") as shown:
        await shown.press("c")
        await shown.shows("by itself it would not cut now", "is below the")
        await shown.press("y")
        await shown.shows("cliff waiting")
    assert len(ADAPTER.read(transcript.session).compactions) == 1


async def test_an_open_session_is_refused_with_the_reason(home):
    transcript = long_session()
    open_in_a_client(home, transcript)
    before = transcript.path.read_bytes()
    async with screen() as shown:
        await shown.press("c")
        await shown.shows("has this session open")
        await shown.press("y", "escape", "u")
        await shown.shows("no cut to undo")
    assert transcript.path.read_bytes() == before


async def test_observing_offers_no_cut_and_says_what_the_policy_would_do():
    async with screen(observe=True, policy="cliff", threshold_tokens=20_000) as shown:
        transcript = long_session()
        before = transcript.path.read_bytes()
        await shown.shows("observing cliff", "only observing; would cut")
        await shown.press("c", "y", "u", "y")
        assert len(shown.app.screen_stack) == 1
        assert "c Cut" not in shown.text
    assert transcript.path.read_bytes() == before


async def test_the_picked_policy_is_the_one_that_the_running_watcher_applies(home):
    transcript = long_session(at=time.time() - 100)
    open_in_a_client(home, transcript)
    async with screen(policy="none", threshold_tokens=20_000) as shown:
        await shown.press("p", "up")
        await shown.shows("Save for every route", "until you quit")
        await shown.press("enter")
        await shown.shows("policy window", "window from 20.0K")
        (home / ".claude" / "sessions" / "1.json").unlink()
        await shown.shows("window waiting")
    assert [cut["policy"] for cut in compact_json("epochs", transcript.id)["cuts"]] == ["window"]


async def test_a_large_session_is_cut_and_learned_from_at_its_boundary(home):
    transcript = long_session(steps=1, at=time.time() - 100)
    transcript.user("From now on, always run the linter before a commit.")
    transcript.work(10, chars=500_000)
    open_in_a_client(home, transcript)
    async with screen((160, 45), policy="cliff") as shown:
        await shown.shows("● live")
        (home / ".claude" / "sessions" / "1.json").unlink()
        await shown.shows("cliff waiting", "learned 1 new finding")
