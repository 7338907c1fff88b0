"""Repositories with no changelog, with files that a build writes, and with tests that import what nobody asked for."""

import pytest

from compact.bench.sandbox import Sandbox
from compact.bench.scores import Scorer
from compact.bench.transition import open_transition
from tests.rigs.program import compact, compact_json
from tests.rigs.releases import QUICK_PYTEST, git, prepare, repository, write

pytestmark = pytest.mark.slow
REFS = ("--base", "v1.0.0", "--target", "v1.1.0")
CHANGELOG = "## 1.1.0\n\n- `total` ignores None.\n"
OLD_SOURCE = "def total(prices):\n    return sum(prices)\n"
NEW_SOURCE = "def total(prices):\n    return sum(filter(None, prices))\n"
OLD_TESTS = "".join(f"def test_old_{n}():\n    assert total([{n}, 1]) == {n + 1}\n" for n in range(3))
NEW_TEST = "def test_none():\n    assert total([None, 1]) == 1\n"
HELPER = "import math\ndef _cents(usd: float) -> int:\n    return math.floor(100 * usd)\n"
BASE = {"src/shop/__init__.py": OLD_SOURCE, "tests/test_shop.py": f"from shop import total\n{OLD_TESTS}"}
TARGET = {
    "CHANGELOG.md": CHANGELOG,
    "src/shop/__init__.py": NEW_SOURCE,
    "tests/test_shop.py": BASE["tests/test_shop.py"] + NEW_TEST,
}


def verdict_on(folder, files):
    transition = open_transition(folder)
    layout, manifest = transition.layout, transition.manifest
    write(layout.workspace, files)
    tree = layout.store.snapshot(layout.workspace, manifest.base.tree)
    return Scorer(layout.store, manifest, Sandbox()).verdict(tree, manifest.expected)


def test_without_a_changelog_the_titles_are_the_requests(tmp_path):
    source = tmp_path / "shop"
    source.mkdir()
    git(source, "init", "-q")

    def commit(title, path):
        write(source, {path: title})
        git(source, "add", "-A")
        git(source, "commit", "-qm", title)

    def merge(message, *titles):
        git(source, "checkout", "-qB", "side")
        for title in titles:
            commit(title, "side.py")
        git(source, "checkout", "-q", "main")
        git(source, "merge", "-q", "--no-ff", "-m", message, "side")

    commit("Before the base", "a.py")
    git(source, "tag", "v1.0.0")
    commit("Add coupons (#12)", "a.py")
    merge("Merge pull request #13 from someone/side\n\nRound prices to cents", "wip", "fix typo")
    merge("Merge branch 'side' into 'main'\n\n支持人民币\n\nSee merge request shop/shop!4", "more wip")
    merge("Merge branch 'side'", "Refuse negative prices")
    commit("Try something", "b.py")
    git(source, "revert", "--no-edit", "HEAD")
    for path in ("README.md", "docs/conf.py", "tests/test_a.py", ".github/workflows/ci.yml", "uv.lock"):
        commit(f"Change {path}", path)
    commit("Drop Python 3.8", "a.py")
    commit("chore: bump version to 1.1.0", "a.py")
    git(source, "tag", "v1.1.0")
    assert compact_json("bench", "prepare", source, *REFS, "--out", "out")["requests"] == [
        "Add coupons",
        "Round prices to cents",
        "支持人民币",
        "Refuse negative prices",
        "Drop Python 3.8",
    ]


def built_project(folder, settings, module):
    imports = f"from .{module} import version\n"
    base = BASE | {"pyproject.toml": settings, ".gitignore": f"{module}.py\n"}
    sides = (side | {"src/shop/__init__.py": imports + side["src/shop/__init__.py"]} for side in (base, TARGET))
    return repository(folder, *sides)


def test_a_version_module_is_written_for_the_agent_and_for_the_tests(tmp_path):
    settings = '[tool.hatch.build.hooks.vcs]\nversion-file = "src/shop/_version.py"\n'
    result = prepare(built_project(tmp_path / "shop", settings, "_version"), "out")
    assert (result["generated"], len(result["tests"]["to_keep"])) == (["src/shop/_version.py"], 3)
    assert 'version = "1.0.0"' in (tmp_path / "out/workspace/src/shop/_version.py").read_text()
    assert verdict_on(tmp_path / "out", {"src/shop/__init__.py": f"from . import _version\n{NEW_SOURCE}"}) == ([], [])


def test_another_built_file_is_named_by_its_import_error_and_can_be_given(tmp_path):
    source = built_project(tmp_path / "shop", "", "_built")
    command = ("bench", "prepare", source, *REFS, "--out", "out", "--test-command", f"{QUICK_PYTEST}; seq 50")
    assert "ModuleNotFoundError: No module named 'shop._built'" in compact(*command, status=1).stderr
    assert "Build it first" in compact(*command, "--generated", "src/shop/_built.py", status=1).stderr
    write(source, {"src/shop/_built.py": "version = 1\n"})
    assert "must keep passing: 3" in compact(*command, "--generated", "src/shop/_built.py").stdout


def test_a_private_helper_that_the_tests_import_earns_nothing_and_costs_nothing(tmp_path):
    tests = f"from shop import _cents, total\n{OLD_TESTS}{NEW_TEST}def test_cents():\n    assert _cents(1) == 100\n"
    target = TARGET | {"src/shop/__init__.py": NEW_SOURCE + HELPER, "tests/test_shop.py": tests}
    result = prepare(repository(tmp_path / "shop", BASE, target), "out")
    assert result["tests"] == {
        "to_fix": ["tests.test_shop::test_none"],
        "to_keep": [f"tests.test_shop::test_old_{n}" for n in range(3)],
        "left_out": ["tests.test_shop::test_cents"],
    }
    only_the_helper = verdict_on(tmp_path / "out", {"src/shop/__init__.py": OLD_SOURCE + HELPER})
    assert only_the_helper == (["tests.test_shop::test_none"], [])
    assert verdict_on(tmp_path / "out", {"src/shop/__init__.py": NEW_SOURCE}) == ([], [])


def test_the_agent_is_given_the_signatures_that_no_request_names(tmp_path):
    target = TARGET | {
        "src/shop/carts.py": "LIMIT = 4471\nclass Cart:\n    def add(self, item, n=1):\n        return 4471\n",
        "tests/test_carts.py": "import shop.carts as c\ndef test_cart():\n    assert c.Cart().add(1) == c.LIMIT\n",
    }
    result = compact_json("bench", "prepare", repository(tmp_path / "shop", BASE, target), *REFS, "--out", "out")
    assert result["interface"] == ["shop.carts.Cart", "shop.carts.LIMIT"]
    (request,) = result["requests"]
    assert all(words in request for words in ("ignores None", "# src/shop/carts.py", "def add(self, item, n=1):"))
    assert "4471" not in request


def test_old_tests_in_a_file_that_still_cannot_be_loaded_are_left_out(tmp_path):
    target = TARGET | {"tests/test_shop.py": f"{TARGET['tests/test_shop.py']}total([None])\n"}
    result = prepare(repository(tmp_path / "shop", BASE, target), "out")
    assert (result["tests"]["to_fix"], len(result["tests"]["left_out"])) == (["tests.test_shop::test_none"], 3)
