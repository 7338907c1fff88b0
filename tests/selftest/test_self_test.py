"""`compact doctor --self-test`, with the real clients and with ones that are broken on purpose."""

import json
import os
import shlex
import shutil

import pytest

from compact.install.versions import WITHHELD, withheld_file
from compact.selftest.checks import Check, perform
from compact.selftest.clients import client_named
from compact.selftest.scratch import Scratch
from tests.rigs.clients import installed
from tests.rigs.program import compact, wait_until_gone

pytestmark = pytest.mark.slow
WATCH, PLUGIN, HOOKS = ("boundary", "watch"), ("live", "install"), ("boundary", "install")
RUN, PROXY = ("proxy", "run"), ("proxy", "proxy")
PI = ["node/bin/node", "pi/node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js"]
CLIENTS = {
    "claude": (["node_modules/@anthropic-ai/claude-code-*/claude"], [WATCH, PLUGIN, RUN]),
    "codex": (["node_modules/@openai/codex-*/vendor/*/bin/codex"], [WATCH, HOOKS, RUN]),
    "gemini": (["node/bin/node", "node_modules/@google/gemini-cli/bundle/gemini.js"], [WATCH, HOOKS]),
    "opencode": (["node_modules/opencode-*-*/bin/opencode"], [PLUGIN, PROXY]),
    "opencode 2": (["opencode2/node_modules/@opencode/cli-*/bin/opencode"], [PLUGIN, PROXY]),
    "pi": (PI, [PLUGIN, PROXY]),
    "hermes": (["hermes/bin/hermes"], [PLUGIN, PROXY]),
}


@pytest.fixture
def put_on_path(tmp_path, monkeypatch):
    """Makes a shell script the only assistant on the PATH."""
    for name in ("bin", "tmp"):
        (tmp_path / name).mkdir()
    for tool in ("cat", "sh", "bash", "git", "env", "ps"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool) or tool)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))

    def put(name, script):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o700)

    return put


def real(name):
    return shlex.join(str(installed(pattern)) for pattern in CLIENTS[name][0])


def failure(name, route, through):
    with client_named(name).provider() as provider, Scratch(provider.url) as scratch:
        result = perform(Check(name, "", route, through), provider, scratch)
    assert not result.arrived
    return result.detail


@pytest.mark.parametrize("name", CLIENTS)
def test_a_cut_arrives_on_every_route(name, put_on_path):
    put_on_path(name.split()[0], f'exec {real(name)} "$@"')
    checks = json.loads(compact("doctor", "--self-test", "--json").stdout)["checks"]
    assert [(check["route"], check["through"]) for check in checks if check["arrived"]] == CLIENTS[name][1]
    assert all(check["version"] for check in checks)
    assert not [check for check in checks if "omits" in check["detail"]]


def test_a_client_that_loads_no_plugin_fails(put_on_path):
    put_on_path("pi", f'exec {real("pi")} --no-extensions "$@"')
    assert failure("pi", *PLUGIN) == "It never called us, so it did not load what `compact install` wrote."


def test_a_client_that_moved_its_transcripts_fails_at_the_boundary(put_on_path, tmp_path):
    put_on_path("codex", f'{real("codex")} "$@" && {shutil.which("rm", path=os.defpath)} -rf "$CODEX_HOME/sessions"')
    assert "place or format that is new to us" in failure("codex", *WATCH)


def test_a_client_that_ignores_an_appended_cut_fails(put_on_path):
    # Before a resume, it drops whatever was appended since it quit.
    script = f"""\
for file in "$CODEX_HOME"/sessions/*/*/*/*.jsonl; do [ -f "$file.kept" ] && cat "$file.kept" > "$file"; done
{real("codex")} "$@" || exit
for file in "$CODEX_HOME"/sessions/*/*/*/*.jsonl; do cat "$file" > "$file.kept"; done"""
    put_on_path("codex", script)
    assert failure("codex", *WATCH) == "No request carried a cut."


def test_a_route_that_the_users_account_withholds_does_not_pass():
    withheld_file().parent.mkdir(parents=True)
    withheld_file().touch()
    assert failure("claude", *PLUGIN) == WITHHELD


def test_the_client_sees_nothing_of_the_users_and_nothing_is_left(put_on_path, home, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "the-users-own")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    sleep, seen = shutil.which("sleep", path=os.defpath), tmp_path / "seen"
    script = f"""\
[ "$1" = --version ] && exit
env >> {seen}; {sleep} 600 & echo $! >> {tmp_path}/pids
echo 'Unknown option [--yolo]' >&2; exit 3"""
    put_on_path("gemini", script)
    printed = compact("doctor", "--self-test", "--assistant", "Gemini", status=1).stdout
    assert "2 routes failed" in printed and "`gemini` exited with status 3. Unknown option [--yolo]" in printed
    assert "the-users-own" not in seen.read_text() and str(home) not in seen.read_text().replace(
        "USERBASE=" + str(home), ""
    )
    assert [*home.iterdir(), *(tmp_path / "tmp").iterdir()] == [] and not (tmp_path / "compact").exists()
    wait_until_gone([int(pid) for pid in (tmp_path / "pids").read_text().split()])


def test_without_a_client_it_says_so(put_on_path):
    assert "none of these commands is on the PATH" in compact("doctor", "--self-test", status=1).stderr
    assert "goes with --self-test" in compact("doctor", "--assistant", "pi", status=2).stderr
