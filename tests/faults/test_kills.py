"""The watcher, the hooks and the proxy are killed 200 times, all at once on one ledger, while clients write."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing, suppress
from http.client import HTTPException
from random import Random

import pytest

from compact.assistants import adapter_named
from compact.locations import ledger_file, log_file, state_dir
from compact.wiki.places import wiki_folder
from tests.faults.victims import Victim
from tests.hooks.sessions import configure
from tests.rigs import anthropic
from tests.rigs.claude import MODEL, Claude
from tests.rigs.codex import Codex
from tests.rigs.openai import OpenAI
from tests.rigs.program import Watch, compact, compact_json, wait_until
from tests.rigs.proxy import Agent, count_cuts
from tests.rigs.scripted import run, say
from tests.rigs.transcripts import Transcript, long_session, tool_use

pytestmark = pytest.mark.slow
AT_BOUNDARIES = ("intake", "cut", "append", "pages", "commit")
KILLS = {
    **{("watcher", phase): 14 for phase in AT_BOUNDARIES},
    **{("hook", phase): 12 for phase in (*AT_BOUNDARIES, "live cut")},
    **{("proxy", "plan"): 20, ("proxy", "proxy cut"): 14, ("proxy", "record"): 24},
}
TURNS_IN_A_SESSION = 8
REAL_TURNS = 5
PATIENCE_SECONDS = 180


class Witness:
    """Fails if a file ever does anything but grow."""

    def __init__(self, path):
        self.path, self.seen = path, b""

    def check(self):
        earlier, self.seen = self.seen, self.path.read_bytes()
        assert self.seen.startswith(earlier)


class Writer:
    """Writes as Claude Code does: it lists itself as running, and resumes from the end of the file."""

    def __init__(self, claude, random):
        folder = claude.config / "projects" / re.sub(r"\W|_", "-", str(claude.project))
        self.transcript = Transcript(cwd=claude.project, folder=folder)
        self.entry = claude.config / "sessions" / f"{self.transcript.id}.json"
        self.entry.parent.mkdir(exist_ok=True)
        self.names = ["".join(random.choices("bcdfghklmnprt", k=8)) for _ in range(3)]
        self.prompts, self.calls, self.witness = [], [], Witness(self.transcript.path)

    def turn(self):
        transcript = self.transcript
        self.entry.write_text(json.dumps({"pid": os.getpid(), "sessionId": transcript.id}))
        if self.prompts:
            transcript.resume(transcript.prompt_tokens)
        rule = "Never edit {} or {} or {}.".format(*self.names)
        self.prompts.append(f"Go on with part {len(self.prompts)}." if self.prompts else rule)
        transcript.user(self.prompts[-1])
        for _ in range(5):
            call = tool_use("Bash", command=f"cat part{len(self.calls)}.txt")
            self.calls.append(transcript.assistant(call, model=MODEL))
            transcript.result(call, f"line of part {len(self.calls)}\n" * 500)
        self.calls.append(transcript.assistant("Done.", model=MODEL))
        self.witness.check()
        self.entry.unlink()


class Lane:
    """Kills one process after another, and keeps it busy until then."""

    def __init__(self, name, claude, folder):
        self.random, self.claude, self.output = Random(name), claude, folder / f"{name}.out"
        self.writers, self.agents, self.kills = [], [], Counter()

    def kill(self, kind, phases):
        for phase in phases:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while getattr(self, kind)(phase) != -signal.SIGKILL:
                assert time.monotonic() < deadline, f"no {kind} reached its point in {phase}"
            assert "Traceback" not in self.output.read_text(), self.output.read_text()
            self.kills[kind, phase] += 1

    def watcher(self, phase):
        victim = Victim(phase, self.random, "compact", "watch", "--plain", output=self.output)
        return self._keep_busy(victim, self._write, pause_seconds=0.8)

    def hook(self, phase):
        transcript = self._write().transcript
        if phase == "live cut":
            question = {"session_id": transcript.id, "transcript_path": str(transcript.path), "cwd": transcript.cwd}
            (stdin := self.output.with_suffix(".in")).write_text(json.dumps(question | {"newest_row": transcript.leaf}))
            command, options = ("compact", "hook", "claude", "decide"), {"stdin": stdin}
        else:
            command, options = ("compact.hooks.worker", "ended", "claude", transcript.id, transcript.path), {}
        victim = Victim(phase, self.random, *command, output=self.output, **options)
        return self._keep_busy(victim, lambda: None, pause_seconds=1)

    def proxy(self, phase):
        command = ("compact", "proxy", "--upstream", self.upstream.url, "--port", 0)
        victim = Victim(phase, self.random, *command, output=self.output)
        url = wait_until(lambda: re.search(r"Listening.*?(http://127.0.0.1:\d+)", self.output.read_text()))[1]

        def step():
            if not self.agents or self.agents[-1].steps == 25:
                self.agents.append(Agent(url, headers={"X-Agent": str(len(self.agents))}))
            self.agents[-1].url = url
            with suppress(OSError, HTTPException):
                self.agents[-1].work()

        return self._keep_busy(victim, step)

    def _write(self):
        if not self.writers or len(self.writers[-1].prompts) == TURNS_IN_A_SESSION:
            self.writers += [Writer(self.claude, self.random) for _ in range(2)]
        writer = min(self.writers[-2:], key=lambda writer: len(writer.prompts))
        writer.turn()
        return writer

    def _keep_busy(self, victim, work, pause_seconds=0):
        deadline = time.monotonic() + PATIENCE_SECONDS
        try:
            while (code := victim.poll(pause_seconds)) is None:
                assert time.monotonic() < deadline, self.output.read_text()
                work()
        finally:
            victim.kill()
        assert code in (0, -signal.SIGKILL), self.output.read_text()
        return code


def real_turn(claude, codex, prompt, sessions=(None, None), steps=5):
    commands = [f"seq {number}0001 {number}1500" for number in range(1, steps + 1)]
    claude.provider.play(
        *([anthropic.thinking("Count."), anthropic.bash(c)] for c in commands), [anthropic.text("Ok.")]
    )
    turns = (
        claude.ask(prompt, resume=sessions[0]),
        codex.ask(prompt, *map(run, commands), say("Ok."), session=sessions[1]),
    )
    return (turns[0].session, turns[1].session_id), [turn.requests[0] for turn in turns]


def test_two_hundred_kills_break_nothing(tmp_path):
    configure('policy = "cliff"\nthreshold_tokens = 12000')
    with anthropic.Provider() as provider, anthropic.Provider() as upstream, OpenAI() as openai:
        upstream.answer = lambda request: [anthropic.thinking(f"At {len(upstream.requests)}."), anthropic.bash("make")]
        claude, codex = Claude(provider), Codex(openai)
        prompts = [f"Count, for the time number {number}." for number in range(REAL_TURNS)]
        sessions, _ = real_turn(claude, codex, prompts[0])
        witnesses = [Witness(claude.transcript(sessions[0])), Witness(codex.transcript(sessions[1]))]

        lanes, jobs = [], []
        with ThreadPoolExecutor(4) as pool:
            for kind, number in (("watcher", 2), ("hook", 1), ("proxy", 1)):
                phases = [phase for (victim, phase), kills in KILLS.items() if victim == kind for _ in range(kills)]
                Random(kind).shuffle(phases)
                for part in range(number):
                    lanes.append(Lane(f"{kind}-{part}", claude, tmp_path))
                    lanes[-1].upstream = upstream
                    jobs.append(pool.submit(lanes[-1].kill, kind, phases[part::number]))
            for number, prompt in enumerate(prompts[1:], 1):
                wait_until(lambda n=number: lanes[0].kills.total() >= 7 * n or jobs[0].done(), seconds=900)
                real_turn(claude, codex, prompt, sessions)
                for witness in witnesses:
                    witness.check()
        for job in jobs:
            job.result()
        assert sum((lane.kills for lane in lanes), Counter()) == KILLS and sum(KILLS.values()) == 200
        writers = [writer for lane in lanes for writer in lane.writers if writer.prompts]

        with Watch(tmp_path):
            pass
        compact("watch", "--once")
        check_ledger(writers, sessions, provider, openai, upstream, lanes[-1].agents)
        check_wiki(claude.project, writers)
        check_resumes(claude, codex, writers, sessions, prompts)
        for witness in [*witnesses, *(writer.witness for writer in writers)]:
            witness.check()
        assert not provider.rejected and not upstream.rejected and not openai.rejections
    assert not log_file().exists() or "Traceback" not in log_file().read_text()


def test_a_kill_while_the_ledger_is_first_made_leaves_one_that_works(tmp_path):
    long_session(2)
    codes = []
    for seed in range(12):
        victim = Victim("first start", Random(seed), "compact", "report", output=tmp_path / "output")
        codes.append(victim.poll(PATIENCE_SECONDS))
        assert compact_json("report")["totals"]["calls"] == 3 and not list(state_dir().glob("*.damaged-*"))
        shutil.rmtree(state_dir())
    assert codes.count(-signal.SIGKILL) >= 6


def check_ledger(writers, sessions, provider, openai, upstream, agents):
    report = compact_json("report")
    calls = {session["id"]: session["calls"] for session in report["sessions"] if session["assistant"] != "proxied"}
    real = dict(zip(sessions, (len(provider.main), len(openai.requests)), strict=True))
    assert calls == {writer.transcript.id: len(writer.calls) for writer in writers} | real
    with closing(sqlite3.connect(ledger_file())) as ledger:
        assert ledger.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        keys = ledger.execute("SELECT key FROM calls JOIN sessions ON number = session WHERE assistant = 'proxied'")
        proxied = Counter(key.partition(":")[0] for (key,) in keys)
        cuts = Counter(ledger.execute("SELECT json_extract(record, '$.route'), state FROM cuts"))
    assert not list(ledger_file().parent.rglob("*.damaged-*"))
    assert cuts["boundary", "consumed"] and cuts["proxy", "consumed"] and not cuts["boundary", "ready"]

    # The proxy learns a call's usage from its answer, so a kill can lose the call that it had not yet written down.
    answered = Counter(request.reply["id"] for request in upstream.requests)
    assert proxied <= answered and (answered - proxied).total() <= 2 * sum(n for k, n in KILLS.items() if "proxy" in k)
    print(f"{(answered - proxied).total()} of {answered.total()} proxied calls were not recorded")
    for agent in agents:
        count_cuts([r for r in upstream.requests if r.headers["x-agent"] == agent.headers["X-Agent"]])


def check_wiki(project, writers):
    folder = wiki_folder(str(project), "")
    with chdir(project):
        compact("wiki", "add", "The build needs make.")
        assert compact_json("wiki", "lint") == []
    rules = [path.read_text() for path in (folder / "findings").iterdir()]
    assert [sum(writer.prompts[0] in rule for rule in rules) for writer in writers] == [1] * len(writers)
    subprocess.run(["git", "fsck", "--no-dangling"], cwd=folder, check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=folder) == b""


def check_resumes(claude, codex, writers, sessions, prompts):
    for writer in writers:
        history = adapter_named("claude").read(writer.transcript.session)
        assert [step.id for step in history.steps] == writer.calls
    for request in real_turn(claude, codex, "Finish.", sessions, steps=0)[1]:
        assert [request.text.count(prompt) for prompt in prompts] == [1] * len(prompts)

    were_cut = [writer for writer in writers if b"compact_boundary" in writer.witness.seen]
    carried = 0
    for writer in Random(0).sample(were_cut, 4):
        [request] = claude.ask("Finish.", resume=writer.transcript.id).requests
        assert [request.text.count(prompt) for prompt in writer.prompts] == [1] * len(writer.prompts)
        carried += "[compact cut " in request.text
    assert carried
