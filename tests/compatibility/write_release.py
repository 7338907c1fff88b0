"""Writes `0.1.0.tar.xz`: a user's home and state as the release at commit 19c9200 left them, and what it printed.

    git clone . /tmp/release && cd /tmp/release && git checkout 19c9200 && make .venv/.dev clients
    tests/offline.sh .venv/bin/python CHECKOUT/tests/compatibility/write_release.py

`compact` and `tests` below are that release's. The sessions are made up: real clients against loopback providers.
"""

import inspect
import json
import os
import shutil
import subprocess
import sys
import tarfile
from functools import partial
from pathlib import Path

import click
import msgspec

sys.path.insert(0, str(Path.cwd()))

from compact import __version__, api
from compact.assistants import adapter_named
from compact.cli import program
from compact.engine.config import Config
from compact.hooks.installer import installer_named
from compact.hooks.installing import installed_changes
from compact.policies import POLICIES, policy_named
from tests.hooks.sessions import configure, wait_for_workers, work
from tests.rigs import anthropic, plugged
from tests.rigs.claude import Claude
from tests.rigs.codex import PLAIN_MODEL, Codex
from tests.rigs.gemini import Gemini, Google
from tests.rigs.openai import OpenAI
from tests.rigs.program import compact, compact_json
from tests.rigs.proxy import Agent, Proxy, cut_in
from tests.rigs.scripted import run, say
from tests.rigs.transcripts import long_session

ROOT = Path("/tmp/compact-released")
"""Hashes of paths name wikis and receipts, so the tests unpack it in the same place."""
HOME, STATE, PYTHON = ROOT / "home", ROOT / "state", ROOT / "bin/python"
CHECKOUT, ARCHIVE = Path.cwd(), Path(__file__).resolve().with_name(f"{__version__}.tar.xz")
REQUEST = "Count the lines. From now on, never touch the vendor folder."
CLIENTS = ("claude", "codex", "gemini", "opencode", "pi", "hermes")
NEEDLES = dict.fromkeys(CLIENTS, "needle-1001") | {"claude": "output 0 line 50 "}
# These keep the clients' own prompts, which are their makers' text, out of the transcripts.
CLAUDE_FLAGS = ("--system-prompt", "Do as you are asked.", "--tools", "Bash", "--disable-slash-commands")
CODEX_SETTINGS = """\
model_instructions_file = "instructions.md"
include_permissions_instructions = false
skills.include_instructions = false
"""
CONFIG = """\
version = 1
policy = "cliff"
threshold_tokens = 22000
output_reserve_tokens = 16000
theme = "light"

[policies.cliff]
keep_steps = 2

[prices."house-model"]
input = 0.6
output = 2.5

[summariser]
kind = "extractive"

[wiki]
brief = true

[proxy]
keep_days = 36500
"""


def enter_scratch_home():
    shutil.rmtree(ROOT, ignore_errors=True)
    for folder in (HOME / "project", HOME / ".claude", PYTHON.parent):
        folder.mkdir(parents=True)
    subprocess.run(["git", "init", "-q", HOME / "project"], check=True)
    PYTHON.write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    PYTHON.chmod(0o755)
    sys.executable = str(PYTHON)
    os.environ.clear()
    os.environ.update(HOME=str(HOME), COMPACT_HOME=str(STATE), PATH="/usr/local/bin:/usr/bin:/bin", LANG="C.UTF-8")
    os.chdir(HOME / "project")
    (HOME / ".claude/settings.json").write_text('{\n    "cleanupPeriodDays": 36500\n}\n')
    # OpenCode would wait for npm.
    (HOME / ".config/opencode/node_modules").mkdir(parents=True)
    sdk = {"dependencies": {"@opencode-ai/plugin": "*"}}
    plugged.write_json(HOME / ".config/opencode/package.json", sdk)
    plugged.write_json(HOME / ".config/opencode/package-lock.json", {"packages": {"": sdk}})


def claude_session():
    """Cut live, and then at its boundary."""
    with anthropic.Provider() as provider:
        client = Claude(provider)
        compact("install", "claude", "--statusline")
        provider.play(*work(client, range(14)))
        session = client.ask(REQUEST, *CLAUDE_FLAGS).session
        provider.play(*work(client, range(14, 18)))
        wait_for_workers(HOME)
        client.ask("Go on.", *CLAUDE_FLAGS, resume=session, COMPACT_POLICY="none")
    wait_for_workers(HOME)
    compact("apply", session, "--force")
    return session


def boundary_session(name, provider_type, client_type):
    with provider_type() as provider:
        client = client_type(provider)
        if name == "codex":
            (client.home / "instructions.md").write_text("Do as you are asked.")
            config = client.home / "config.toml"
            config.write_text(CODEX_SETTINGS + config.read_text())
        session = client.ask(REQUEST, *map(plugged.output, range(1, 6)), say("Counted.")).session_id
    compact("apply", session, "--force")
    compact("install", name)
    return session


def live_session(client_type):
    with OpenAI() as provider:
        client = client_type(provider).with_plugin()
        turn = client.ask(REQUEST, *map(plugged.output, range(1, 9)), say("Counted."))
        assert plugged.marks(turn.requests[-1])
    wait_for_workers(HOME)
    return turn.session_id


def proxied_conversation():
    with OpenAI() as provider, Proxy(provider.url) as proxy:
        provider.otherwise = lambda request: run("make test")
        agent = Agent(proxy.url, "chat")
        while not (provider.requests and cut_in(provider.requests[-1])):
            agent.work()
        agent.work()
    return {"messages": agent.messages, "last_sent": provider.requests[-1].items}


def deleted_session():
    """With an undone cut and a consumed summary. Only the ledger and the wiki are left of it."""
    transcript = long_session(cwd=HOME / "project")
    compact("apply", transcript.id, "--force")
    compact("undo", transcript.id)
    compact("apply", transcript.id, "--force", "--policy", "summary")
    transcript.resume(8_000)
    transcript.user("Go on.")
    transcript.work(2)
    transcript.assistant("Done.")
    compact("watch", "--once")
    compact("report")
    transcript.path.unlink()
    return transcript.id


def fill_wiki():
    compact("wiki", "add", "The parser reads its grammar from grammar.peg.", "--label", "fact")
    compact("wiki", "add", "Never deploy on a Friday.", "--label", "rule")
    compact("wiki", "forget", compact_json("search", "Friday")[0]["path"])
    (Path(compact("wiki", "path").stdout.strip()) / "releasing.md").write_text("# Releasing\n\nTag the zeppelin.\n")
    compact("wiki", "add", "提交之前一定要先运行测试。", "--label", "fact")


def flags(command, words=()):
    yield (
        " ".join(words),
        [flag for one in command.params for flag in (*one.opts, *one.secondary_opts) if flag[0] == "-"],
    )
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from flags(command.get_command(None, name), (*words, name))


def interface():
    methods = {name: getattr(api.Compactor, name) for name in ("__init__", "apply", "recall")}
    defaults = msgspec.to_builtins(Config(policies={name: policy_named(name).settings_type() for name in POLICIES}))
    return {
        "flags": dict(flags(program)),
        "config": defaults,
        "names": api.__all__,
        "parameters": {name: list(inspect.signature(method).parameters) for name, method in methods.items()},
    }


def printed(sessions):
    commands = [
        "report",
        "wiki list",
        "wiki lint",
        "search vendor",
        "doctor",
        f"simulate {sessions['claude']} --policy cliff",
        f"apply {sessions['claude']} --dry-run",
        "install codex --dry-run",
        "uninstall codex --dry-run",
        *(f"epochs {session}" for session in sessions.values()),
    ]
    return {command: compact_json(*command.split()) for command in commands}


def kept_files():
    yield from (file for file in STATE.rglob("*") if file.is_file() and file.suffix != ".sample")
    yield from (
        HOME / ".gemini/projects.json",
        HOME / ".codex/instructions.md",
        *HOME.glob(".gemini/*/*/.project_root"),
    )
    for name in CLIENTS:
        yield from (Path(change.path) for change in installed_changes(installer_named(name)))
        yield from (
            file for path in map(Path, adapter_named(name).find()) for file in path.parent.glob(f"{path.name}*")
        )


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    enter_scratch_home()
    configure(CONFIG)
    sessions = {
        "claude": claude_session(),
        "codex": boundary_session("codex", OpenAI, partial(Codex, model=PLAIN_MODEL)),
        "gemini": boundary_session("gemini", Google, Gemini),
        **{kind.name: live_session(kind) for kind in (plugged.OpenCode, plugged.Pi, plugged.Hermes)},
    }
    proxied = proxied_conversation()
    sessions["deleted"] = deleted_session()
    fill_wiki()
    facts = {"sessions": sessions, "proxied": proxied, "printed": printed(sessions), **interface()}
    refs = {name: compact_json("recall", "--grep", text, sessions[name])[0]["ref"] for name, text in NEEDLES.items()}
    facts["recalled"] = {ref: compact("recall", ref).stdout for ref in refs.values()}
    (ROOT / "facts.json").write_text(json.dumps(facts))
    pack()
    shutil.rmtree(ROOT)


def pack():
    private = {str(path.resolve()).encode() for path in (CHECKOUT, CHECKOUT / ".clients", Path(sys.base_prefix))}
    with tarfile.open(ARCHIVE, "w:xz") as tar:
        for file in sorted({ROOT / "facts.json", *kept_files()}):
            assert not [path for path in private if path in file.read_bytes()], f"{file} names a path of this machine"
            tar.add(file, file.relative_to(ROOT), filter=anonymous)


if __name__ == "__main__":
    main()
