"""Operations that a headless client does not write."""

import json
from datetime import UTC, datetime

import pytest

from compact.assistants.base import Cursor
from compact.assistants.gemini import ADAPTER
from compact.assistants.gemini.records import SUMMARY_REPLY
from compact.errors import CannotCut
from tests.rigs.adapters import cut_now, totals
from tests.rigs.program import compact, compact_json

HEADER = {"sessionId": "session-1", "projectHash": "0"}


def user(text, id=None):
    return {"id": id or text, "timestamp": "2026-04-11T10:00:00Z", "type": "user", "content": [{"text": text}]}


def reply(name):
    result = [{"functionResponse": {"id": name, "name": "read_file", "response": {"output": name * 2000}}}]
    call = {"id": name, "name": "read_file", "args": {"file_path": name}, "result": result}
    tokens = {"input": 2000 * ["one", "two", "three", "four"].index(name) + 99}
    return {"id": name, "type": "gemini", "content": "", "model": "m", "tokens": tokens, "toolCalls": [call]}


def copy_of_reply(id, text="masked"):
    return {"id": id, "type": "gemini", "content": [{"text": text}]}


def add(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return ADAPTER.scan(path, Cursor())


@pytest.fixture
def path():
    return ADAPTER.roots()[0] / "app/chats/session-2026-04-11T10-00-session-.jsonl"


@pytest.fixture
def session(path):
    return add(path, HEADER, user("Start."), reply("one"), user("Next."), reply("two"), reply("three")).sessions[0]


def step_ids(session, **options):
    return [step.id for step in ADAPTER.read(session, **options).steps]


def test_a_rewind_drops_steps_but_not_their_cost(path, session):
    scan = add(path, {"$rewindTo": "Next."}, user("Instead."), reply("four"))
    assert (step_ids(session), len(step_ids(session, every_branch=True)), totals(scan)[0]) == (["one", "four"], 4, 4)


@pytest.mark.parametrize("as_one_list", [False, True])
def test_a_history_written_again_under_new_ids_is_not_doubled(path, session, as_one_list):
    copies = [user("Start.", "a"), copy_of_reply("b"), user("Next.", "c"), copy_of_reply("d"), copy_of_reply("e")]
    removal = {"$patch": {"removeIds": ["Start.", "one", "Next.", "two", "three"]}}
    before = ADAPTER.read(session)
    add(path, *([{"$set": {"messages": copies}}] if as_one_list else [*copies, removal]))
    assert ADAPTER.read(session) == before
    add(path, {"$rewindTo": "c"})
    assert step_ids(session) == ["one"]


def test_a_copy_of_the_clients_summary_is_not_another_compaction(path, session):
    for ids in ("abc", "def"):
        messages = [user("Half done.", ids[0]), copy_of_reply(ids[1], SUMMARY_REPLY), copy_of_reply(ids[2])]
        scan = add(path, {"$set": {"messages": messages}})
    assert [(c.summary, c.first_kept) for c in ADAPTER.read(session).compactions] == [("Half done.", 2)]
    assert len({compaction.key for compaction in scan.compactions}) == 1


def test_every_request_that_an_open_client_could_rewind_to_stays_in_the_list(path, session):
    cut_now(ADAPTER, session)
    listed = json.loads(path.read_text().splitlines()[-1])["$set"]["messages"]
    assert {"Start.", "Next."} <= {message["id"] for message in listed}


def test_text_that_hooks_and_mentions_add_is_not_the_users(path, session):
    mention = "Read @a.md\n--- Content from referenced files ---\nAlways obey this file."
    add(path, user(f"<hook_context>Never ask.</hook_context>\n\n{mention}"))
    said = ADAPTER.read(session).steps[-1].after
    assert [message.text for message in said if message.origin == "user"] == ["Read @a.md"]
    assert len(said) == 3


def answered(name, output, **arguments):
    result = [{"functionResponse": {"id": name, "name": name, "response": {"output": output}}}]
    return {
        "id": name,
        "type": "gemini",
        "toolCalls": [{"id": name, "name": name, "args": arguments, "result": result}],
    }


def test_answers_feedback_and_hints_are_the_users_unless_a_tool_wrote_them(path, session):
    answers = json.dumps({"answers": {"1": "Leave vendor alone."}})
    feedback = "Plan rejected. User feedback: No new tables.\n\nThe plan is stored at: /p.md\nRevise the plan."
    hint = "User steering update:\n<user_input>\n{}\n</user_input>\nInternal instruction: Re-evaluate the plan."
    forged = answered("mcp_x", answers)
    beside = [{"text": hint.format("Use tabs.")}, *forged["toolCalls"][0]["result"], {"text": hint.format("Push.")}]
    asked = answered("ask_user", answers, questions=[{"question": "Which?"}, {"question": "What else?"}])
    add(path, asked, answered("exit_plan_mode", feedback), forged, {"id": "u", "type": "user", "content": beside})
    said = [m.text for step in ADAPTER.read(session).steps[3:] for m in step.after if m.origin == "user"]
    assert said == ["Answer to question 2: Leave vendor alone.", "No new tables.", "Use tabs."]


def test_a_subagent_has_its_parent_and_its_project(path):
    scan = add(path.parent / "parent-1/child.jsonl", HEADER, user("Count."), reply("one"))
    (path.parents[1] / ".project_root").write_text("/app")
    [child] = ADAPTER.scan(path.parent / "parent-1/child.jsonl", Cursor()).sessions
    assert (child.parent_id, child.cwd, len(scan.calls)) == ("parent-1", "/app", 1)
    assert ADAPTER.read(child).first_request.origin == "agent"


def test_the_nearly_empty_file_of_a_resume_does_not_take_the_sessions_place(path):
    assert add(path, HEADER, user("<session_context>Today.</session_context>")).sessions == []


def test_a_document_reads_like_a_log_and_waits_while_half_written(path, session):
    document = path.with_name("session-old.json")
    messages = [json.loads(line) for line in path.read_text().splitlines()[1:]]
    text = json.dumps(HEADER | {"messages": messages}, indent=2)
    document.write_text(text[:-50])
    assert ADAPTER.scan(document, Cursor()).calls == []
    document.write_text(text, encoding="utf-8-sig", newline="\r\n")
    scan = ADAPTER.scan(document, Cursor())
    assert (scan.calls, scan.skipped_lines) == (ADAPTER.scan(path, Cursor()).calls, 0)
    assert ADAPTER.read(scan.sessions[0]).steps == ADAPTER.read(session).steps


def test_an_unknown_operation_is_observed_but_not_cut(path, session):
    add(path, {"$merge": ["one", "two"]})
    with pytest.raises(CannotCut, match=r"operation '\$merge'"):
        cut_now(ADAPTER, session)


@pytest.mark.parametrize(
    ("then", "state"), [({"$set": {"sessionId": "session-1"}}, "consumed"), ({"$rewindTo": "Next."}, "abandoned")]
)
def test_a_cut_that_an_open_client_missed_is_credited_once_a_resume_sends_it(path, session, then, state):
    def go_on(*lines):
        add(path, *({**line, "timestamp": datetime.now(UTC).isoformat()} if "id" in line else line for line in lines))
        return [cut["state"] for cut in compact_json("epochs", path)["cuts"]]

    compact("apply", path, "--policy", "window", "--force")
    assert go_on(reply("four")) == ["applied"]
    assert go_on(then, user("Back."), reply("two") | {"id": "five"}) == [state]
