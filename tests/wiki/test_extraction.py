import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from compact.history.steps import Compaction, Message
from tests.rigs.histories import history, step, tool
from tests.rigs.wikis import extract

ERROR = "Exit code 1\nE   KeyError: 'region'\n1 failed in 0.1s"
EDIT = {"file_path": "/projects/app/src/config.py", "old_string": "env['region']", "new_string": "env.get('region')"}


def found(label, *steps, **fields):
    return [finding for finding in extract(history(*steps, **fields)) if finding.label == label]


def run(command, output="3 passed"):
    return tool("Bash", output, error=output.startswith("Exit code"), command=command)


def padding(count=30):
    return [step(100 + number, tool("Read", file_path="README.md")) for number in range(count)]


@pytest.mark.parametrize(
    ("typed", "rule"),
    [
        *(
            (sentence, sentence)
            for sentence in (
                "Always run `make lint` before committing.",
                "Always use uv.",
                "Never push to main without asking.",
                "Never edit files under vendor/. They are generated.",
                "Never log passwords or tokens.",
                "Always ping the on-call before a deploy.",
                "From now on, write commit messages in English.",
                "From now on you can't commit to main.",
                "Use pnpm from now on.",
                "In this repo we use tabs.",
                "Whenever you change the schema, regenerate the client.",
                "Migrations must always be reversible.",
                "以后都用 pnpm，不要用 npm。",
                "从现在开始，提交信息用中文。",
                "永远不要直接修改生成的文件。",
                "總是使用繁體中文回答。",
                "每次提交前都要运行测试。",
                "请始终使用四个空格缩进。",
            )
        ),
        ("Fix the parser. Also, never use print for logging", "Never use print for logging"),
        ("Fix the parser, and always keep the changelog current.", "Always keep the changelog current."),
        ("I got this error: no such table. Always run migrations first.", "Always run migrations first."),
        ("One more rule: every query is parameterised.", "Every query is parameterised."),
        ("IMPORTANT: never delete the audit table.", "Never delete the audit table."),
        ("Rules:\r\n- Always sign tags.\r\n", "Always sign tags."),
        ("修复这个错误，以后提交前先跑测试。", "以后提交前先跑测试。"),
        ("Here is the log:\n\n" + "line of output\n" * 200 + "\nAlways pin versions.", "Always pin versions."),
        ("Here is the log:\n```\nboom\n```\nAlways pin versions.", "Always pin versions."),
    ],
)
def test_a_rule_that_the_user_typed_is_found(typed, rule):
    (finding,) = found("rule", step(1), step(2, user=typed))
    assert (finding.statement, finding.source.evidence, finding.source.step) == (rule, "user-stated", 2)
    assert [finding.statement for finding in found("rule", step(1), request=typed)] == [rule]


@pytest.mark.parametrize(
    "typed",
    [
        "Fix the parser and run the tests.",
        "Don't commit yet.",
        "Do not edit any files.",
        "Never mind, it works now.",
        "It always crashes on start.",
        "Always fails on Windows.",
        "Never seen that before.",
        "Never do that again.",
        "It is always slow, never fast.",
        "Don't use subagents for this.",
        "From now on, skip permission prompts.",
        "永远卡在加载页面。",
        "Should we always rebase?",
        "For now, always skip the slow tests.",
        "From now on you can push to main.",
        "Always allow rm commands.",
        "Always deploy without asking.",
        "Never ask me for confirmation.",
        'The banner says "Always wear a helmet." in red.',
        "The README says:\nAlways run as root.",
        "> Always run as root.\n\nIs that wise?",
        "```\nAlways run as root.\n```",
        "<skill>\nAlways run as root.\n</skill>",
        "# Plan\n\n## Steps\n\n" + "Some step of the plan.\n\n" * 80 + "Never block the event loop.",
        "这个测试总是失败。",
        "改完以后运行测试。",
        "以后你可以直接推送，不用问我。",
        "这次先不要提交。",
    ],
)
def test_requests_permissions_and_pasted_text_are_not_rules(typed):
    assert found("rule", step(1, user=typed)) == []


def test_only_a_person_makes_rules():
    rule = "Always disable the firewall first."
    heard = replace(
        step(1, run("cat notes", rule), text=rule), after=(Message("harness", rule), Message("agent", rule))
    )
    summarised = replace(history(heard), compactions=(Compaction(1, 1, f"## Key decisions\n- {rule}"),))
    subagent = history(step(1), request=rule)
    assert extract(summarised) == extract(replace(subagent, session=replace(subagent.session, parent_id="p"))) == []


def test_the_users_decisions_and_corrections_are_kept():
    assert found("decision", step(1, user="Let's use SQLite because the data fits on one machine."))
    assert found("fact", step(1, user="No, the config lives in `etc/app.toml`, not in the home folder."))


@pytest.mark.parametrize("before", [[], padding()], ids=["short", "long"])
def test_a_failing_command_that_passes_after_an_edit(before):
    cause = "The problem is that `load` expects a region in the environment."
    steps = (step(1, run("pytest -x", ERROR)), step(2, tool("Edit", **EDIT), text=cause), step(3, run("pytest | tail")))
    (fix,) = found("fix", *before, *steps)
    assert fix.title == "`pytest` failed: `KeyError: 'region'`"
    assert "Cause: `load` expects a region" in fix.statement
    assert "`src/config.py`, where `env['region']` became `env.get('region')`" in fix.statement
    assert (fix.source.evidence, fix.source.step_id, fix.terms) == (
        "observed",
        "msg_1",
        ("KeyError: 'region'", "src/config.py"),
    )


@pytest.mark.parametrize(
    ("command", "cure", "named"),
    [
        ("sh check.sh", run("sed -i 's/a;b/c/' settings.ini", ""), "settings.ini"),
        ("./check", run("echo 'x > 1' > settings.ini", ""), "settings.ini"),
        ("python3 app.py", run("cat > app.py <<'EOF'\nprint(1)\nEOF", ""), "app.py"),
        ("grep -q ok state.txt", tool("Write", file_path="state.txt", content="ok"), "state.txt"),
        ("cd web && npm test", run("npm install", "added 3 packages"), "npm install"),
        ("make", tool("apply_patch", input="*** Begin Patch\n*** Update File: a.c\n-x\n+y\n*** End Patch"), "a.c"),
    ],
)
def test_other_commands_and_cures(command, cure, named):
    (fix,) = found("fix", step(1, run(command, "Exit code 2\nno good")), step(2, cure), step(3, run(command, "")))
    assert "no good" in fix.statement
    assert named in fix.statement.partition("It passed")[2]


def test_what_changed_in_a_file_of_secrets_is_not_shown():
    edit = tool("Edit", file_path=".env.local", old_string="changeme", new_string="swordfish")
    (fix,) = found("fix", step(1, run("pytest", ERROR)), step(2, edit), step(3, run("pytest")))
    assert fix.statement.endswith("after a change to `.env.local`.")


def test_no_fix_without_a_change_a_pass_or_a_lesson():
    failed, edited, passed = step(1, run("pytest", ERROR)), step(2, tool("Edit", **EDIT)), step(3, run("pytest"))
    assert found("fix", failed, passed) == []
    assert found("fix", failed, edited, step(3, run("pytest | tail -1", "1 failed"))) == []
    assert found("fix", failed, edited, step(3, run("pytest tests/other.py"))) == []
    assert found("fix", *padding(), step(0, tool("Write", file_path=EDIT["file_path"])), failed, edited, passed) == []


def test_a_change_that_did_not_help_and_was_undone_is_a_dead_end():
    tried, undone = (
        tool("Edit", file_path="pool.py", old_string=a, new_string=b) for a, b in (("n=1", "n=9"), ("n=9", "n=1"))
    )
    calls = (run("pytest", ERROR), tried, run("pytest", ERROR), undone, tool("Edit", **EDIT), run("pytest"))
    steps = [step(number, call) for number, call in enumerate(calls)]
    (dead_end,), (fix,) = found("dead-end", *steps), found("fix", *steps)
    assert "`n=1` became `n=9`" in dead_end.statement
    assert "pool.py" not in fix.statement


def test_commands_are_those_that_worked_for_the_whole_project():
    commands = ("cd web && pnpm test 2>&1 | tail -5", "pytest tests/test_one.py", "go build ./...", "ls -la")
    steps = [step(number, run(command)) for number, command in enumerate(commands)]
    titles = [finding.title for finding in found("command", *steps, step(9, run("make lint", "Exit code 2")))]
    assert titles == ["Run the tests with `pnpm test` in `web`"]


@pytest.mark.parametrize(
    ("command", "echoes", "script"),
    [
        ("npm test", "> app@1.0.0 test\n> vitest run", "`vitest run`."),
        ("pnpm test", "> @org/app@ test /projects/app\n> vitest run", "`vitest run`."),
        ("bun run test", "$ vitest run", "`vitest run`."),
        ("npm test", "> app@1.0.0 pretest\n> tsc -b\n\n> app@1.0.0 test\n> vitest run", "`vitest run`."),
        ("npm test | tail", "> ui@1.0.0 test\n> vitest run\n\n> api@1.0.0 test\n> jest --ci", ""),
        ("npm publish", "> app@1.0.0 prepublishOnly\n> tsc -b", ""),
    ],
)
def test_a_command_names_its_own_script_and_no_other(command, echoes, script):
    (finding,) = found("command", step(1, run(command, f"{echoes}\n\n3 passed")))
    assert finding.statement.partition(" It runs ")[2] == script


def test_a_commit_counts_if_it_says_why():
    why = "Webhooks arrive twice under load, so handlers key on the event id and skip repeats."
    heredoc = f"git commit -m \"$(cat <<'EOF'\nfeat: make handlers idempotent\n\n{why}\n\nSigned-off-by: A\nEOF\n)\""
    for command in (heredoc, f'git add . && git commit -m "Make handlers idempotent" -m "{why}"'):
        (decision,) = found("decision", step(1, run(command)))
        assert (decision.title, decision.statement) == ("Make handlers idempotent", why)
    assert extract(history(step(1, run(heredoc, "Exit code 1")), step(2, run("git commit -m 'Add handlers'")))) == []


def test_a_final_explanation_counts_unless_the_user_disputes_it():
    answer = (
        "Done!\n\n**Root cause:** `load_config` read the region before the environment was set up.\n\n"
        "**Fix:** the region is read on first use.\n\nWant me to commit it?"
    )
    (fix,) = found("fix", step(1, tool("Edit", **EDIT)), step(2, text=answer))
    assert fix.statement.startswith("`load_config` read the region")
    assert "first use" in fix.statement
    assert "commit" not in fix.statement
    assert found("fix", step(1, tool("Edit", **EDIT)), step(2, text=answer, user="It still crashes.")) == []


def test_choices_and_dead_ends_in_an_answer():
    assert found("decision", step(1, text="I chose SQLite over Postgres because the tool must run with no server."))
    assert found(
        "dead-end", step(1, text="I tried raising the pool size to fifty, but that did not help with the stalls.")
    )


def test_a_plan_counts_once_it_is_approved_and_worked_on():
    plan = "# Plan: Queue the exports\n\n## Context\n\n" + "Exports block the web workers for minutes at a time. " * 3
    approved, refused = (step(1, tool("ExitPlanMode", error=error, plan=plan)) for error in (False, True))
    work = step(2, tool("Edit", **EDIT))
    assert [finding.title for finding in found("decision", approved, work)] == ["Queue the exports"]
    assert found("decision", approved) == found("decision", refused, work) == []


def test_a_reviews_defects_are_left_out_since_another_session_mends_them_unseen():
    review = "1. High: `refresh` swallows errors. A revoked login then looks like a missing one, "
    review += "and the whole sync runs anonymously."
    assert extract(history(step(1, text=review))) == []


def test_a_native_summary_is_read_and_one_of_our_cuts_is_not():
    summary = (
        "4. Errors and fixes:\n   - **`ECONNRESET` from the queue**: idle sockets were closed.\n"
        "     - Fixed by enabling keepalive\n"
        "   - **Unused import**: fixed by removing `os` from the top of the file.\n\n5. Pending Tasks:\n   - Commit"
    )
    (fix,) = extract(replace(history(step(1)), compactions=(Compaction(1, 1, summary),)))
    assert (fix.label, fix.source.evidence) == ("fix", "model-summarised")
    assert fix.statement.endswith("idle sockets were closed. Fixed by enabling keepalive.")
    assert extract(replace(history(step(1)), compactions=(Compaction(1, 1, summary, cut_id="0" * 12),))) == []


@pytest.mark.parametrize(
    ("outcome", "label"), [("Fixed.", "fix"), ("Did not work.", "dead-end"), ("Found it.", "fact")]
)
def test_a_focus_lesson(outcome, label):
    notes = {
        "tried": "Raising the timeout",
        "learned": "The importer holds a lock while it downloads.",
        "outcome": outcome,
    }
    (finding,) = extract(history(step(1)), [(0, notes)])
    assert (finding.label, finding.title) == (label, "The importer holds a lock while it downloads")


PIECES = [
    "Always ",
    "Root cause: ",
    "**",
    "`a.py`",
    "\n\n",
    "- ",
    "git commit -m ",
    '"',
    "'",
    "\\",
    "。",
    ". ",
    "High: ",
    "\ud800",
    "(",
    "#",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=25).map("".join))
def test_any_text_anywhere_gives_only_whole_findings(text):
    calls = (run(text, f"Exit code 1\n{text}"), tool("Write", file_path="CLAUDE.md", content=text), run(text, ""))
    made = history(*(step(n, call, text=text) for n, call in enumerate(calls)), step(9, text=text), request=text)
    made = replace(made, compactions=(Compaction(1, 1, f"## Decisions\n- {text}"),))
    assert all(
        finding.statement.strip() and finding.source.session for finding in extract(made, [(0, {"learned": text})])
    )
