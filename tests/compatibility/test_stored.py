"""What release 0.1.0 stored opens whole, and what it offered is still there."""

import inspect
from pathlib import Path

import pytest
import tomlkit

from compact import api
from compact.cli import program
from compact.config import load_config
from compact.locations import config_file, ledger_file, log_file, state_dir
from tests.rigs import wikis
from tests.rigs.openai import OpenAI
from tests.rigs.program import compact, compact_json
from tests.rigs.proxy import Agent, Proxy

COUNTS = ("calls", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def keys_in(value, prefix=""):
    if isinstance(value, dict):
        return {key for name, inner in value.items() for key in (prefix + name, *keys_in(inner, f"{prefix}{name}."))}
    return set().union(*(keys_in(item, prefix) for item in value)) if isinstance(value, list) else set()


def counts_and_cuts(report):
    return {
        session["id"]: ([session[name] for name in COUNTS], [(cut["id"], cut["state"]) for cut in session["cuts"]])
        for session in report["sessions"]
    }


def without_nulls(table):
    return {k: without_nulls(v) if isinstance(v, dict) else v for k, v in table.items() if v is not None}


def test_the_ledger_keeps_every_call_and_cut_even_of_a_deleted_transcript(released):
    report, before = compact_json("report"), released["printed"]["report"]
    assert counts_and_cuts(report) == counts_and_cuts(before)
    [deleted] = [session for session in report["sessions"] if session["id"] == released["sessions"]["deleted"]]
    assert not Path(deleted["path"]).exists() and deleted["cut_saving_tokens"] > 0
    compact("watch", "--once")
    assert counts_and_cuts(compact_json("report")) == counts_and_cuts(before)
    assert not list(state_dir().rglob("*.damaged-*")) and not log_file().exists()


def test_a_new_ledger_counts_no_call_of_an_appended_cut_twice(released):
    ledger_file().unlink()
    now, before = (counts_and_cuts(report) for report in (compact_json("report"), released["printed"]["report"]))
    del before[released["sessions"]["deleted"]]
    assert {id: counts for id, (counts, _) in now.items()} == {id: counts for id, (counts, _) in before.items()}


def test_its_refs_give_the_same_text(released):
    assert {ref: compact("recall", ref).stdout for ref in released["recalled"]} == released["recalled"] != {}


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_its_appended_cut_is_undone_by_one_more_append(released, name):
    session = released["sessions"][name]
    path = Path(released["printed"][f"epochs {session}"]["session"]["path"])
    before = path.read_bytes()
    compact("undo", session)
    assert path.read_bytes().startswith(before) and path.stat().st_size > len(before)
    assert compact_json("epochs", session)["cuts"][-1]["state"] == "undone"


def test_the_proxy_replays_its_cut(released):
    sent = released["proxied"]["last_sent"]
    with OpenAI() as provider, Proxy(provider.url) as proxy:
        agent = Agent(proxy.url, "chat")
        agent.messages = released["proxied"]["messages"]
        assert agent.send()[0] == 200
    assert provider.requests[-1].items[: len(sent)] == sent and "[compact cut " in str(sent)


def test_its_wiki_is_searched_and_added_to_and_loses_nothing(released):
    folder = Path(compact("wiki", "path").stdout.strip())
    head, own_page = wikis.git(folder, "rev-parse", "HEAD").strip(), (folder / "releasing.md").read_bytes()
    compact("watch", "--once")
    compact("wiki", "add", "The build needs make.")

    fields = ("id", "statement", "label", "status")
    now, before = (
        {tuple(page.get(field) for field in fields) for page in pages if page["id"]}
        for pages in (compact_json("wiki", "list"), released["printed"]["wiki list"])
    )
    assert before < now and "Friday" not in str(now)
    for query, words in {"vendor": "never touch", "zeppelin": "Tag the zeppelin", "运行测试": "提交之前"}.items():
        assert words in compact_json("search", query)[0]["snippet"]
    assert compact_json("wiki", "lint") == []
    assert (folder / "releasing.md").read_bytes() == own_page
    assert head in wikis.git(folder, "rev-list", "HEAD")


def test_its_config_means_the_same_and_each_of_its_keys_is_taken(released):
    config = load_config()
    policy, settings = config.chosen()
    assert (policy.name, settings.threshold_tokens, settings.keep_steps) == ("cliff", 22_000, 2)
    assert (config.prices["house-model"].output, config.theme, config.proxy.keep_days) == (2.5, "light", 36_500)
    config_file().write_text(tomlkit.dumps(without_nulls(released["config"])))
    assert [load_config().chosen(name)[0].name for name in released["config"]["policies"]] == [
        *released["config"]["policies"]
    ]


def test_its_json_keys_are_still_printed(released):
    for command, before in released["printed"].items():
        assert keys_in(before) - keys_in(compact_json(*command.split())) == set(), command


def test_its_commands_flags_and_functions_are_still_there(released):
    for line, flags in released["flags"].items():
        command = program
        for word in line.split():
            command = command.get_command(None, word)
        assert set(flags) <= {flag for one in command.params for flag in (*one.opts, *one.secondary_opts)}, line
    assert all(hasattr(api, name) for name in released["names"])
    for method, parameters in released["parameters"].items():
        assert set(parameters) <= set(inspect.signature(getattr(api.Compactor, method)).parameters)


@pytest.mark.parametrize("is_installed_again", [False, True])
def test_its_installations_are_taken_out_whole(released, is_installed_again):
    home = Path.home()
    for assistant in released["printed"]["doctor"]["assistants"]:
        if is_installed_again:
            compact("install", assistant["name"])
        compact("uninstall", assistant["name"])
    assert [path for path in home.rglob("compact*") if path.is_file() or any(path.iterdir())] == []
    assert (home / ".claude/settings.json").read_text() == '{\n    "cleanupPeriodDays": 36500\n}\n'
    assert not (home / ".codex/hooks.json").exists()
    assert "mcp_servers" not in (home / ".codex/config.toml").read_text()
    assert "compact" not in (home / ".hermes/config.yaml").read_text()
