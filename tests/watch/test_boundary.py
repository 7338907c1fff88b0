import json
import os
import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compact.assistants import adapter_named
from compact.locations import ledger_file
from compact.watch import boundary
from compact.workspace import open_workspace
from tests.rigs.program import COMMAND, Watch, compact, compact_json
from tests.rigs.transcripts import Transcript, long_session, tool_use, usage

claude = adapter_named("claude")
CUT = ("apply", "last", "--policy", "cliff", "--force")


def states():
    return [cut["state"] for cut in compact_json("epochs", "last")["cuts"]]


def refs_in(transcript):
    return re.findall(r"ref ([0-9a-f]{10})", transcript.path.read_text())


@settings(max_examples=25)
@given(actions=st.lists(st.sampled_from(["work", "work", "say", "cut", "cut", "undo", "native"]), max_size=12))
def test_no_sequence_of_cuts_and_undos_changes_a_byte_or_loses_a_step(tmp_path_factory, monkeypatch, actions):
    home = tmp_path_factory.mktemp("sequence")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("COMPACT_HOME", str(home / "state"))
    transcript = long_session(6)
    texts, rules, in_force = list(transcript.texts), [], 0
    for action in actions:
        before = transcript.path.read_bytes()
        if action == "work":
            texts += transcript.work(4)
        elif action == "say":
            rules.append(f"Always follow rule {len(rules)}.")
            transcript.user(rules[-1])
            transcript.assistant("Noted.")
        elif action == "native":
            transcript.compact_natively("So far.")
            transcript.assistant("Going on.")
            in_force = 0
        elif action == "undo":
            compact("undo", "last", status=0 if in_force else 1)
            in_force = max(in_force - 1, 0)
        elif compact_json(*CUT)["applied"]:
            in_force += 1
            appended = transcript.path.read_bytes()[len(before) :].decode()
            assert all(appended.count(words) == 1 for words in ["Fix the parser.", *rules])
        assert transcript.path.read_bytes().startswith(before)
        transcript.resume(transcript.prompt_tokens)

    history = claude.read(transcript.session)
    assert [call.result.text for step in history.steps for call in step.calls] == texts
    assert [message.text for step in history.steps for message in step.after] == rules
    assert compact_json("report")["totals"]["calls"] == len(history.steps)
    assert all(compact("recall", ref).stdout for ref in set(refs_in(transcript)))


def test_a_dry_run_writes_nothing():
    transcript = long_session()
    before = transcript.path.read_bytes()

    assert "Would cut" in compact(*CUT, "--dry-run").output
    assert transcript.path.read_bytes() == before and states() == []


def test_no_cut_comes_with_its_reason():
    long_session(3)

    assert re.search(r"No cut: .*threshold", compact("apply", "last", "--policy", "cliff").output)


def test_force_is_offered_only_where_it_would_cut():
    long_session(6)

    assert "--force" in compact("apply", "last", "--policy", "cliff").output
    assert "--force" not in compact("apply", "last", "--policy", "none").output


def test_a_dry_run_says_what_the_real_run_would_hold_back():
    transcript = long_session()
    compact(*CUT)
    compact("undo", "last")
    assert "undone" in compact_json("apply", "last", "--threshold", "9000", "--dry-run")["reason"]

    open_in_a_client(transcript)
    assert "has this session open" in compact(*CUT, "--dry-run").stderr


def open_in_a_client(transcript):
    registry = transcript.path.parents[2] / "sessions"
    registry.mkdir()
    (registry / "1.json").write_text(json.dumps({"pid": os.getpid(), "sessionId": transcript.id}))


def test_a_client_with_another_config_folder_still_holds_its_session(tmp_path):
    transcript = long_session(folder=tmp_path / "work-account" / "projects" / "-app")
    open_in_a_client(transcript)

    assert "has this session open" in compact("apply", transcript.path, "--force", status=1).output


@pytest.mark.parametrize("policy", ["auto", "cliff"])
@pytest.mark.parametrize("reported_tokens", [100, 150_000])
def test_force_cuts_where_the_reported_usage_never_grows(policy, reported_tokens):
    transcript = Transcript()
    transcript.user("Fix the parser.")
    for number in range(20):
        transcript.assistant(call := tool_use("Bash", command=f"make {number}"), used=usage(reported_tokens))
        transcript.result(call, "built\n" * 1_000)
    transcript.assistant("Done.", used=usage(reported_tokens))

    cut = compact_json("apply", "last", "--policy", policy, "--force")["cut"]
    assert cut["tokens_before"] - cut["tokens_after"] > 25_000


def test_bare_records_are_neither_doubled_nor_taken_for_copies():
    def speak():
        transcript.user("Go on.", timestamp=None)
        message = {"role": "assistant", "content": [{"type": "text", "text": "Words. " * 2_000}]}
        transcript.record("assistant", message=message, timestamp=None)

    transcript = Transcript()
    for _ in range(8):
        speak()
    assert compact_json("apply", "last", "--policy", "window", "--force")["applied"]
    assert states() == ["applied"]
    transcript.resume(0)
    speak()

    assert states() == ["consumed"]
    assert [len(step.after) for step in claude.read(transcript.session).steps] == [1] * 8 + [0]


@pytest.mark.parametrize("version", ["2.1.358", ""])
def test_a_path_names_its_own_file_and_an_id_the_one_that_is_resumed(tmp_path, version):
    transcript = long_session(version=version)
    copy, written = tmp_path / transcript.path.name, transcript.path.read_bytes()
    shutil.copy(transcript.path, copy)

    assert f"compact undo {copy}" in compact("apply", copy, "--force").output
    cut_copy = copy.read_bytes()
    assert cut_copy != written == transcript.path.read_bytes()
    compact("apply", transcript.id, "--policy", "cliff", "--force")
    assert copy.read_bytes() == cut_copy and transcript.path.read_bytes() != written


def test_a_path_gives_the_same_report_as_the_id_whatever_links_lead_to_it(tmp_path):
    transcript = long_session(3)
    agent = Transcript("agent-a1", folder=transcript.path.with_suffix("") / "subagents")
    agent.assistant("Looked.", sessionId=transcript.id, isSidechain=True)
    (tmp_path / "link").symlink_to(transcript.path.parent)

    by_path = compact_json("report", tmp_path / "link" / transcript.path.name)
    assert by_path == compact_json("report", transcript.id)
    assert by_path["totals"]["calls"] == 5 and by_path["sessions"][0]["path"] == str(transcript.path)


def test_a_cut_that_an_open_client_went_past_is_abandoned():
    transcript = long_session()
    compact(*CUT)
    transcript.work(1)

    assert states() == ["abandoned"]
    assert compact_json("report")["totals"]["cut_saving_usd"] == 0


def test_after_an_undo_the_context_has_its_whole_size_again():
    transcript = long_session()
    whole = compact_json(*CUT)["cut"]["tokens_before"]
    transcript.resume(12_000)
    transcript.assistant("Resumed.")
    compact("undo", "last")

    assert abs(compact_json(*CUT, "--dry-run")["cut"]["tokens_before"] - whole) < 50


def test_a_cut_that_replaces_an_undone_one_is_credited_with_all_that_it_removes():
    transcript = long_session()
    whole = compact_json(*CUT)["cut"]["tokens_before"]
    transcript.resume(12_000)
    transcript.assistant("Resumed.")
    compact("undo", "last")
    second = compact_json("apply", "last", "--force")["cut"]
    assert sum(compact_json("report", "last")["context"]["tokens_by_kind"].values()) == second["tokens_after"]
    transcript.resume(13_000)
    transcript.assistant("Resumed again.")

    assert abs(compact_json("epochs", "last")["cuts"][-1]["removed_tokens"] - (whole - 13_000)) < 50


def test_a_file_outside_the_assistants_folder_is_reported_by_what_it_holds(tmp_path):
    transcript = long_session(5)
    lines = transcript.path.read_bytes().splitlines(keepends=True)
    whole = compact_json("report")["totals"]
    renamed, earlier = tmp_path / "renamed.jsonl", tmp_path / transcript.path.name
    renamed.write_bytes(b"".join(lines))
    earlier.write_bytes(b"".join(lines[:4]))

    assert compact_json("report", renamed)["totals"] == whole
    assert compact_json("epochs", renamed)["epochs"][0]["calls"] == 6
    assert compact_json("report", earlier)["totals"]["calls"] == 1
    assert compact_json("report")["totals"] == whole


def test_processes_that_cut_at_once_cut_once():
    transcript = long_session()
    command = [*COMMAND, "apply", "last", "--policy", "cliff", "--threshold", "9000", "--json"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]

    assert sum(json.loads(run.communicate()[0])["applied"] for run in runs) == 1
    assert transcript.path.read_text().count("compact_boundary") == 1


def test_an_unknown_version_is_only_observed():
    transcript = long_session(version="3.0.1")
    before = transcript.path.read_bytes()

    assert "only observed" in compact(*CUT, status=1).output
    assert transcript.path.read_bytes() == before


def test_recall_and_undo_work_without_the_ledger_that_made_the_cut():
    transcript = long_session()
    compact(*CUT)
    expected = {ref: compact("recall", ref).stdout for ref in refs_in(transcript)}
    ledger_file().unlink()

    assert transcript.texts[-5] in expected.values()
    assert {ref: compact("recall", ref).stdout for ref in expected} == expected
    compact("undo", "last")
    assert claude.read(transcript.session).compactions == ()


def test_grep_finds_a_line_and_a_ref_for_its_whole_text():
    transcript = long_session(3)
    name = transcript.texts[1].partition("\n")[0]

    [match] = compact_json("recall", "--grep", name.upper(), "last")
    assert (match["step"], match["line_number"], match["line"]) == (2, 1, name)
    assert compact("recall", match["ref"]).stdout == transcript.texts[1]


def test_the_watcher_takes_back_an_append_that_a_kill_tore(tmp_path, monkeypatch):
    transcript = long_session()
    compact("report")
    with monkeypatch.context() as patch, open_workspace(policy="cliff") as workspace:
        patch.setattr("compact.cutting.lifecycle.apply", lambda *_: None)
        boundary.cut_at_boundary(workspace, transcript.session, forced=True)
    transcript.path.write_bytes(transcript.path.read_bytes()[:-3_000])

    with Watch(tmp_path):
        assert states() == ["abandoned"]
    history = claude.read(transcript.session)
    assert history.compactions == () and len(history.steps) == 31


def test_sessions_are_named_by_prefix_path_or_last():
    first, second = Transcript("aaaa1111"), Transcript("aaaa2222")
    for transcript in (first, second):
        transcript.assistant("Hello.")

    for name, expected in (("AAAA1", first), (first.path, first), ("last", second)):
        assert compact_json("epochs", name)["session"]["id"] == expected.id
    assert "matches 2 sessions" in compact("epochs", "aaaa", status=1).output
    assert "No session matches" in compact("epochs", "%", status=1).output
