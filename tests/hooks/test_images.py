"""The newest request's images come through a cut. An older one gets a ref, and recall gives it back."""

import base64
import json
import re
import struct
import zlib
from pathlib import Path

import pytest

from compact.install.claude import INSTALLER
from compact.install.receipts import install
from tests.hooks.sessions import configure, cut_id_in, ours, wait_for_workers, work
from tests.rigs.codex import PLAIN_MODEL, Codex
from tests.rigs.gemini import Gemini, Google
from tests.rigs.openai import OpenAI
from tests.rigs.plugged import Hermes, OpenCode, OpenCode2, Pi, output
from tests.rigs.program import compact
from tests.rigs.proxy import Agent, Proxy, count_cuts, cut_in
from tests.rigs.scripted import call, run, say


def png(shade):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, rows = struct.pack(">IIBBBBB", 8, 8, 8, 2, 0, 0, 0), zlib.compress((b"\0" + bytes([shade] * 24)) * 8)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


OLD, NEW = png(10), png(200)


def images_in(request):
    """Each PNG in it, in any provider's form."""
    return [base64.b64decode(data) for data in re.findall(r"iVBORw0KGgo[\w+/=]+", json.dumps(request.body))]


def checked_ref(request):
    """Of the older image, in the first request after a cut."""
    assert images_in(request) == [NEW]
    [ref] = re.findall(r"\[image dropped, ref (\w+)\]", request.text)
    assert Path(compact("recall", ref).stdout.strip()).read_bytes() == OLD
    return ref


def with_image(words, image):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(image).decode()}
    return [{"type": "text", "text": words}, {"type": "image", "source": source}]


@pytest.mark.parametrize("route", ["live", "live from the first request", "boundary", "proxy"])
def test_claude_code(bare_claude, provider, route):
    claude, session = bare_claude, []
    configure('policy = "cliff"\nthreshold_tokens = 26000')
    if "live" in route:
        install(INSTALLER, INSTALLER.changes())

    def ask(content, *replies):
        provider.play(*replies)
        client = [claude.binary, "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        command = [*client, "--allowedTools", "Bash", *session]
        line = json.dumps({"type": "user", "message": {"role": "user", "content": content}})
        done = (
            claude.compact("run", "--", *command, stdin=line) if route == "proxy" else claude.run(*command, stdin=line)
        )
        session[:] = "--resume", json.loads(done.stdout.splitlines()[-1])["session_id"]
        wait_for_workers(claude.home)

    if route != "live from the first request":
        ask("Hello.")
    ask(with_image("It looked like this.", OLD))
    ask(with_image("Make it look like this.", NEW), *work(claude, range(12)))
    if route == "boundary":
        compact("apply", session[1])
        ask("Go on.")
    requests = list(filter(cut_id_in, provider.main))
    ref = checked_ref(requests[0])
    assert (images_in(requests[-1]), provider.rejected) == ([NEW], [])
    if route == "live":
        assert cut_id_in(requests[0]) != cut_id_in(requests[-1])
        ask("And the old one?", [ours("recall", ref=ref)])
        assert images_in(provider.main[-1])[-1] == OLD


@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_openais_formats_through_the_proxy(dialect):
    def send(words, image):
        url = f"data:image/png;base64,{base64.b64encode(image).decode()}"
        chat = [{"type": "text", "text": words}, {"type": "image_url", "image_url": {"url": url}}]
        responses = [{"type": "input_text", "text": words}, {"type": "input_image", "image_url": url}]
        agent.say(chat if dialect == "chat" else responses)
        agent.work()

    with OpenAI() as provider, Proxy(provider.url, "--policy", "cliff", "--threshold", "15000") as proxy:
        provider.otherwise, agent = lambda request: run("make test"), Agent(proxy.url, dialect)
        agent.work()
        send("It looked like this.", OLD)
        send("Make it look like this.", NEW)
        if dialect == "chat":
            send("Attached image(s) from tool result:", png(99))
        agent.work(14)
    requests = list(filter(cut_in, provider.requests))
    checked_ref(requests[0])
    assert count_cuts(provider.requests) > 1 and images_in(requests[-1]) == [NEW]


def attaching(client, image):
    """The prompt and the flags with which this client sends an image."""
    path = client.project / f"{len(list(client.project.glob('*.png')))}.png"
    path.write_bytes(image)
    flags = {Codex: [f"--image={path}"], OpenCode: [f"--file={path}", "--thinking"], Hermes: ["--image", str(path)]}
    if type(client) is Gemini:
        return "See this", {}
    flags[OpenCode2] = flags[OpenCode]
    return "See this", {"flags": flags.get(type(client), [f"@{path}"])}


@pytest.mark.parametrize("kind", [Codex, Gemini, OpenCode, OpenCode2, Pi, Hermes])
def test_the_other_assistants(kind, home):
    configure('policy = "cliff"\nthreshold_tokens = 16000')
    with (Google if kind is Gemini else OpenAI)() as provider:
        client = kind(provider, model=PLAIN_MODEL) if kind is Codex else kind(provider)
        is_live = kind not in (Codex, Gemini)
        session = (client.with_plugin() if is_live else client).ask("Hello", say("Hello.")).session_id
        for image, replies in ((OLD, []), (NEW, map(output, range(1, 7)))):
            prompt, options = attaching(client, image)
            turn = client.ask(prompt, *replies, say("Seen."), session=session, **options)
            if kind is Gemini:
                # The headless client attaches no image, so one is added to the request that it recorded.
                part = json.dumps({"inlineData": {"mimeType": "image/png", "data": base64.b64encode(image).decode()}})
                before, typed, after = (
                    (chat := client.transcript(session)).read_text().rpartition('{"text":"See this"}')
                )
                chat.write_text(f"{before}{typed},{part}{after}")
        if not is_live:
            compact("apply", session, "--force")
            turn = client.ask("Go on", say("Done."), session=session)
        first = next(request for request in turn.requests if "[compact cut " in request.text)
        if kind is Hermes:
            # It stores no image, only the path that it was read from.
            assert (images_in(first), images_in(turn.requests[-1]), "/0.png]" in first.text) == ([NEW], [NEW], True)
            assert set(client.cut_states()) == {"consumed"}
        else:
            ref = checked_ref(first)
        if kind in (OpenCode, Pi):
            turn = client.ask("And the old one", call("compact_recall", {"ref": ref}), say("Seen."), session=session)
            assert images_in(turn.requests[-1])[-1] == OLD
    wait_for_workers(home)
