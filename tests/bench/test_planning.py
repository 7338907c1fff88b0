"""What `run` does before it spends anything. The assistant here only tells its version."""

import json
import os
import pty
import subprocess

import pytest

from compact.bench.plans import Shard, plan_run, setup_of
from compact.bench.sandbox import Access
from compact.bench.transition import open_transition
from compact.config import load_config
from compact.locations import config_file
from tests.rigs.claude import MODEL
from tests.rigs.program import COMMAND, compact
from tests.rigs.releases import repository, write

pytestmark = pytest.mark.slow
RUN = ("bench", "run", "--model", MODEL, "--max-usd", "5")


@pytest.fixture(autouse=True)
def claude(tmp_path, on_path, monkeypatch):
    path = tmp_path / "tools/claude"
    write(path.parent, {path.name: "#!/bin/sh\necho '2.1.358 (Claude Code)'\n"})
    path.chmod(0o700)
    on_path("claude", path)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    return path


def refusal(prepared, *options):
    stderr = compact(*RUN, prepared, *options, status=1).stderr
    assert not (prepared / "trials").exists()
    return stderr


def test_without_a_terminal_it_needs_yes(prepared):
    said = refusal(prepared, "--no-sandbox")
    assert all(words in said for words in ("2 of 2 trials", "$5.00", "no sandbox", "add --yes"))


@pytest.mark.parametrize(("answer", "starts"), [("\n", False), ("y\n", True)])
def test_on_a_terminal_it_asks(prepared, answer, starts):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer.encode())
    done = subprocess.run([*COMMAND, *RUN, prepared], stdin=terminal, capture_output=True, text=True, timeout=120)
    os.close(keyboard), os.close(terminal)
    assert "Start? [y/N]" in done.stderr
    assert (prepared / "trials").exists() == starts == ("`claude` failed: it exited" in done.stderr)


def test_an_unknown_price_is_refused_until_the_user_gives_one(prepared):
    assert "price of 'homemade' is unknown" in refusal(prepared, "--model", "homemade", "--yes")
    write(config_file().parent, {"config.toml": "[prices.homemade]\ninput = 1\noutput = 2\n"})
    assert "add --yes" in refusal(prepared, "--model", "homemade")


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, ("--policy", "best"), "There is no policy"),
        ({}, ("--window", "50000"), "--threshold"),
        ({}, ("--window", "100000", "--output-reserve", "100000"), "smaller than the window"),
        ({"requests.json": '[\n"one"\n"two"]'}, (), "before line 3, column 1"),
        ({"requests.json": '{"request": ["one"]}'}, (), "unknown field `request`"),
        ({"requests.json": '{"steps": [], "version": 2}'}, (), "Upgrade compact"),
        ({"requests.json": '[" "]'}, (), "holds no request"),
        ({"requests.json": '["é"]'.encode("cp1252")}, (), "not UTF-8"),
        ({"requests.json": "[" * 100_000}, (), "is not a JSON list of requests"),
        ({"workspace/src/shop.py": "solved"}, (), "no longer the base"),
        ({"hidden/transition.json": None}, (), "not a prepared transition"),
        ({"hidden/transition.json": '{"version": 2}'}, (), "Upgrade compact"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(prepared, files, options, message):
    write(prepared, files)
    assert message in refusal(prepared, "--yes", *options)


def test_it_needs_a_key_a_new_enough_client_and_a_test_command(prepared, tmp_path, claude, monkeypatch):
    compact("bench", "prepare", repository(tmp_path / "shop"), "--base", "v1.0.0", "--target", "v1.1.0", "--out", "out")
    assert "--test-command" in refusal(tmp_path / "out", "--yes")
    claude.write_text("#!/bin/sh\necho 2.1.99\n")
    assert "this is 2.1.99" in refusal(prepared, "--yes")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "Set ANTHROPIC_API_KEY" in refusal(prepared, "--yes")


@pytest.mark.parametrize(
    "saved",
    [
        '{"version": 1, "requests": ["Add é.", "", "Fix\nthat."]}',
        '{"requests": ["Add é.", "Fix\\nthat."]}'.encode("utf-16"),
        '\ufeff[\r\n\r\n "Add é. ",\r\n "Fix\r\nthat."\r\n]\r\n',
    ],
)
def test_requests_are_read_as_people_save_them(prepared, saved):
    write(prepared, {"requests.json": saved})
    assert open_transition(prepared).requests == ("Add é.", "Fix\nthat.")


def test_requests_can_be_edited_only_before_the_first_trial(prepared):
    write(prepared, {"requests.json": "\ufeff" + json.dumps(["Do it all."], indent=1).replace("\n", "\r\n")})
    assert "2 requests in all" in compact(*RUN, prepared, "--yes", status=1).stderr
    write(prepared, {"requests.json": json.dumps(["Do it all, with a hint."])})
    assert "has changed since the first trial" in compact(*RUN, prepared, "--yes", status=1).stderr


def test_shards_share_out_every_trial_once(prepared):
    config = load_config()
    common = {"setup": setup_of(config, "claude", MODEL, 60), "config": config, "access": Access(False), "cap_usd": 1}

    def trials(policies, shard):
        return [(job.key.policy, job.key.repeat) for job in plan_run([prepared], policies, 2, shard, **common).jobs]

    assert trials(["none", "auto"], Shard()) == [("auto", 1), ("none", 1), ("none", 2), ("auto", 2)]
    assert trials(["none", "auto"], Shard(1, 2)) == [("auto", 1), ("none", 2)]
    assert trials(["AUTO,none", "auto"], Shard(2, 2)) == [("none", 1), ("auto", 2)]
