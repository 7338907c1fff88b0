"""The footing as the real interactive client writes it, judged by the request that follows a live cut."""

import re

from tests.hooks.sessions import cut_id_in, work
from tests.rigs.anthropic import bash, text, tool
from tests.rigs.claude_terminal import Terminal

PLAN = "\n".join(f"{n}. STAGE-{n}: port module {n}, and test it on the old data." for n in range(90))


def test_a_mentioned_file_a_skill_and_the_approved_plan_outlast_a_live_cut(claude, provider):
    skill = claude.project / ".claude/skills/release/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: release\ndescription: How to release\n---\nSKILL-RULE\n")
    (claude.project / "spec.md").write_text("SPEC-LINE\n")
    steps = work(claude, range(12))
    with Terminal(claude, "--allowedTools", "Skill", COMPACT_THRESHOLD="36000") as terminal:
        provider.play([tool("EnterPlanMode")], [text("FINDING-14: paging is broken.")])
        terminal.say("Audit it. Do not change anything yet.")
        terminal.wait_for("FINDING-14")
        terminal.wait_until_idle()
        plan_file = re.search(r"/\S+/plans/\S+\.md", provider.main[-1].text)[0]
        provider.play(
            [tool("Write", file_path=plan_file, content=PLAN)],
            [tool("ExitPlanMode")],
            [text("NOTE: the cursor is at fault."), tool("Skill", skill="release")],
            [bash("git init -q && git -c user.name=a -c user.email=a@b commit --allow-empty -m FIRST-COMMIT")],
            *steps,
            [text("THE-END")],
        )
        terminal.say("Fix 14 as @spec.md says.")
        terminal.wait_for("Would you like to proceed")
        # The first choice is auto mode, whose check needs the real provider.
        terminal.press("Down")
        terminal.press("Enter")
        terminal.wait_for("THE-END")

    sent = next(request for request in reversed(provider.main) if cut_id_in(request)).text
    task = sent.partition("# The task in hand")[2].partition("[compact cut ")[0]
    kept = ["FINDING-14", "SPEC-LINE", "The user approved this plan", "SKILL-RULE", "NOTE: the cursor", "FIRST-COMMIT"]
    assert [words for words in (*kept, *PLAN.split("\n")) if words not in task] == []
    assert "call the tool mcp__plugin_compact_compact__recall" in sent and "output 0 line 5" not in sent
    assert not provider.rejected
