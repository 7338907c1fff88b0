"""The real clients resume on the cuts of release 0.1.0, with the plugins that it installed calling today's program."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from compact.install import settings_files
from compact.locations import log_file
from tests.hooks.sessions import ours, wait_for_workers, work
from tests.rigs import anthropic
from tests.rigs.claude import Claude
from tests.rigs.codex import PLAIN_MODEL, Codex
from tests.rigs.gemini import Gemini, Google
from tests.rigs.openai import OpenAI
from tests.rigs.plugged import Hermes, OpenCode, Pi, marks, output, write_json
from tests.rigs.program import compact_json
from tests.rigs.scripted import call, say

pytestmark = pytest.mark.slow
RULE = "never touch the vendor folder"


def last_cut(released, name):
    return released["printed"][f"epochs {released['sessions'][name]}"]["cuts"][-1]["id"]


def cuts(session):
    return {cut["id"]: (cut["route"], cut["state"]) for cut in compact_json("epochs", session)["cuts"]}


def test_its_claude_code_plugin_cuts_and_recalls(released):
    session, old_cut = released["sessions"]["claude"], last_cut(released, "claude")
    with anthropic.Provider() as provider:
        claude = Claude(provider)
        provider.play(*work(claude, range(20, 28)), [ours("recall", text="output 0 line 50 ")])
        first, *_, last = claude.ask("And on.", resume=session).requests
    wait_for_workers(claude.home)
    assert marks(first) == [old_cut] != marks(last) and not provider.rejected
    assert RULE in last.text and "output 0 line 50 " in last.results[-1]
    assert cuts(session)[old_cut] == ("boundary", "consumed") and cuts(session)[marks(last)[-1]] == ("live", "consumed")
    assert not log_file().exists()


@pytest.mark.parametrize("kind", [OpenCode, Pi, Hermes])
def test_its_other_plugins_replay_cut_and_recall(released, kind):
    session, old_cut = released["sessions"][kind.name], last_cut(released, kind.name)
    config = Path.home() / ".hermes/config.yaml"
    enabling = {key: settings_files.read(config)[key] for key in ("plugins", "context")}
    with OpenAI() as provider:
        client = kind(provider)
        if kind is Hermes:
            write_json(config, json.loads(config.read_text()) | enabling)
        recall = call("compact_recall", {"text": "needle-1001"})
        first, *_, last = client.ask(
            "Again", *map(output, range(9, 15)), recall, say("Done."), session=session
        ).requests
    assert marks(first) == [old_cut] != marks(last) and not first.rejection and not last.rejection
    assert RULE in last.text and "needle-1001" in last.items[-1]["content"]
    assert cuts(session)[marks(last)[-1]] == ("live", "consumed")


@pytest.mark.parametrize("name", ["codex", "gemini"])
def test_a_client_resumes_on_its_appended_cut(released, name):
    session, old_cut = released["sessions"][name], last_cut(released, name)
    with OpenAI() if name == "codex" else Google() as provider:
        client = Codex(provider, model=PLAIN_MODEL) if name == "codex" else Gemini(provider)
        [request] = client.ask("Go on.", say("Done."), session=session).requests
    wait_for_workers(Path.home())
    assert marks(request) == [old_cut] and request.text.count(RULE) == 1 and "needle-1001" not in request.text
    assert cuts(session)[old_cut] == ("boundary", "consumed")


@pytest.mark.parametrize(
    ("name", "hooks_file", "briefs_at"),
    [
        ("codex", ".codex/hooks.json", "SessionStart"),
        ("gemini", ".gemini/extensions/compact/hooks/hooks.json", "BeforeAgent"),
    ],
)
def test_its_hook_commands_still_answer(released, name, hooks_file, briefs_at):
    (transcript := Path.home() / "new.jsonl").touch()
    payload = json.dumps({"session_id": "new", "transcript_path": str(transcript), "cwd": str(Path.cwd())})
    answers = {
        event: subprocess.check_output(group["hooks"][0]["command"], shell=True, input=payload, text=True)
        for event, [group] in json.loads((Path.home() / hooks_file).read_text())["hooks"].items()
    }
    assert RULE in json.loads(answers[briefs_at])["hookSpecificOutput"]["additionalContext"]
    assert not log_file().exists() or not re.search(f"hook {name} .* failed", log_file().read_text())
