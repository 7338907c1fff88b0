import subprocess

from compact.bench.sandbox import Access, open_sandbox, scratch_folder
from tests.rigs.releases import write


def output_of(sandbox, script):
    with scratch_folder() as folder:
        command, environment = sandbox.around(["sh", "-c", script], folder), sandbox.environment(folder)
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout.split()


def test_it_shows_tools_and_shared_folders_and_nothing_else_of_the_users(bubblewrap, home, on_path):
    names = ["notes", "shop/answer", "shop/.venv/lib/library", "data/table", ".local/share/login"]
    write(home, {name: f"{name}\n" for name in names} | {"shop/.venv/bin/tool": "#!/bin/sh\necho tool\n"})
    (home / "shop/.venv/bin/tool").chmod(0o700)
    on_path("tool", home / "shop/.venv/bin/tool")
    sandbox = open_sandbox(Access(shared=(home / "data",)), [home / "shop"], "")
    script = f"tool; cat {' '.join(str(home / name) for name in names)}"
    assert output_of(sandbox, script) == ["tool", "shop/.venv/lib/library", "data/table"]


def test_only_the_scratch_folder_is_written(bubblewrap, home):
    write(home, {"data/table": "old"})
    sandbox = open_sandbox(Access(shared=(home / "data",)), [], "")
    assert output_of(sandbox, f"echo new > {home}/data/table; echo x > {home}/new; echo own > ~/f; cat ~/f") == ["own"]
    assert [path.read_text() for path in home.rglob("*") if path.is_file()] == ["old"]


def test_a_bubblewrap_that_does_not_work_is_reported_and_not_used(tmp_path, on_path):
    write(tmp_path, {"bwrap": "#!/bin/sh\necho no namespaces >&2; exit 1\n"})
    (tmp_path / "bwrap").chmod(0o700)
    on_path("bwrap", tmp_path / "bwrap")
    sandbox = open_sandbox(Access(), [], "")
    assert "no namespaces" in sandbox.lack
    assert output_of(sandbox, "echo ran") == ["ran"]


def test_variables_are_passed_only_by_name(monkeypatch):
    monkeypatch.setenv("WANTED", "yes")
    monkeypatch.setenv("PRIVATE", "no")
    assert output_of(open_sandbox(Access(variables=("WANTED",)), [], ""), "echo $WANTED $PRIVATE") == ["yes"]
