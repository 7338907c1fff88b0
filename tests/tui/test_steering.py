"""Pins, pauses, the policy's reach, harm and handoff on the screen."""

import pytest

from compact.config import load_config
from compact.cutting.controls import Scope, load_controls
from compact.locations import config_file
from tests.cli.test_controls import CUT, blocks, run
from tests.hooks.sessions import configure
from tests.rigs.screen import screen
from tests.rigs.transcripts import Transcript, long_session, tool_use

pytestmark = pytest.mark.slow


async def test_pins_and_pauses_reach_the_next_cut(tmp_path):
    transcript = long_session(cwd=tmp_path, at=1.7e9)
    (tmp_path / "a.sql").write_text("CREATE TABLE a;")
    async with screen() as shown:
        await shown.press("i")
        shown.type_ahead(*"quiet", "enter", "tab", *"@a.sql", "enter", *"@b", "enter")
        await shown.shows('1. "quiet"', "2. the file a.sql", "project; 5 tokens a call, $0.0", "There is no file")
        await shown.press("ctrl+x", "escape", "z")
        await shown.shows("Paused No cuts are made in this session")
        assert load_controls().paused == [Scope(session=transcript.id)]
        await shown.press("z", "o")
        await shown.shows("copy the record")
    kept = blocks(transcript.id)
    assert "CREATE TABLE a;" in kept and "quiet" not in kept


async def test_a_policy_is_said_to_be_local_until_it_is_saved():
    configure("# Mine.\n[policies.cliff]\nkeep_steps = 5\n")
    async with screen() as shown:
        await shown.press("p", "down", "enter")
        await shown.shows("policy cliff here only")
        assert load_config().policy == "auto"
        await shown.press("p", "s")
        await shown.hides("here only")
    assert load_config().chosen()[1].keep_steps == 5 and "# Mine." in config_file().read_text()


async def test_what_the_agent_read_again_is_on_the_chart_and_the_bill():
    transcript = long_session(0, at=1.7e9)
    text = "\n".join(f"line {number} of the module that matters" for number in range(300))

    def read():
        transcript.assistant(call := tool_use("Read", file_path="/projects/app/a.py"))
        transcript.result(call, text)

    read()
    transcript.work(30)
    run("apply", "last", *CUT)
    transcript.at = None
    transcript.resume(9_000)
    read()
    transcript.work(9)
    assert "dropped text that the agent fetched again" in run("report")
    async with screen() as shown:
        await shown.shows("↻3.", "reread", "q Quit")
        await shown.press("enter", "enter")
        await shown.shows("dropped tokens fetched again")
        await shown.press("escape", "2", *["right"] * 4)
        await shown.shows("our cuts 1")


async def test_a_link_in_a_title_shows_as_its_text():
    transcript = Transcript(at=1.7e9)
    transcript.user("Use [$review](/home/a/skills/review/SKILL.md) on rows[0](x)")
    transcript.assistant("Done.")
    async with screen() as shown:
        await shown.shows("Use $review on rows[0](x)")
