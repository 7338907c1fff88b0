import subprocess
import time

import pytest

from compact.cli import COMMANDS
from tests.rigs.program import COMMAND, compact, compact_json
from tests.rigs.transcripts import Transcript, long_session


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(command):
    assert "compact " in compact(command, "--help").output.partition("Example")[2]


def test_a_mistyped_command_gets_a_suggestion():
    assert "report" in compact("reprot", status=2).output


def test_with_no_transcripts_report_says_where_it_looked():
    assert ".claude/projects" in compact("report").output
    assert compact_json("report")["totals"]["calls"] == 0


def test_help_is_also_a_command():
    assert "Commands:" in compact("help").output and "..." not in compact("help").output.partition("Commands:")[2]
    assert compact("help", "undo").output == compact("undo", "--help").output


def test_report_shows_what_auto_would_have_saved_and_how_to_turn_it_on():
    long_session(150, at=time.time() - 9_000)
    [simulated] = compact_json("simulate", "--policy", "auto")["policies"]
    output = compact("report").output

    assert f"Would save   ${simulated['saving_usd']:.2f}" in output and "compact install claude" in output


def test_filters_and_breakdowns():
    long_session(1, at=time.time() - 10 * 86_400, cwd="/projects/old")
    long_session(2, cwd="/projects/new/src")

    def calls(*arguments):
        return compact_json("report", *arguments)["totals"]["calls"]

    assert (calls(), calls("--since", "3d"), calls("--since", "2w"), calls("--assistant", "Codex")) == (5, 3, 5, 0)
    assert (calls("--project", "/projects/new"), calls("--project", "/projects/ne")) == (3, 0)
    assert [day["calls"] for day in compact_json("report")["by_day"]] == [2, 3]
    assert "Give the year first" in compact("report", "--since", "01/02/2026", status=2).output


def test_the_parts_of_a_context_add_up():
    transcript = long_session(10)
    context = compact_json("report", "last")["context"]

    assert sum(context["tokens_by_kind"].values()) == pytest.approx(transcript.prompt_tokens, abs=5)
    assert next(iter(context["tokens_by_kind"])) == "tool results"
    assert list(context["tokens_by_tool"]) == ["Read"]


@pytest.mark.parametrize("arguments", [["report"], ["epochs", "last"], ["recall", "--grep", "bold", "last"]])
def test_a_title_cannot_command_the_terminal(arguments):
    transcript = Transcript()
    transcript.user("[/bold] \x1b]0;owned\x07\x9b2J\x1b[31m 缓存")
    transcript.assistant("Hello.")
    output = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=True).stdout

    assert "[/bold]" in output and "缓存" in output
    assert not {"\x1b", "\x07", "\x9b"} & set(output)


def test_the_shell_completes_sessions(monkeypatch):
    Transcript("abc123").assistant("Hello.")
    compact("report")
    assert "_COMPACT_COMPLETE" in compact("completion", "zsh").output
    for name, value in {
        "_COMPACT_COMPLETE": "bash_complete",
        "COMP_WORDS": "compact undo a",
        "COMP_CWORD": "2",
    }.items():
        monkeypatch.setenv(name, value)

    assert subprocess.run(COMMAND, capture_output=True, text=True).stdout.split() == ["plain,abc123"]
