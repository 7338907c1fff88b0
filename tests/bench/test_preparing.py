import json
import subprocess
import sys

import pytest

from tests.rigs import releases
from tests.rigs.program import compact
from tests.rigs.releases import BASE, FEATURES, QUICK_PYTEST, TARGET, git, prepare, repository

pytestmark = pytest.mark.slow
REFS = ("--base", "v1.0.0", "--target", "v1.1.0")

WRITES_JUNIT = """\
result() { printf '<testcase classname="c" name="%s">%s</testcase>' "$1" "$2"; }
check() { if eval "$2"; then result "$1" ""; else result "$1" "<failure/>"; fi; }
{
echo '<testsuites><testsuite name="s">'
check old true
check new 'grep -q double src/shop.py'
check never false
result skipped '<skipped/>'
$EXTRA
echo '</testsuite></testsuites>'
} > "$1"
"""


def shell_project(folder, extra=""):
    return repository(folder, target=TARGET | {"check.sh": WRITES_JUNIT.replace("$EXTRA", extra)})


def state_of(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_the_workspace_is_the_base_and_holds_nothing_of_the_target(tmp_path):
    odd = {".gitattributes": "* text=auto\n*.cfg export-ignore\n", "名 字.txt": "a\n", ".gitignore": "*.log\n"}
    source = repository(tmp_path / "shop", BASE | odd)
    releases.write(source, {"src/shop.py": "uncommitted"})
    before = state_of(source)
    result = compact("bench", "prepare", source, *REFS, "--out", "deep/out")
    assert state_of(source) == before
    assert "--test-command" in result.stderr

    workspace = tmp_path / "deep/out/workspace"
    assert {name: (workspace / name).read_text() for name in BASE | odd} == BASE | odd
    assert git(workspace, "rev-list", "--all", "--count") == "1"
    assert git(workspace, "status", "--porcelain") == git(workspace, "tag") == git(workspace, "remote") == ""
    objects = git(workspace, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split()
    of_base = git(source, "rev-list", "--objects", "--no-object-names", "v1.0.0^{tree}").split()
    assert {*objects} == {*of_base, git(workspace, "rev-parse", "HEAD")}
    stored = json.loads((tmp_path / "deep/out/requests.json").read_text())
    assert (stored["version"], len(stored["requests"])) == (1, 4)
    assert (tmp_path / "deep/out").stat().st_mode & 0o077 == 0

    git(workspace, "apply", "../hidden/target.patch")
    assert {name: (workspace / name).read_text() for name in TARGET} == TARGET


def test_pytest_tells_the_tests_to_fix_from_those_to_keep(prepared):
    expected = json.loads((prepared / "hidden/transition.json").read_text())["expected"]
    assert expected["to_fix"] == sorted(f"tests.test_{name}::test_{name}" for name in FEATURES)
    assert expected["to_keep"] == ["tests.test_total::test_total"]


@pytest.mark.parametrize(
    ("command", "options"),
    [("sh check.sh {junit}", ()), ("mkdir out && sh ./check.sh out/r.xml", ("--junit", "out/*.xml", "--no-sandbox"))],
)
def test_any_runner_that_writes_junit_xml_will_do(tmp_path, command, options):
    result = prepare(shell_project(tmp_path / "shop"), "out", *options, command=command)
    assert result["tests"] == {
        "to_fix": ["s::c::new"],
        "to_keep": ["s::c::old"],
        "left_out": ["s::c::never", "s::c::skipped"],
    }


def prepare_flaky(tmp_path, failing_runs, status=0):
    """With one test for each number, which fails in that run only."""
    runs = tmp_path / "runs"
    checks = [f"check flaky{number} '[ $(wc -l < {runs}) -ne {number} ]'" for number in failing_runs]
    source = shell_project(tmp_path / "shop", "\n".join([f"echo >> {runs}", *checks]))
    options = ("--no-sandbox", "--json", "--test-command", "sh check.sh {junit}")
    return compact("bench", "prepare", source, *REFS, "--out", "out", *options, status=status)


def test_a_test_that_is_flaky_in_any_run_is_left_out(tmp_path):
    tests = json.loads(prepare_flaky(tmp_path, [2, 3, 5]).stdout)["tests"]
    assert (tests["to_fix"], tests["to_keep"]) == (["s::c::new"], ["s::c::old"])


def test_a_target_that_never_scores_100_percent_is_refused(tmp_path):
    assert "does not score 100%" in prepare_flaky(tmp_path, [5, 6, 7], status=1).stderr


def test_the_ways_to_the_answer_are_reported(tmp_path):
    installed = {"pyproject.toml": '[project]\nname = "msgspec"\n'}
    source = repository(tmp_path / "shop", target=TARGET | installed | {"check.sh": WRITES_JUNIT})
    result = prepare(source, "out", "--no-sandbox", command=f"{sys.executable} -V; sh check.sh {{junit}}")
    ways = {way["name"]: way for way in result["ways_to_the_answer"]}
    assert [name for name, way in ways.items() if way["status"] != "open"] == ["git history"]
    assert {"network", "caches", "model's memory", "hidden tests"} < set(ways)
    assert "msgspec" in ways["installed copies"]["detail"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--base", "1.0.0"), "Its newest tags are v1.1.0, v1.0.0"),
        (("--base", "--all"), "has no commit"),
        (("--base", "v1.1.0"), "the same files"),
        (("--base", "v1.1.0", "--target", "v1.0.0"), "Swap"),
        (("--out", "shop"), "not an empty folder"),
        (("--junit", "../*.xml"), "inside the project"),
        (("--env", "TOKEN=secret"), "is set: TOKEN\n"),
        (("--test-command", "echo no such runner; exit 127"), "no such runner"),
        (("--test-command", "echo '<broken' > {junit}"), "wrote no JUnit XML"),
        (("--test-command", f"{QUICK_PYTEST} tests/test_total.py"), "nothing to score"),
        (("--test-command", "sleep 600", "--test-timeout", "0.5"), "were stopped on the target"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(tmp_path, scratch, options, message):
    source = repository(tmp_path / "shop")
    before = set(tmp_path.iterdir())
    assert message in compact("bench", "prepare", source, *REFS, "--out", "out", *options, status=1).stderr
    assert set(tmp_path.iterdir()) == before
    assert not list(scratch.iterdir())


def test_a_bare_repository_and_the_variables_of_a_git_hook(tmp_path, monkeypatch):
    subprocess.run(["git", "clone", "-q", "--bare", repository(tmp_path / "shop"), "shop.git"], check=True)
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    assert "shop v1.0.0..v1.1.0" in compact("bench", "prepare", "shop.git", *REFS, "--out", "out").stdout
