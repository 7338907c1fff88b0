"""One conversation, as each real client writes it."""

import json
import shutil
import time
from functools import partial
from pathlib import Path

from filelock import FileLock

from compact.assistants import adapter_named
from tests.rigs import anthropic, plugged
from tests.rigs.adapters import billed
from tests.rigs.claude import Claude
from tests.rigs.codex import Codex
from tests.rigs.gemini import Gemini, Google
from tests.rigs.openai import OpenAI
from tests.rigs.scripted import run, say

FIRST_REQUEST = "Count the lines in naïve.txt"
RULE = "Never touch the vendor folder"
TURNS = [
    (FIRST_REQUEST, ["seq 1001 2000", "cat missing.txt"], "Counted."),
    (RULE, ["seq 3001 4000"], "Understood."),
]


def scripted_conversation(provider_type, client_type):
    with provider_type() as provider:
        client, session = client_type(provider), None
        for prompt, commands, answer in TURNS:
            session = client.ask(prompt, *map(run, commands), say(answer), session=session).session_id
        return session, billed([request for request in provider.requests if request.offers_tools])


def claude_conversation():
    with anthropic.Provider() as provider:
        client, session = Claude(provider), None
        for prompt, commands, answer in TURNS:
            provider.play(*([anthropic.bash(command)] for command in commands), [anthropic.text(answer)])
            session = client.ask(prompt, resume=session).session
        fields = ("input_tokens", "output_tokens", "cache_read_input_tokens")
        return session, (len(provider.main), *(sum(r.usage[name] for r in provider.main) for name in fields))


CLIENTS = {
    "claude": claude_conversation,
    "codex": partial(scripted_conversation, OpenAI, Codex),
    "opencode": partial(scripted_conversation, OpenAI, plugged.OpenCode),
    "gemini": partial(scripted_conversation, Google, Gemini),
    "pi": partial(scripted_conversation, OpenAI, plugged.Pi),
    "hermes": partial(scripted_conversation, OpenAI, plugged.Hermes),
}


def recorded(name, tmp_path_factory):
    """Puts its transcripts in the test's home, and gives its id, bill and start. Each client runs once in a run."""
    home, own = Path.home(), tmp_path_factory.getbasetemp()
    saved = (own.parent if own.name.startswith("popen-gw") else own) / f"recorded-{name}"
    facts = saved.with_suffix(".json")
    with FileLock(saved.with_suffix(".lock")):
        if not facts.exists():
            began_at, (session_id, bill) = time.time(), CLIENTS[name]()
            for path in map(Path, adapter_named(name).find()):
                for file in path.parent.glob(f"{path.name}*"):
                    (saved / file.relative_to(home)).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(file, saved / file.relative_to(home))
            facts.write_text(json.dumps([session_id, bill, began_at]))
    shutil.copytree(saved, home, dirs_exist_ok=True)
    session_id, bill, began_at = json.loads(facts.read_text())
    return session_id, tuple(bill), began_at
