"""One short session for each client and route. It passes only if the provider receives a request with a cut."""

import re
import shutil
import time
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from compact.assistants import adapter_named
from compact.history.cuts import Route
from compact.install import program
from compact.install.installer import installer_named
from compact.selftest.clients import client_named
from compact.selftest.provider.script import Request, ScriptedProvider, run, say
from compact.selftest.scratch import PATIENCE_SECONDS, Failure, Scratch, last_words
from compact.wording import tokens

Way = Literal["watch", "install", "run", "proxy"]
"""The command by which a user takes a route."""

_REQUEST = "Read the parts and never edit the vendor folder"
_STEPS, _LINES = 7, 200
_CONFIG = """\
policy = "cliff"
threshold_tokens = 12000

[policies.cliff]
keep_steps = 1
min_gain_share = 0.1

[wiki]
learn = false
"""
_MARK = re.compile(r"\[compact cut ([0-9a-f]{12})\]")


class Check(Struct, frozen=True):
    assistant: str
    version: str
    route: Route
    through: Way


class Result(Check, frozen=True):
    arrived: bool
    detail: str


def checks_for(name: str, version: str) -> Iterator[Check]:
    adapter = adapter_named(name)
    if adapter.cuts_at_boundaries:
        yield Check(name, version, "boundary", "watch")
    yield Check(name, version, "live" if adapter.cuts_live else "boundary", "install")
    if client_named(name).speaks_to_proxy:
        yield Check(name, version, "proxy", "run" if adapter.programs else "proxy")


def perform(check: Check, provider: ScriptedProvider, scratch: Scratch) -> Result:
    try:
        arrived, detail = True, _perform(check, provider, scratch)
    except Failure as failure:
        refusal = f" The provider refused a request: {provider.rejections[-1]}" if provider.rejections else ""
        logged = f" Our log ends: {words}" if (words := last_words(scratch.state / "compact.log")) else ""
        arrived, detail = False, f"{failure}".strip() + refusal + logged
    scratch.stop()
    return Result(check.assistant, check.version, check.route, check.through, arrived, detail)


def _perform(check: Check, provider: ScriptedProvider, scratch: Scratch) -> str:
    installer = installer_named(check.assistant)
    if check.through == "install" and installer.route(check.version) != check.route:
        # A scratch home has no account, so it would not show what the user's own forbids.
        raise Failure(" ".join(problem.what for problem in installer.problems(check.version)))
    (scratch.state / "config.toml").write_text(_CONFIG, encoding="utf-8")
    for step in range(_STEPS):
        (scratch.project / f"part{step}.txt").write_text(
            "".join(f"{_line(step, number)}\n" for number in range(_LINES)), encoding="utf-8"
        )
    # `cat` is also a command of PowerShell's.
    provider.script(*(run(f"cat part{step}.txt") for step in range(_STEPS)), say("Read."))
    url = _start_proxy(scratch, provider.url) if check.through == "proxy" else provider.url
    scratch.environment |= client_named(check.assistant).configure(scratch.home, url)
    if check.through == "install":
        scratch.compact("install", check.assistant)

    _take_turn(check, scratch, _REQUEST)
    if not _turns(provider):
        raise Failure("It sent no request to the loopback provider. A managed setting may send them elsewhere.")
    if not any(_line(0, _LINES // 2) in request.text for request in _turns(provider)):
        raise Failure("It did not run the scripted commands, so there was nothing to cut.")
    scratch.wait_for_workers()
    if check.through == "install" and not (scratch.state / "heard" / check.assistant).exists():
        raise Failure("It never called us, so it did not load what `compact install` wrote.")
    if check.route == "boundary":
        _cut_and_resume(check, scratch)
    return _judge(provider, scratch)


def _line(step: int, number: int) -> str:
    return f"part {step} line {number} of the made-up parser"


def _start_proxy(scratch: Scratch, upstream: str) -> str:
    process, _, errors = scratch.start(program.command("proxy", "--upstream", upstream, "--port", "0"))
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (listening := re.search(rb"Listening on (\S+) ", errors.read_bytes())):
        if process.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"The proxy did not start. {last_words(errors)}")
        time.sleep(0.05)
    return listening[1].decode()


def _take_turn(check: Check, scratch: Scratch, prompt: str, session_id: str = "") -> None:
    name, client = installer_named(check.assistant).program, client_named(check.assistant)
    command = [shutil.which(name) or name, *client.arguments(prompt, session_id, check.version)]
    command += client.hook_options if check.through == "install" else ()
    scratch.run(f"`{name}`", program.command("run", "--", *command) if check.through == "run" else command)


def _cut_and_resume(check: Check, scratch: Scratch) -> None:
    sessions = [session for session in scratch.compact("report")["sessions"] if session["calls"]]
    if not sessions:
        raise Failure("We found no call in its transcripts, so it stores them in a place or format that is new to us.")
    if check.through == "watch" and not (applied := scratch.compact("apply", sessions[0]["id"]))["applied"]:
        raise Failure(f"The session was not cut: {applied['reason']}.")
    _take_turn(check, scratch, "Go on", sessions[0]["id"])


def _judge(provider: ScriptedProvider, scratch: Scratch) -> str:
    turns = _turns(provider)
    first = next((index for index, request in enumerate(turns) if _MARK.search(request.text)), 0)
    if not first:
        raise Failure("No request carried a cut.")
    before, cut = turns[first - 1], turns[first]
    if any(request.rejection for request in turns):
        raise Failure("The cut broke a request.")
    if _REQUEST not in cut.text:
        raise Failure("The request with the cut lost the user's words.")
    if _line(0, _LINES // 2) in cut.text:
        raise Failure("The request with the cut still held what the cut had dropped.")
    sessions = scratch.compact("report")["sessions"]
    states = {one["id"]: one["state"] for session in sessions for one in session["cuts"]}
    # Within a turn, the request would also have grown by one more step.
    growth = turns[1].prompt_tokens - turns[0].prompt_tokens if first <= _STEPS else 0
    sizes = f"{tokens(before.prompt_tokens + growth)} to {tokens(cut.prompt_tokens)} tokens"
    return sizes if states.get(_MARK.findall(cut.text)[-1]) == "consumed" else f"{sizes}, but `report` omits it"


def _turns(provider: ScriptedProvider) -> Sequence[Request]:
    return [request for request in provider.requests if request.offers_tools]
