import json
import tomllib

import pytest

from compact.bench.git import Repository, TreeStore
from compact.bench.hidden_tests import Graft
from compact.bench.transition import Suite
from tests.rigs.releases import BASE, TARGET, git, repository, write

SHARED = {
    "setup.cfg": "[metadata]\nname = shop\n\n[tool:pytest]\naddopts = -x\n",
    "package.json": '{"scripts": {"test": "jest"}, "main": "a.js"}',
    "Makefile": "test:\n\tpytest\n",
    "ci/check.sh": "pytest\n",
}


@pytest.fixture
def grafted(tmp_path):
    """From an agent's edits to the files that are tested, and the edits that were ignored."""
    source = repository(tmp_path / "shop", BASE | SHARED)
    base, target = (git(source, "rev-parse", f"{tag}^{{tree}}") for tag in ("v1.0.0", "v1.1.0"))
    store = TreeStore.holding(tmp_path / "store", Repository(source), base, target)
    store.check_out(base, workspace := tmp_path / "workspace")

    def grafted(edits, **suite):
        write(workspace, edits)
        graft, tree = Graft(store, base, target, Suite(**suite)), store.snapshot(workspace, base)
        store.check_out(graft.onto(tree), folder := tmp_path / "grafted")
        files = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
        return files, graft.ignored_edits(tree)

    return grafted


UNTOUCHED = BASE | SHARED | {name: text for name, text in TARGET.items() if name.startswith("tests/")}


def test_source_changes_count(grafted):
    edits = {"src/shop.py": "new", "src/shop/testing.py": "a module", "src/latest.py": "", "Makefile": "all:\n"}
    files, ignored = grafted(edits | {"carrier.cfg": None}, command="python -m pytest --doctest-modules src/shop.py")
    assert files == {name: text for name, text in (UNTOUCHED | edits).items() if name != "carrier.cfg"}
    assert ignored == []


def test_edits_to_tests_and_to_whatever_runs_them_do_not(grafted):
    names = """
        tests/test_double.py tests/data.json src/Conftest.py pytest.ini tox.ini src/sitecustomize.py pytest/__main__.py
        pluggy.py json.py x.egg-info/entry_points.txt web/cart.test.ts cart_test.go jest.config.js Makefile ci/check.sh
    """
    edits = dict.fromkeys(names.split(), "changed") | {"tests/test_total.py": None}
    assert grafted(edits, command="make test && ./ci/check.sh") == (UNTOUCHED, sorted(edits))


def test_of_a_shared_file_only_the_test_settings_are_replaced(grafted):
    edits = {
        "pyproject.toml": '[project]\nname = "new"\nentry-points.pytest11.x = "y"\n[tool]\npytest.addopts = "-p x"',
        "setup.cfg": "[metadata]\nname = new\n[tool:pytest]\naddopts = -p x\n",
        "package.json": '{"scripts": {"test": "true"}, "main": "b.js", "jest": {"setupFiles": ["x"]}}',
    }
    files, ignored = grafted(edits)
    pyproject = tomllib.loads(files["pyproject.toml"])
    assert (pyproject["project"]["name"], pyproject["tool"]) == ("new", tomllib.loads(BASE["pyproject.toml"])["tool"])
    assert "pytest11" not in files["pyproject.toml"]
    assert files["setup.cfg"].strip() == SHARED["setup.cfg"].replace("shop", "new").strip()
    assert json.loads(files["package.json"]) == {"scripts": {"test": "jest"}, "main": "b.js"}
    assert ignored == sorted(edits)


def test_a_shared_file_with_other_changes_stays_as_it_was_written(grafted):
    text = "# A comment\n" + BASE["pyproject.toml"].replace("made-up", "new")
    assert grafted({"pyproject.toml": text}) == (UNTOUCHED | {"pyproject.toml": text}, [])


def test_a_broken_or_deleted_shared_file_is_the_targets(grafted):
    assert grafted({"pyproject.toml": "[", "setup.cfg": None, "package.json": "[]"})[0] == UNTOUCHED


def test_a_file_in_place_of_the_tests_folder_gives_way(grafted, tmp_path):
    write(tmp_path / "workspace", {"tests/test_total.py": None})
    (tmp_path / "workspace/tests").rmdir()
    assert grafted({"tests": "a file"})[0] == UNTOUCHED


def test_the_user_can_move_the_line(grafted):
    files, ignored = grafted({"checks/a.py": "x", "src/test/client.py": "x"}, paths=("checks/", "!src/test/**"))
    assert (files, ignored) == (UNTOUCHED | {"src/test/client.py": "x"}, ["checks/a.py"])


def test_the_agents_git_settings_and_inner_repositories_change_nothing(grafted, tmp_path):
    for folder in ("workspace", "workspace/vendor"):
        git(tmp_path, "init", "-q", folder)
    edits = {".gitattributes": "* text=auto eol=crlf ident\n", "new.txt": "$Id$\n"}
    assert grafted(edits | {".git/info/exclude": "*\n"})[0] == UNTOUCHED | edits
