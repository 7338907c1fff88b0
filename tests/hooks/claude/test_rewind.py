"""What /rewind offers in the interactive client, through cuts, a resume and an undo."""

import re

from tests.hooks.sessions import configure, cut_id_in, wait_for_workers, work
from tests.rigs.anthropic import text, tool
from tests.rigs.claude_terminal import Terminal


def checkpoints(terminal):
    """Each prompt that it lists, with what would be restored. The list stays open."""
    terminal.wait_until_idle()
    terminal.say("/rewind")
    terminal.wait_for("(current)")
    listed = terminal.wait_for(".txt +").partition("to the point before…")[2].partition("❯ (current)")[0]
    return [entry for entry in re.findall(r"(\S.*)\n +(\S.*)\n", listed) if entry[0] != "/compact"]


def test_cuts_add_no_entry_and_undo_brings_the_checkpoints_back(claude, provider):
    configure('policy = "cliff"\nthreshold_tokens = 900000\n[policies.cliff]\nkeep_steps = 4\nmin_gain_share = 0')
    entries = [(f"Prompt {number}", f"file{number}.txt +1") for number in range(3)]
    with Terminal(claude, "--allowedTools", "Write") as terminal:
        for number, (prompt, _) in enumerate(entries):
            write = [tool("Write", file_path=str(claude.project / f"file{number}.txt"), content="x\n")]
            provider.play(write, *work(claude, [number]), [text(f"ANSWER-{number}")])
            terminal.say(prompt)
            terminal.wait_for(f"ANSWER-{number}")
            terminal.wait_until_idle()
            if number == 1:
                terminal.say("/compact")
                terminal.wait_for("compact: Cut ")
                terminal.wait_until_idle()
        assert cut_id_in(provider.main[-1])
        assert checkpoints(terminal) == entries
        terminal.press("Escape")
        terminal.quit()
    wait_for_workers(claude.home)
    [session] = (path.stem for path in claude.config.glob("projects/*/*.jsonl"))

    assert claude.compact("apply", session, "--force").returncode == 0
    with Terminal(claude, "--resume", session) as terminal:
        assert checkpoints(terminal) == entries[2:]
        terminal.press("Escape")
        terminal.quit()
    wait_for_workers(claude.home)

    assert [claude.compact("undo", session).returncode for _ in range(2)] == [0, 0]
    with Terminal(claude, "--resume", session) as terminal:
        assert checkpoints(terminal) == entries
        terminal.press("Up", "Up", "Up", "Enter")
        terminal.wait_for("Restore code and conversation")
        terminal.press("Enter")
        terminal.wait_for("❯\N{NO-BREAK SPACE}Prompt 1")
    assert [path.name for path in claude.project.glob("file*.txt")] == ["file0.txt"]
