"""What the task rests on comes first in a block, word for word, under every policy that keeps a footing."""

import json
import re

import pytest
from msgspec.structs import replace

from compact.history.context import context_of
from compact.history.cuts import EARLIER_HEADING, TASK_HEADING, NoCut, requests_in
from compact.history.notices import BRIEF_OPENING
from compact.history.refs import resolve
from compact.history.situation import Budget, Pin, Situation
from compact.history.steps import Attached, Message
from compact.policies import POLICIES
from compact.policies.auto import AutoSettings, decide
from compact.policies.blocks import quoted
from compact.wiki import brief
from tests.rigs.driving import Driver
from tests.rigs.histories import history, step, tool

FOOTED = ["auto", "cliff", "summary", "async", "pec", "apec"]
every_policy = pytest.mark.parametrize("name", FOOTED)


def lines(tag, count=60):
    return "\n".join(f"{n}. {tag}-{n}: module {n} drops the last page when the cursor is empty." for n in range(count))


def work(count=30, start=0):
    return [
        step(f"w{n}", tool("Bash", "a row of output\n" * 400, command=f"cat {n}.log"))
        for n in range(start, start + count)
    ]


def noticed(number, *notices, calls=(), **fields):
    made = step(number, *calls, **fields)
    return replace(made, after=(*made.after, *(Message("harness", n) if isinstance(n, str) else n for n in notices)))


def made_by(name, past, **circumstances):
    driver = Driver(name)
    driver.decide(past, **{"forced": True} | circumstances)
    return driver.made[-1]


def cut_text(*steps, name="auto", **circumstances):
    return made_by(name, history(*steps, *work()), **circumstances).text


def task_in(text):
    """The first section of a block."""
    sections = re.split(r"^(?=# )", text, flags=re.MULTILINE)
    assert sections[1].startswith(TASK_HEADING)
    return sections[1]


@every_policy
def test_the_answer_the_request_and_the_notes_since_come_first_through_many_cuts(name):
    steps = [step("old", text="Hello.", user="Audit lib."), step("a", text=lines("FINDING"), user="Fix 14, 15 and 22.")]
    driver, notes = Driver(name), [lines(f"NOTE{n}", 5) for n in range(3)]
    for number, note in enumerate(notes):
        steps += [step(number, tool("Bash"), text=note), *work(start=30 * number)]
        driver.decide(history(*steps), forced=True)
    assert len(driver.made) == 3
    text = driver.made[-1].text
    assert quoted(lines("FINDING")) in task_in(text) and "Fix 14, 15 and 22." in task_in(text)
    assert all(text.count(quoted(note)) == 1 for note in notes)
    assert requests_in(text) == ["Audit lib.", "Fix 14, 15 and 22."]


@every_policy
def test_a_word_on_a_notice_does_not_hide_the_answer_before_it(name):
    answer = noticed("a", "<task-notification>\n<status>completed</status>", text=lines("FINDING", 200))
    text = cut_text(answer, step("b", text="The build has ended too.", user="Fix 14, 15 and 22."), name=name)
    assert quoted(lines("FINDING", 200)) in task_in(text) and "The build has ended too." in task_in(text)
    assert name not in ("auto", "cliff") or text.count("FINDING-14:") == 1


@pytest.mark.parametrize(
    ("said", "calls", "reply"),
    [
        ("I suggest that we drop the old table.", [], "ok do that"),
        ("古いテーブルを削除しますか。", [], "お願いします"),
        ("", [tool("AskUserQuestion", questions=[{"question": "Pick one."}])], "Answer to question 1: " + "no " * 90),
    ],
)
def test_an_older_reply_needs_no_question_mark_before_it(said, calls, reply):
    later = (step(n, text="Done.", user=f"Now fix bug {n}, which is in the list of open ones.") for n in range(15))
    first = made_by("cliff", history(step("a", *calls, text=said, user=reply), *later, *work()))
    assert re.search(rf"{said or 'Pick one.'}\n\n<user-message>\n{reply}", first.text)


def test_a_request_that_interrupts_the_work_adds_to_the_task():
    answer = step("a", text=lines("FINDING"), user="Fix 14.")
    interrupted = step("b", tool("Bash"), text="Starting with 14.", user="And use tabs.")
    task = task_in(cut_text(answer, interrupted))
    assert all(words in task for words in (quoted(lines("FINDING")), "Fix 14.", "Starting with 14.", "And use tabs."))


@every_policy
def test_older_replies_keep_the_question_that_they_answer(name):
    asked = [{"question": "Which database?", "options": [{"label": "B", "description": "Postgres"}]}]
    steps = [
        step("a", text=lines("X") + "\n\nShall I drop the old table?\n\n- It is unused.", user="ok do that"),
        step("b", tool("AskUserQuestion", questions=asked), user='Answer to question 1: "B"'),
        *(step(n, text="Done.", user=f"Now fix bug {n}.") for n in range(15)),
    ]
    earlier = cut_text(*steps, name=name).partition(EARLIER_HEADING)[2]
    in_order = ["Shall I drop the old table?", "ok do that", "Which database?", "B: Postgres", "Answer to question 1"]
    assert re.search(".*".join(map(re.escape, in_order)), earlier, re.DOTALL)


PLAN = lines("STAGE", 150)
PLAN_FILE = "/home/me/.gemini/tmp/app/plans/port.md"
WRITTEN = [
    tool("write_file", file_path=PLAN_FILE, content=PLAN + " Draft."),
    tool("replace", file_path=PLAN_FILE, old_string=" Draft.", new_string=""),
]


@every_policy
@pytest.mark.parametrize(
    "calls",
    [
        [tool("ExitPlanMode", "User has approved your plan.", plan=PLAN)],
        [tool("ExitPlanMode", f"Approved.\n\n## Approved Plan (edited by user):\n{PLAN}", plan="A draft.")],
        [*WRITTEN, tool("exit_plan_mode", "Plan approved.", plan_path=PLAN_FILE)],
    ],
)
def test_the_approved_plan_stays_whole_and_is_said_to_be_approved(name, calls):
    later = (step(n, text="Done.", user="Go on.") for n in range(8))
    task = task_in(
        cut_text(step("a", text="Hi.", user="Do not change anything yet."), step("p", *calls), *later, name=name)
    )
    assert re.search(r"The user approved this plan at step 2\..*:\n" + re.escape(quoted(PLAN)) + "\n", task)


def test_a_plan_that_was_given_in_the_reply_stays_once():
    planned = step("p", tool("ExitPlanMode", "User has approved exiting plan mode."), text=PLAN)
    for later in ([], [step(n, text="Done.", user="Go on.") for n in range(3)]):
        task = task_in(cut_text(planned, *later))
        assert f"before changing things:\n{quoted(PLAN)}" in task and task.count("STAGE-7:") == 1


def test_a_refused_plan_is_not_called_approved():
    task = task_in(cut_text(step("p", tool("ExitPlanMode", "No.", error=True, plan=PLAN), user="Drop stage 7.")))
    assert f"and not approved:\n{quoted(PLAN)}" in task and "The user approved" not in task


def test_a_plan_proposed_in_an_answer_outlasts_later_requests():
    proposal = step("p", text=f"<proposed_plan>\n{PLAN}\n</proposed_plan>", user="Implement the plan.")
    assert quoted(PLAN) in task_in(cut_text(proposal, *(step(n, text="Done.", user="Go on.") for n in range(4))))


SKILL = lines("RULE", 200)


@every_policy
@pytest.mark.parametrize(
    "loading",
    [
        noticed("s", SKILL, calls=[tool("Skill", "Launching skill: release", skill="release")]),
        noticed("s", calls=[replace(tool("skill", SKILL), input={"name": "release"})]),
        noticed("s", f'<skill name="release" location="x">\n{SKILL}\n</skill>', text="Hi.", user="Go."),
        step("s", tool("read", SKILL, path="/home/me/.pi/agent/skills/release/SKILL.md")),
        step("s", tool("exec_command", SKILL, cmd="sed -n '1,220p' /home/me/.codex/skills/release/SKILL.md")),
    ],
)
def test_a_skill_in_use_stays_whole(name, loading):
    task = task_in(cut_text(loading, step("a", tool("Bash"), user="Make it version 2.0."), name=name))
    assert "The skill release" in task and task.count(quoted(SKILL)) == 1


def test_a_long_skill_outlasts_any_number_of_turns_that_are_only_talk():
    loading = noticed("s", SKILL, calls=[tool("Skill", "Launching skill: release", skill="release")])
    talk = [step(n, text=f"Shall part {n} be in it?", user="yes") for n in range(6)]
    assert quoted(SKILL) in made_by("auto", history(loading, *talk, *work())).text


def test_a_long_skill_that_the_user_has_moved_on_from_leaves_a_ref():
    loading = noticed("s", SKILL, calls=[tool("Skill", "Launching skill: release", skill="release")])
    turns = [(step(f"a{n}", tool("Bash")), step(f"b{n}", text="Done.", user=f"Fix bug {n}.")) for n in range(3)]
    past = history(loading, *(each for turn in turns for each in turn), *work())
    made = made_by("auto", past)
    assert "The skill release" in made.text and quoted(SKILL) not in made.text
    assert SKILL in [resolve(past, stub) for stub in made.cut.stubs]


FILE = lines("LINE")


@every_policy
@pytest.mark.parametrize(
    "attachment",
    [
        Attached("harness", FILE),
        f"<system-reminder>\nResult of calling the Read tool:\n{FILE}\n</system-reminder>",
        f'<file name="a.py">\n{FILE}\n</file>',
        f"--- Content from referenced files ---\n{FILE}",
    ],
)
def test_the_newest_requests_files_stay_but_no_passing_notice_does(name, attachment):
    asking = noticed(
        "a", attachment, "<system-reminder>Plan mode is active.</system-reminder>", text="Hi.", user="See @a.py"
    )
    text = cut_text(asking, name=name)
    assert quoted(FILE) in task_in(text) and "Plan mode is active" not in text
    assert quoted(FILE) not in cut_text(asking, step("b", text="Seen.", user="Next."), name=name)


@every_policy
def test_the_first_requests_files_and_the_brief_stay(name):
    past = history(*work())
    notes = f"{brief.OPENING}\n\n- Never touch vendor/."
    past = replace(past, opening=(*past.opening, Attached("harness", FILE), Message("harness", notes)))
    task = task_in(made_by(name, past).text)
    assert quoted(FILE) in task and quoted(notes) in task and brief.OPENING.startswith(BRIEF_OPENING)


REPORT = lines("FOUND")
CODEX_STATUS = json.dumps({"status": {"a1": {"completed": REPORT}}})


@every_policy
@pytest.mark.parametrize(
    "reporting",
    [
        step("r", tool("Agent", f"{REPORT}\nagentId: a1 (for resuming)\n<usage>total_tokens: 9</usage>")),
        noticed(
            "r", f"<task-notification>\n<result>{REPORT}</result>\n<usage>total_tokens: 9</usage>", text="Waiting."
        ),
        noticed("r", f'<teammate-message teammate_id="a">\n{REPORT}\n</teammate-message>', text="Waiting."),
        noticed(
            "r",
            f"<subagent_notification>{CODEX_STATUS}</subagent_notification>",
            calls=[tool("wait_agent", CODEX_STATUS)],
        ),
    ],
)
def test_a_subagents_report_stays_whole_once_and_without_its_footer(name, reporting):
    task = task_in(cut_text(reporting, name=name)).partition("\n[steps ")[0]
    assert task.count(quoted(REPORT)) == 1 and "total_tokens" not in task


@every_policy
def test_what_was_done_is_listed(name):
    commit = "git add -A && git commit -m \"$(cat <<'EOF'\nFix the cursor\n\ngit push --force was wrong\nEOF\n)\""
    calls = [
        tool("Edit", file_path="/projects/app/lib/page.py", old_string="a", new_string="b"),
        tool("Edit", error=True, file_path="/projects/app/untouched.py", old_string="a", new_string="b"),
        tool("Bash", "[main 1a2b3c4] Fix the cursor\n 1 file changed", command=commit),
        tool("Bash", "rejected: fetch first", error=True, command="git push origin main"),
        tool("exec_command", "https://example.org/app/pull/7\n", cmd="gh pr create --fill"),
        tool("mcp__tracker__create_issue", '{"url":"https://example.org/i/9"}', title="Paging"),
        tool("Bash", command="git log --grep 'git commit'"),
    ]
    task = task_in(cut_text(*(step(n, call) for n, call in enumerate(calls)), name=name)).partition("\n[steps ")[0]
    done = ["lib/page.py", "1a2b3c4", "git push origin main → FAILED: rejected", "app/pull/7", "example.org/i/9"]
    assert [words for words in done if words not in task] == []
    assert [words for words in ("untouched.py", "--force", "git log") if words in task] == []


def shell(command, output="ok"):
    return tool("bash", output, command=command)


@pytest.mark.parametrize(
    ("call", "listed"),
    [
        (shell("timeout 60 git push origin fix"), "step 1: git push origin fix"),
        (shell("bash -lc 'git push origin fix'"), "step 1: git push origin fix"),
        (shell('git -c user.name="A B" --no-pager commit -m x'), "commit -m x"),
        (shell("jj git push"), "step 1: jj git push"),
        (
            tool("terminal", json.dumps({"output": "ok\n[main 1a2b3c4] x", "exit_code": 0}), command="git commit -m x"),
            "1a2b3c4",
        ),
        (tool("github_create_pull_request", title="Paging"), "step 1: github_create_pull_request"),
        (tool("mcp__jira__createJiraIssue", title="Paging"), "step 1: mcp__jira__createJiraIssue"),
        (shell("cd lib && sed -i '' 's/a;b/c/' a.py 2>&1"), "Files changed:\n  lib/a.py\n"),
        (shell("cat > 说明.md <<'EOF'\nrm b.py\nEOF\nmake > make.log"), "Files changed:\n  说明.md\n"),
        (shell("git mv a.py b.py; rm -rf /tmp/x $OUT"), "Files changed:\n  a.py b.py\n"),
        (shell("nohup npm run dev > dev.log 2>&1 &"), "not seen to end:\n  step 1: nohup npm run dev"),
        (tool("run_shell_command", command="npm run dev", is_background=True), "not seen to end:\n  step 1: npm"),
        (tool("mcp__mail__add_to_list", title="a"), "step 1: mcp__mail__add_to_list"),
        (tool("github_get_commit", sha="1a2b3c4"), None),
        (shell("a & b & wait; make 2>&1 && curl 'x?a&b'; echo 'a > b"), None),
    ],
)
def test_what_was_done_is_known_in_each_clients_and_shells_form(call, listed):
    done = cut_text(step("s", call), name="summary").partition("\n[steps ")[0]
    assert listed in done if listed else TASK_HEADING not in done


@pytest.mark.parametrize(
    ("start", "poll", "end"),
    [
        (
            tool("Bash", "Command running in background with ID: b7x. Output is being written.", command="npm run dev"),
            step("p", tool("TaskOutput", "<status>running</status>", task_id="b7x")),
            noticed("e", "<task-notification>\n<task-id>b7x</task-id>\n<status>completed</status>", text="Waiting."),
        ),
        (
            tool("exec_command", "Wall time: 1\nProcess running with session ID 41\nOutput:\n", cmd="npm run dev"),
            step("p", tool("write_stdin", "Process running with session ID 41\nOutput:\n", session_id=41)),
            step("e", tool("write_stdin", "Process exited with code 0\nOutput:\n", session_id=41)),
        ),
    ],
)
def test_a_background_job_is_listed_until_it_ends(start, poll, end):
    assert re.search(r"not seen to end:\n  step 1, id (b7x|41): npm run dev", cut_text(step("s", start), poll))
    assert "not seen to end" not in cut_text(step("s", start), poll, end)


PUSHING = tool("exec_command", "Wall time: 1\nProcess running with session ID 41\nOutput:\n", cmd="git push")
PUSHING_BEHIND = tool("Bash", "Command running in background with ID: b7x.", command="git push")


def polled(output, session_id=41, **fields):
    return step(f"p{len(output)}", tool("write_stdin", output, session_id=session_id, **fields))


@pytest.mark.parametrize(
    ("start", "later", "outcome"),
    [
        (
            PUSHING,
            [
                polled("Process running with session ID 41\nOutput:\n   1a2b3c4..5d6e7f8  main -> main\n"),
                polled("Process exited with code 0\nOutput:\n"),
            ],
            " → 1a2b3c4..5d6e7f8 main -> main",
        ),
        (
            PUSHING,
            [polled("Process exited with code 1\nOutput:\nerror: the hook declined", error=True)],
            " → FAILED: error: the hook declined",
        ),
        (PUSHING, [polled("Process exited with code 1\nOutput:\nanother job", 42, error=True)], ""),
        (
            PUSHING_BEHIND,
            [noticed("e", "<task-id>b7x</task-id>\n<status>failed</status>\n<summary>Exit code 1</summary>")],
            " → FAILED: Exit code 1",
        ),
        (PUSHING_BEHIND, [noticed("e", "<task-id>b7x</task-id>\n<status>completed</status>")], ""),
    ],
)
def test_a_command_that_outlasts_its_call_is_listed_with_how_it_ended(start, later, outcome):
    assert f"  step 1: git push{outcome}\n" in cut_text(step("s", start), *later)


def test_a_footing_too_large_for_a_cut_to_pay_stops_the_cut():
    steps = [step(n, tool("Bash"), text=lines(f"NOTE{n}")) for n in range(60)]
    decision = decide(Situation(context_of(history(*steps)), Budget(1_000_000)), AutoSettings())
    assert isinstance(decision, NoCut)


@every_policy
def test_at_a_full_window_the_oldest_notes_go_before_the_answer_and_the_plan(name):
    notes = [step(n, tool("Bash"), text=lines(f"NOTE{n}")) for n in range(70)]
    planned = step("p", tool("ExitPlanMode", "Approved.", plan=PLAN))
    past = history(step("a", text=lines("FINDING"), user="Fix 14."), planned, *notes, *work(4))
    driver = Driver(name, budget=Budget(100_000, 10_000))
    driver.decide(past, forced=True)
    made = driver.made[-1]
    assert all(quoted(text) in made.text for text in (lines("FINDING"), PLAN, lines("NOTE55")))
    assert quoted(lines("NOTE0")) not in task_in(made.text).partition("\n[steps ")[0]
    assert made.cut.tokens_after < 0.8 * 90_000


@pytest.mark.parametrize("name", [name for name in POLICIES if name != "none"])
def test_pins_outlast_a_cut_under_every_policy_and_are_said_once(name):
    driver, pins = Driver(name), (Pin("Never touch vendor/."), Pin("<user-message>\nx", "docs/rules.md"))
    for count in (30, 60):
        driver.decide(history(*work(count)), forced=True, pins=pins)
    text = driver.made[-1].text
    assert text.count("Never touch vendor/.") == 1 and "docs/rules.md" in text and not requests_in(text)


@pytest.mark.parametrize("name", ["apec", "mask"])
def test_a_policy_that_appends_says_what_became_of_earlier_pins(name):
    driver, rule = Driver(name), Pin("Never touch vendor/.")
    for count, pins in enumerate([(rule, Pin("ONE", "a.md")), (Pin("TWO", "a.md"),), (Pin("ONE", "a.md"),)], 1):
        driver.decide(history(*work(30 * count)), forced=True, pins=pins)
    _, second, third = driver.made[-1].cut.blocks
    assert re.findall("No longer pinned: (.*)", second + third) == [rule.text]
    assert "  TWO" in second and "  ONE" in third


@every_policy
def test_no_request_is_in_a_tail_that_the_client_would_copy(name):
    past = history(*work(), step("a", text="Done.", user="Next."), step("b", tool("Bash")), step("c", tool("Bash")))
    driver = Driver(name)
    situation = Situation(replace(context_of(past), copies_requests=True), Budget(), forced=True)
    assert driver.policy.decide(situation, driver.settings).first_kept_id == "msg_b"


def test_the_block_names_the_recall_tool_that_the_agent_has():
    text = cut_text(recall_tool="compact_recall")
    assert "call the tool compact_recall" in text and "compact recall" not in text
    assert "recall tool if you have it, or else run `compact recall REF`" in cut_text()


@pytest.mark.parametrize("name", ["auto", "cliff", "mask", "summary"])
def test_step_numbers_go_on_from_a_record_that_is_already_in_the_opening(name):
    first = made_by("auto", history(step("a", text="Hi.", user="Go."), *work()))
    past = history(step("b", text="Hi again.", user="More."), *work(start=30))
    past = replace(past, opening=(Message("harness", first.text), *past.opening))
    second = made_by(name, past)
    earlier, later = ({int(n) for n in re.findall(r"\bsteps? (\d+)", made.text)} for made in (first, second))
    assert min(later) == first.first_kept + 1 > max(earlier)
    assert any(f"--- step {min(later)}: assistant\nHi again." in resolve(past, stub) for stub in second.cut.stubs)


def test_a_fork_keeps_the_footing_that_it_inherited_in_a_block():
    inherited = cut_text(step("p", tool("ExitPlanMode", "Approved.", plan=PLAN)))
    fork = history(*work(start=30))
    fork = replace(fork, opening=(*fork.opening, Message("harness", inherited)))
    assert quoted(quoted(PLAN)) in task_in(made_by("auto", fork).text)
