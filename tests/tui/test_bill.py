import re
import time

from compact.hooks.statusline import status_line
from compact.wording import dollars
from tests.rigs.program import compact_json
from tests.rigs.screen import screen
from tests.rigs.transcripts import long_session, usage
from tests.tui.test_sessions import YESTERDAY, ended


async def test_a_first_start_says_what_auto_would_have_saved_and_how_to_turn_it_on():
    long_session(steps=80, at=YESTERDAY)
    [simulated] = compact_json("simulate", "--policy", "auto")["policies"]
    saving = dollars(simulated["saving_usd"])
    async with screen() as shown:
        await shown.shows(f"auto would have saved {saving}", "simulated", "compact install claude")
        await shown.press("2")
        await shown.shows(f"Would save {saving}", "compact install claude")


async def test_the_bill_explains_rebuilds_and_context_and_adds_up_by_day_project_and_model():
    ended("Task other", hours_ago=100, cwd="/projects/other")
    transcript = long_session(at=YESTERDAY)
    transcript.at += 1_200
    transcript.assistant("Back.", used=usage(100_000))
    report = compact_json("report")["totals"]
    async with screen() as shown:
        await shown.press("2")
        await shown.shows("34 calls in 2 sessions", f"Cost {dollars(report['cost_usd'])}", "idle past the cache's")
        for expected in (
            "Fix the parser. idle 20 min",
            "tool results",
            "Read",
            "No cut was measured",
            "By day",
            "projects/other",
            "opus",
        ):
            await shown.press("right")
            await shown.shows(expected)
        await shown.press("a")
        await shown.shows("32 calls in 1 session")
        await shown.press("right", "right", "enter")
        await shown.shows("Kept and dropped")


async def test_a_large_terminal_shows_every_table_at_once_and_keeps_them_current():
    transcript = long_session(at=YESTERDAY)
    async with screen((160, 45)) as shown:
        await shown.press("2")
        await shown.shows("Each cache rebuild", "tool results", "By day", "By project", "By model", "31 calls")
        transcript.assistant("More.")
        await shown.shows("32 calls")


async def test_compare_draws_the_policies_with_the_simulators_figures_and_offers_one():
    transcript = long_session(steps=80, at=YESTERDAY)
    simulated = compact_json("simulate", transcript.id)["policies"]
    async with screen((120, 40)) as shown:

        def curves():
            dotted = (s for strip in shown.strips for s in strip if re.search("[\u2801-\u28ff]", s.text))
            return len({segment.style.color for segment in dotted})

        await shown.press("3")
        await shown.shows("not task success", "focus inferred", "live route")
        for total in simulated:
            assert dollars(total["cost_usd"]) in next(
                line for line in shown.lines[1:] if f" {total['policy']} " in line
            )
        await shown.until(lambda: curves() == 3)
        await shown.press("a")
        await shown.until(lambda: curves() > 3)
        await shown.press("r")
        await shown.shows("boundary route", "not task success")
        await shown.press("down", "enter")
        await shown.shows("Save for every route")


async def test_a_session_whose_transcript_is_gone_keeps_its_figures_and_says_what_is_missing():
    transcript = long_session(at=YESTERDAY)
    compact_json("report")
    transcript.path.unlink()
    async with screen() as shown:
        await shown.shows("call 31", "Would save unknown")
        await shown.press("2", "right", "right")
        await shown.shows("The transcript is gone")
        await shown.press("3")
        await shown.shows("is gone:")


async def test_the_limit_that_runs_out_first_is_above_the_sessions_and_all_are_on_the_bill():
    long_session(steps=2, at=YESTERDAY)
    left = {"five_hour": (50, 3 * 3_600), "seven_day": (60, 86_400)}
    windows = {kind: {"used_percentage": used, "resets_at": time.time() + s} for kind, (used, s) in left.items()}
    status_line({"rate_limits": windows})
    async with screen() as shown:
        await shown.shows("Claude Code 5-hour 50%, resets in 3.0 h, runs out in 2.0 h")
        await shown.press("2")
        await shown.shows("5-hour 50%", "Claude Code weekly 60%, resets in 24.0 h")


async def test_a_nearly_spent_limit_names_the_key_that_hands_over():
    long_session(steps=2, at=YESTERDAY)
    status_line({"rate_limits": {"five_hour": {"used_percentage": 93, "resets_at": time.time() + 3_600}}})
    async with screen() as shown:
        await shown.shows("5-hour 93%", "o hands over")
        await shown.press("o")
        await shown.shows("Hand over: Fix the parser.", "copy the record")
