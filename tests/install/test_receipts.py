import json
import shutil
import stat
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compact.errors import CompactError
from compact.install import settings_files
from compact.install.changes import ListItem, OwnFile, Setting
from compact.install.installer import Installer
from compact.install.receipts import install, uninstall
from compact.locations import state_dir
from tests.rigs.program import compact

OUR_HOOK = {"command": "ours"}
AS_SAVED = {
    "plain.json": '{"model": "opus", "hooks": {"End": [{"command": "mine"}]}}',
    "windows.json": '\ufeff{\r\n\t"model": "缓存",\r\n\t"n": 1.50\r\n}\r\n',
    "blank.json": "\n",
    "commented.toml": '# mine\nmodel = "gpt"  # why\n\n[servers.other]\ncommand = "x"\n',
    "commented.yaml": "# mine\nmodel: 'no'  # why\nhooks:\n  End:\n    - command: mine\n",
}


class Made(Installer):
    program = "made-up"

    def __init__(self, settings, hook=OUR_HOOK):
        self.settings, self.hook = settings, hook

    def config_dir(self):
        return self.settings.parent

    def changes(self):
        return [
            OwnFile(str(self.config_dir() / "plugins/compact/shim.js"), "ours\n"),
            Setting(str(self.settings), ("servers", "compact"), {"args": ["mcp"]}),
            ListItem(str(self.settings), ("hooks", "End"), self.hook),
        ]

    def route(self, version):
        return "live"


def made(home, name, text=None):
    settings = home / "config" / name
    if text is not None:
        settings.parent.mkdir(exist_ok=True)
        settings.write_bytes(text.encode())
    return Made(settings)


def put(installer, **options):
    return install(installer, installer.changes(), **options)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", [*AS_SAVED, "absent.json"])
def test_installing_twice_and_uninstalling_restores_every_byte(home, name):
    installer = made(home, name, AS_SAVED.get(name))
    before, own = snapshot(home), settings_files.read(installer.settings)

    assert len(put(installer)) == 3
    settings, once = settings_files.read(installer.settings), snapshot(home)
    assert settings["servers"]["compact"] == {"args": ["mcp"]}
    assert settings["hooks"]["End"] == [*own.get("hooks", {}).get("End", []), OUR_HOOK]
    assert settings.get("model") == own.get("model")
    assert put(installer) == []
    assert snapshot(home) == once

    assert len(uninstall(installer)) == 3
    assert snapshot(home) == before
    assert uninstall(installer) == []


@pytest.mark.parametrize("name", ["commented.toml", "commented.yaml", "windows.json"])
def test_comments_and_line_ends_are_kept(home, name):
    installer = made(home, name, AS_SAVED[name])
    put(installer)
    assert installer.settings.read_bytes().startswith("".join(AS_SAVED[name].splitlines(True)[:2]).encode())


@given(st.dictionaries(st.sampled_from(["model", "theme", "缓存"]), st.integers() | st.text(), min_size=1))
def test_what_the_user_changed_since_survives_reinstalling_and_uninstalling(home, added):
    installer = made(home, "plain.json", AS_SAVED["plain.json"])
    put(installer)
    settings = json.loads(installer.settings.read_text()) | added
    settings["hooks"]["End"].append({"command": "later"})
    installer.settings.write_text(json.dumps(settings))
    put(installer)
    uninstall(installer)
    hooks = {"End": [{"command": "mine"}, {"command": "later"}]}
    assert json.loads(installer.settings.read_text()) == {"model": "opus", "hooks": hooks} | added


def test_a_new_installation_replaces_the_old_ones_entries(home):
    installer = made(home, "s.json")
    put(installer)
    put(Made(installer.settings, {"command": "moved"}))
    assert settings_files.read(installer.settings)["hooks"] == {"End": [{"command": "moved"}]}


def test_a_value_that_we_replaced_comes_back_and_one_that_the_user_replaced_stays(home):
    installer = made(home, "s.json", '{"servers": {"compact": "earlier"}}')
    put(installer)
    installer.settings.write_text(installer.settings.read_text() + "\n")
    uninstall(installer)
    assert settings_files.read(installer.settings) == {"servers": {"compact": "earlier"}}

    put(installer)
    installer.settings.write_text('{"servers": {"compact": "edited"}}')
    uninstall(installer)
    assert settings_files.read(installer.settings) == {"servers": {"compact": "edited"}}


def test_uninstalling_works_after_our_state_was_deleted(home):
    installer = made(home, "plain.json", AS_SAVED["plain.json"])
    put(installer)
    shutil.rmtree(state_dir())
    uninstall(installer)
    assert settings_files.read(installer.settings) == json.loads(AS_SAVED["plain.json"])
    assert list(installer.config_dir().iterdir()) == [installer.settings]


def test_a_linked_settings_file_stays_a_link_with_its_mode(home):
    installer, target = made(home, "s.json", ""), home / "dotfiles.json"
    target.write_text("{}")
    target.chmod(0o644)
    installer.settings.unlink()
    installer.settings.symlink_to(target)
    put(installer)
    assert installer.settings.is_symlink()
    assert "compact" in target.read_text()
    assert stat.S_IMODE(target.stat().st_mode) == 0o644


@pytest.mark.parametrize(
    "text", ["{broken", "[]", '{"hooks": 3}', '{"hooks": {"End": {}}}', "[" * 10**5, "// a\n{}"], ids=range(6)
)
def test_settings_that_cannot_be_edited_safely_stop_everything(home, text):
    installer = made(home, "s.json", text)
    before = snapshot(home)
    with pytest.raises(CompactError, match=r"s\.json"):
        put(installer)
    assert snapshot(home) == before


@pytest.mark.parametrize(
    ("assistant", "name"),
    [
        ("opencode", ".config/opencode/plugins/compact.js"),
        ("pi", ".pi/agent/extensions/compact/index.js"),
        ("gemini", ".gemini/extensions/compact/gemini-extension.json"),
        ("hermes", ".hermes/plugins/compact/__init__.py"),
        ("claude", ".claude/skills/compact/hooks/register.js"),
    ],
)
def test_a_users_plugin_of_the_same_name_is_neither_overwritten_nor_removed(home, assistant, name):
    (home / name).parent.mkdir(parents=True)
    (home / name).write_text("mine")
    before = snapshot(home)
    assert "something of yours" in compact("install", assistant, status=1).output
    assert "not installed" in compact("uninstall", assistant).output
    assert snapshot(home) == before


def test_an_older_installation_whose_receipt_is_lost_is_still_replaced(home):
    compact("install", "gemini")
    once = snapshot(home)
    for path in home.rglob("*.json"):
        path.write_text(path.read_text().replace(sys.executable, "/moved/python"))
    shutil.rmtree(state_dir())
    compact("install", "gemini")
    assert snapshot(home) == once


def test_a_yaml_file_of_nothing_but_comments_keeps_them(home):
    installer = made(home, "config.yaml", "# model: x\n\n# proxy: y")
    put(installer)
    assert installer.settings.read_text().startswith("# model: x\n\n# proxy: y\nservers:")


def test_a_dry_run_writes_nothing(home):
    assert len(put(made(home, "s.json"), dry_run=True)) == 3
    assert snapshot(home) == {}


@pytest.mark.parametrize(
    "text",
    [
        'servers.other.command = "x"\nmodel = "gpt"\n[features]\nhooks = true',
        'hooks.Start = []\nservers.other.command = "x"  # why\nmodel = "gpt"\n',
        'servers = { other = { command = "x" } }\nmodel = "gpt"\n',
        '[servers.other]\ncommand = "x"\n[features]\nhooks = true\n[servers.last]\ncommand = "y"\n',
    ],
    ids=["dotted", "dotted twice", "inline", "scattered"],
)
def test_every_way_to_write_a_toml_table_keeps_its_meaning(home, text):
    installer, own = made(home, "s.toml", text), tomllib.loads(text)
    put(installer)
    installed = tomllib.loads(installer.settings.read_text())
    assert installed.pop("servers") == own["servers"] | {"compact": {"args": ["mcp"]}}
    assert installed.pop("hooks") == own.get("hooks", {}) | {"End": [OUR_HOOK]}
    assert installed == {key: value for key, value in own.items() if key not in ("servers", "hooks")}

    installer.settings.write_text("# added since\n" + installer.settings.read_text())
    uninstall(installer)
    assert tomllib.loads(installer.settings.read_text()) == own


def test_a_table_of_ours_that_the_client_added_to_is_still_ours(home):
    installer = made(home, "s.toml", 'model = "gpt"\n')
    put(installer)
    approved = installer.settings.read_text() + '\n[servers.compact.tools.recall]\napproval_mode = "approve"\n'
    installer.settings.write_text(approved)

    assert put(installer) == [] and installer.settings.read_text() == approved
    assert len(uninstall(installer)) == 3
    assert tomllib.loads(installer.settings.read_text()) == {"model": "gpt"}


def test_the_claude_plugin_needs_no_readable_settings(home):
    settings, text = home / ".claude/settings.json", '{\n  // mine\n  "model": "opus",\n}\n'
    settings.parent.mkdir()
    settings.write_text(text)

    assert "settings.json is not plain JSON" in compact("install", "claude", "--statusline", status=1).output
    assert "Installed" in compact("install", "claude").output
    assert (settings.parent / "skills/compact/hooks/register.js").is_file()
    compact("uninstall", "claude")
    assert list(settings.parent.iterdir()) == [settings] and settings.read_text() == text
