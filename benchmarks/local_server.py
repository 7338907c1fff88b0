"""One scripted conversation through the proxy to a real llama.cpp server, under several policies.

    python benchmarks/small_model.py smollm2.gguf
    python benchmarks/local_server.py smollm2.gguf [--server llama-server] [--policy P]...

It compares the server's own counters with the ledger and the simulator. The model's answers are not used, so it says
nothing about accuracy. `none` gets a window that holds the whole conversation, and is what the simulator replays.
"""

import argparse
import json
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from compact.history.tokens import CHARS_PER_TOKEN

COMPACT = [sys.executable, "-m", "compact"]
WINDOW_TOKENS, WHOLE_TOKENS, STEPS = 3_072, 8_192, 24
RULE = "Never edit anything under vendor/."
# A model this small does not keep to a format by itself. An ordinary call is stopped after its first token.
SUMMARY_CHARS = 240
GRAMMAR = f'root ::= "<notes>" [a-zA-Z ,.]{{{SUMMARY_CHARS}}} "</notes>"'
WORDS = ("order", "price", "basket", "total", "coupon", "stock", "parcel", "refund", "invoice", "customer", "address")


def conversation():
    """The messages of each call in turn."""
    rng = random.Random(0)
    messages = [
        {"role": "system", "content": "You are a coding agent. Run one command at a time, and read its output."},
        {"role": "user", "content": f"Find out why the checks of the shop fail. {RULE}"},
    ]
    for step in range(STEPS):
        yield list(messages)
        command = f"make check-{WORDS[step % len(WORDS)]}"
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        lines = ("passed: the {} of a {} follows its {} and {}".format(*rng.sample(WORDS, 4)) for _ in range(16))
        messages += [
            {"role": "assistant", "content": f"Next I run {command}.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "\n".join(lines)},
        ]


def fetch(url, body=None):
    headers = {"Content-Type": "application/json", "X-Compact-Session": "benchmark"}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=1_800) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def ask(url, messages):
    body = {"model": "small", "messages": messages, "max_tokens": 1, "grammar": GRAMMAR, "seed": 0, "stream": True}
    return fetch(f"{url}/v1/chat/completions", body)


@contextmanager
def serving(command, home, log):
    """Its address and its process, once /health answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (home / log).open("w") as output:
        process = psutil.Popen(
            [*command, "--port", str(port)], env=environment(home), cwd=home, stdout=output, stderr=output
        )
    try:
        while process.poll() is None:
            with suppress(OSError):
                if fetch(f"http://127.0.0.1:{port}/health")[0] == 200:
                    break
            time.sleep(0.2)
        else:
            sys.exit((home / log).read_text())
        yield f"http://127.0.0.1:{port}", process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        process.wait()


def environment(home):
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    return {"PATH": os.environ["PATH"], "HOME": str(home), "COMPACT_HOME": str(home / "compact"), **threads}


def compact(home, *arguments):
    return json.loads(subprocess.check_output([*COMPACT, *arguments, "--json"], env=environment(home), cwd=home))


@contextmanager
def proxied(options, home, window_tokens, *flags):
    """The addresses of the server and of the proxy, and the server's process. Each run has an empty cache."""
    (home / "compact").mkdir(parents=True, exist_ok=True)
    (home / "compact/config.toml").write_text("[summariser]\ntimeout_seconds = 1800\n")
    server = [
        options.server,
        "-m",
        options.model.resolve(),
        "-t",
        "1",
        "-np",
        "1",
        "-c",
        str(window_tokens),
        "--metrics",
    ]
    with (
        serving(server, home, "server.log") as (upstream, process),
        serving([*COMPACT, "proxy", "--upstream", upstream, *flags], home, "proxy.log") as (proxy, _),
    ):
        yield upstream, proxy, process


def counters(upstream):
    return {
        name: float(value)
        for name, value in re.findall(r"^llamacpp:(\w+) (\S+)", fetch(f"{upstream}/metrics")[1], re.M)
    }


def run(options, home, policy):
    window_tokens = WHOLE_TOKENS if policy == "none" else WINDOW_TOKENS
    with proxied(options, home, window_tokens, "--policy", policy) as (upstream, proxy, process):
        idle_seconds = sum(process.cpu_times()[:2])
        for messages in conversation():
            status, answer = ask(proxy, messages)
            assert status == 200, answer
        # The server has one slot, so this waits for a summary that is still being written.
        while (counted := counters(upstream))["requests_processing"]:
            time.sleep(0.5)
        return counted | {"cpu_seconds": sum(process.cpu_times()[:2]) - idle_seconds}


def ledger_tokens(home):
    script = (
        "from compact.workspace import open_workspace\n"
        "with open_workspace() as workspace:\n"
        "    sessions = workspace.ledger.sessions\n"
        "    print(sum(c.usage.input_tokens for row in sessions.all() for c in sessions.summariser_calls(row.session)))"
    )
    calls = compact(home, "report")["totals"]["input_tokens"]
    return calls + int(subprocess.check_output([sys.executable, "-c", script], env=environment(home)))


def simulated(uncut_home, policy):
    (uncut_home / "compact/config.toml").write_text("" if policy == "none" else f"window_tokens = {WINDOW_TOKENS}\n")
    options = ("--route", "proxy", "--policy", policy, "--summary-tokens", str(round(SUMMARY_CHARS / CHARS_PER_TOKEN)))
    return compact(uncut_home, "simulate", "last", *options)["policies"][0]


def overflow(options, home):
    """With a threshold that is never reached, only the server's refusal can cause a cut."""
    *_, whole = conversation()
    with proxied(options, home, WINDOW_TOKENS, "--policy", "auto", "--threshold", "1M") as (upstream, proxy, _):
        (direct, refusal), (status, _) = ask(upstream, whole), ask(proxy, whole)
        evaluated = counters(upstream)["prompt_tokens_total"]
    print(f"\nThe whole conversation, sent directly: {direct}, {json.loads(refusal)['error']['message']}")
    print(f"Through the proxy: {status}, {evaluated:,.0f} tokens evaluated")
    print(*re.findall(r".* cut .*", (home / "proxy.log").read_text()), sep="\n")
    assert (direct, status) == (400, 200)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--server", default="llama-server")
    parser.add_argument("--policy", action="append")
    parser.add_argument("--keep", type=Path, help="A folder for logs and ledgers. Runs that it holds are not repeated.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        print("| Policy | Cuts | Peak | Server | Ledger | Simulator | Prefill | Output | Server CPU |")
        print("|---|" + "---:|" * 8)
        for policy in dict.fromkeys(["none", *(options.policy or ("window", "cliff", "apec", "auto"))]):
            home = folder / policy
            if not (saved := home / "counters.json").exists():
                saved.write_text(json.dumps(run(options, home, policy)))
            counted, ledger = json.loads(saved.read_text()), ledger_tokens(home)
            real, guess = counted["prompt_tokens_total"], simulated(folder / "none", policy)["uncached_tokens"]
            cuts = sum(cut["state"] == "consumed" for cut in compact(home, "epochs", "last")["cuts"])
            tokens = [f"{counted['n_tokens_max']:,.0f}", f"{real:,.0f}"]
            tokens += [f"{said:,} ({said / real - 1:+z.0%})" for said in (ledger, guess)]
            times = ("prompt_seconds_total", "tokens_predicted_seconds_total", "cpu_seconds")
            print(
                "|",
                " | ".join([f"`{policy}`", str(cuts), *tokens, *(f"{counted[n]:.0f} s" for n in times)]),
                "|",
                flush=True,
            )
        overflow(options, Path(scratch, "overflow"))


if __name__ == "__main__":
    main()
