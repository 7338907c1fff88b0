import json
import os
import re
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from rich.cells import cell_len
from textual.events import MouseDown

from compact.locations import config_file, ledger_file
from tests.rigs.screen import screen
from tests.rigs.transcripts import Transcript, long_session, usage

pytestmark = pytest.mark.slow
YESTERDAY = time.time() - 86_400


def ended(title, hours_ago=24, steps=2, **options):
    transcript = Transcript(at=time.time() - 3_600 * hours_ago, **options)
    transcript.user(title)
    transcript.work(steps)
    return transcript


def open_in_a_client(home, transcript):
    (folder := home / ".claude" / "sessions").mkdir(exist_ok=True)
    (folder / "1.json").write_text(json.dumps({"pid": os.getpid(), "sessionId": transcript.id}))


def titles(shown, pattern=r"Task \w+"):
    return [found[1] for line in shown.lines if (found := re.match(rf"[ ▌](?:\S+ )?({pattern})", line))]


async def test_without_transcripts_it_says_where_it_looked_and_then_follows_the_first_session():
    async with screen() as shown:
        await shown.shows("No transcripts yet", "~/.claude/projects", "~/.codex/sessions", "compact demo")
        await shown.press("c", "u", "enter", "2", "a", "3", "space", "4", "e", "f", "g", "1")
        transcript = long_session(steps=3)
        await shown.shows("Fix the parser.", "call 4")
        transcript.assistant("More.")
        await shown.shows("call 5")
        await shown.press("/", "x", "y")
        await shown.shows("No session matches")


async def test_live_sessions_come_first_in_every_order(home):
    ended("Task new", hours_ago=1)
    ended("Task dear", hours_ago=2, steps=20)
    open_in_a_client(home, ended("Task open", hours_ago=3))
    async with screen() as shown:
        await shown.shows("● 1 live")
        assert titles(shown) == ["Task open", "Task new", "Task dear"]
        await shown.press("s")
        await shown.shows("by cost")
        assert titles(shown) == ["Task open", "Task dear", "Task new"]


async def test_the_selection_stays_when_a_newer_session_appears():
    ended("Task one", hours_ago=1)
    ended("Task two", hours_ago=2)
    async with screen() as shown:
        await shown.press("down")
        await shown.shows("Task two claude")
        ended("Task three", hours_ago=0.5)
        await shown.shows("Task three")
        assert "▌Task two" in shown.text
        assert "Task two claude" in shown.text


async def test_subagents_are_folded_under_their_parent_and_found_by_the_filter():
    parent = ended("Task parent")
    child = Transcript("agent-a1", at=YESTERDAY, folder=parent.path.parent)
    child.user("Task child", isSidechain=True, sessionId=parent.id)
    child.assistant("Found.", isSidechain=True, sessionId=parent.id)
    async with screen() as shown:
        await shown.shows("▸1 Task parent")
        assert "Task child" not in shown.text
        await shown.press("right")
        await shown.shows("▾1 Task parent", "└ Task child")
        await shown.press("down", "left")
        await shown.hides("Task child")
        await shown.press("/", *"CHILD", "enter")
        await shown.shows("Task child claude", "1 of 2")
        await shown.press("escape")
        await shown.shows("▾1 Task parent", "Task child claude")


async def test_a_thousand_sessions_can_be_scrolled_and_filtered():
    for number in range(1_000):
        ended(f"Task {number} of n{number}x", hours_ago=1 + number, steps=1)
    async with screen() as shown:
        await shown.shows("Sessions 1,000")
        await shown.press("end")
        await shown.shows("▌Task 999", "n999x claude")
        await shown.press("/", *"app n777x")
        await shown.shows("▌Task 777 ", "1 of 1,000")


async def test_the_figures_are_named_and_kept_apart():
    transcript = Transcript(at=YESTERDAY)
    transcript.user("Task one")
    transcript.assistant("First.", used=usage(100_000, output=0))
    transcript.assistant("Second.", used=usage(100_000, read=100_000, output=0))
    async with screen() as shown:
        # 100K written at $6.25 and read at $0.50, against twice 100K at $5.
        await shown.shows("Cost $0.68 list prices", "Cache saved $0.32 not by us", "Cuts saved – none sent yet")
        await shown.shows("50% cached", "Would save $0.00 auto, simulated", "cache cold")


async def test_an_unknown_price_is_unknown():
    transcript = Transcript(at=YESTERDAY)
    transcript.user("Task one")
    transcript.assistant("Hello.", model="a-model-of-our-own")
    async with screen() as shown:
        await shown.shows("Cost unknown", "Cache saved unknown", "Would save unknown")
        assert "$" not in shown.text


async def test_the_countdown_runs_from_the_lifetime_that_the_usage_shows():
    transcript = Transcript(at=time.time() - 600)
    transcript.user("Task one")
    transcript.assistant("Hello.", used=usage(5_000, hour=True))
    async with screen(observe=True) as shown:
        await shown.shows("cache warm")
        first = shown.line_with("cache warm")
        assert re.search(r"cache warm (50:0\d|4[89]:\d\d)", first)
        await shown.until(lambda: shown.line_with("cache warm")[-7:] < first[-7:])


async def test_the_chart_marks_the_threshold_and_a_native_compaction_whose_summary_enter_shows():
    transcript = long_session(at=YESTERDAY)
    transcript.compact_natively("All about [bold]the parser.")
    transcript.work(5)
    async with screen(policy="cliff", threshold_tokens=40_000) as shown:
        await shown.shows("cliff from 40.0K", "◆ native", "call 36")
        assert sum("◆" in line for line in shown.lines) == 3
        assert any(line.count("╌") > 30 for line in shown.lines)
        await shown.press("enter", "enter")
        await shown.shows("Epoch 2, opened by the assistant's own", "steps 1 to 31", "All about [bold]the parser.")


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
async def test_markup_and_escape_sequences_stay_text_and_chinese_lines_up(size):
    ended("[/b] [@click=app.quit]x \x1b[31mred\x1b]0;t\x07\x9b", hours_ago=1.5, cwd="/projects/[red]\x1b[2J")
    ended("修复结算页面的时区错误" * 5, hours_ago=2, cwd="/项目/一个很长的项目名字")
    ended("a修复结算页面的时区错误" * 5, hours_ago=3)
    async with screen(size) as shown:
        await shown.shows("─[/b] [@click=app.quit]x red")
        rows = [line for line in shown.lines if re.search(r"7\.0K +\$0.\d+ +\d h", line)]
        assert len(rows) == 3
        assert len({cell_len(row.partition("7.0K")[0]) for row in rows}) == 1
        for keys, expected in ("", "Savings"), ("2a", "Cost"), ("3", "in use"), ("4", "0 pages"), ("1c", "y Cut"):
            await shown.press(*keys)
            await shown.shows(expected)
            assert not re.search("[\x1b\x07\x9b]", "".join(shown.lines))
            assert {cell_len(line) for line in shown.lines} == {size[0]}


async def test_every_page_survives_a_tiny_terminal():
    long_session(at=YESTERDAY)
    async with screen() as shown:
        for key, expected in ("2", "Likely cause"), ("3", "in use"), ("4", "Wiki app"), ("1", "call 31"):
            await shown.press(key)
            for size in (12, 5), (40, 12), (200, 60), (80, 24):
                await shown.pilot.resize_terminal(*size)
            await shown.shows(expected if key != "2" else "Cache rebuilds")


async def test_the_footer_has_all_its_keys_at_80_columns_and_the_first_ones_at_fewer():
    long_session(at=YESTERDAY)
    async with screen() as shown:
        for key, first in ("2", "Next table"), ("3", "Pin curve"), ("4", "/ Search"), ("1", "Epochs"):
            await shown.press(key)
            await shown.until(lambda first=first: first in shown.lines[-1] and "q Quit" in shown.lines[-1])
        await shown.pilot.resize_terminal(50, 24)
        await shown.until(lambda: len(shown.lines[-1]) == 50 and "/ Filter" in shown.lines[-1])


async def test_themes_switch_and_the_config_sets_the_first():
    config_file().parent.mkdir()
    config_file().write_text('theme = "light"')
    async with screen() as shown:

        def is_bright():
            return sum(next(iter(shown.strips[5])).style.bgcolor.triplet) > 600

        assert is_bright()
        await shown.press("t")
        await shown.until(lambda: not is_bright())


async def test_without_colour_the_threshold_shows_across_the_bars(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    long_session(at=YESTERDAY)
    async with screen(policy="cliff", threshold_tokens=20_000) as shown:
        await shown.shows("cliff from 20.0K", "call 31")
        assert any(line.count("╌") > 60 for line in shown.lines)


async def test_a_click_on_text_that_was_just_replaced_is_harmless():
    async with screen() as shown:
        await shown.press("p")
        await shown.shows("until you quit")
        row = shown.lines.index(shown.line_with("until you quit"))
        with shown.app.batch_update():
            await shown.app.get_widget_at(20, row)[0].remove()
            await shown.app.on_event(MouseDown(None, 20, row, 0, 0, 1, False, False, False))
        await shown.press("down", "enter")
        await shown.shows("policy cliff")


async def test_help_opens_and_closes():
    async with screen() as shown:
        await shown.press("?")
        await shown.shows("Everywhere")
        await shown.press("2", "end")
        await shown.shows("Three savings, never added")
        await shown.press("escape")
        await shown.shows("No transcripts yet")


async def test_a_broken_project_config_is_reported_and_its_session_still_shown(tmp_path):
    (tmp_path / ".compact.toml").write_text("polcy = 1")
    ended("Task one", cwd=tmp_path)
    async with screen((120, 40)) as shown:
        await shown.shows("call 2", "polcy")


async def test_unreadable_lines_are_reported():
    ended("Task one").write(b"{not json\n")
    async with screen() as shown:
        await shown.shows("Skipped 1 unreadable line")


async def test_it_goes_on_when_the_ledger_is_deleted():
    transcript = ended("Task one")
    async with screen(observe=True) as shown:
        await shown.shows("Would save $")
        for file in ledger_file().parent.glob("ledger.db*"):
            file.unlink()
        transcript.assistant("More.")
        await shown.until(lambda: shown.app.model.report.totals.calls == 3)


async def test_a_new_ledger_replaces_all_that_the_deleted_one_showed():
    ended("Task kept", hours_ago=2)
    gone = ended("Task gone", hours_ago=1)
    async with screen(observe=True) as shown:
        await shown.press("2", "a")
        await shown.shows("Task gone")
        gone.path.unlink()
        shutil.rmtree(ledger_file().parent)
        await shown.hides("Task gone")
        await shown.press("1")
        await shown.shows("Sessions 1 ", "Task kept claude")


async def test_a_damaged_ledger_is_set_aside_and_the_chart_follows_the_selection_at_once(monkeypatch):
    monkeypatch.setattr("compact.tui.monitor._RETRY_SECONDS", 3_600)
    ended("Task one", hours_ago=1)
    ended("Task two", hours_ago=2, steps=7)
    async with screen(observe=True) as shown:
        await shown.shows("Would save $")
        with closing(sqlite3.connect(ledger_file())) as ledger:
            ledger.execute("PRAGMA writable_schema = ON")
            ledger.execute("UPDATE sqlite_schema SET sql = 'CREATE rubbish' WHERE name = 'sessions'")
            ledger.execute("PRAGMA schema_version = 9999")
            ledger.commit()
        await shown.press("down")
        await shown.shows("The ledger was damaged")
        shown.app.clear_notifications()
        await shown.shows("Task two claude", "call 7")
    assert list(ledger_file().parent.glob("ledger.db.damaged-*"))


async def test_a_burst_of_keys_acts_as_if_typed_slowly():
    ended("Task one", hours_ago=1)
    ended("Task two", hours_ago=2)
    async with screen() as shown:
        shown.type_ahead("p", "down", "enter", "slash", *"twx", "backspace", "o", "enter", "enter", "enter")
        await shown.shows("policy cliff", "Epoch 1, opened by the start")
        shown.type_ahead("escape", "escape", "2", "a")
        await shown.shows("Task two 2 calls in 1 session")
