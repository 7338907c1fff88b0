from tests.hooks.sessions import configure
from tests.rigs.plugged import OpenCode, marks, output
from tests.rigs.scripted import call, say


def test_opencode_keeps_plan_mode_and_the_rules_of_a_subfolder_through_a_cut(provider):
    configure('policy = "cliff"\nthreshold_tokens = 16000')
    client = OpenCode(provider).with_plugin()
    (folder := client.project / "parser").mkdir()
    (folder / "AGENTS.md").write_text("Mind the style.\n" * 100 + "NESTED-RULE")
    (folder / "main.py").write_text("pass")
    session = client.ask("Hello", say("Hello.")).session_id
    read = call("read", {"filePath": str(folder / "main.py")})
    turn = client.ask("Plan it", read, *map(output, range(1, 6)), say("Done."), session=session, flags=["--agent=plan"])
    first = next(filter(marks, turn.requests))
    assert (first.text.count("NESTED-RULE"), "plan mode" in first.text.lower()) == (1, True)
