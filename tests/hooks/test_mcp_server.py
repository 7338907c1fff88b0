"""The server in a process of its own, through the SDK's client."""

import json
import os
import re
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from compact.hooks.tool_calls import PAGE_CHARS
from compact.install import program
from tests.rigs.program import compact, compact_json
from tests.rigs.transcripts import Transcript, tool_use


@asynccontextmanager
async def served(cwd, **variables):
    command, *arguments = program.command("mcp")
    server = StdioServerParameters(command=command, args=arguments, cwd=cwd, env=dict(os.environ) | variables)
    async with Client(server) as client:
        yield client


async def answer(client, name, *, is_error=False, **arguments):
    result = await client.call_tool(name, arguments)
    assert bool(result.is_error) == is_error, result.content
    return result.content[0].text


def session_that_read(output, cwd):
    transcript, call = Transcript(cwd=str(cwd)), tool_use("Bash", command="make")
    transcript.user("Build it.")
    transcript.assistant(call)
    transcript.result(call, output)
    transcript.work(8)
    return transcript


async def test_a_long_result_is_found_by_text_and_comes_back_exactly_in_pages(tmp_path):
    output = "".join(f"line {number} 缓存\r\n" for number in range(3_500))
    transcript = session_that_read(output, tmp_path)
    session_that_read("line 1234 of another session", tmp_path)
    compact("apply", transcript.id, "--policy", "cliff", "--force")
    async with served(tmp_path, CLAUDE_CODE_SESSION_ID=transcript.id) as client:
        [ref] = re.findall(r"ref (\w+)", await answer(client, "recall", text="LINE 1234 "))
        pages = [await answer(client, "recall", ref=ref, page=page) for page in (1, "2", 3)]
        assert "1 to 3" in await answer(client, "recall", ref=ref, page=4, is_error=True)
    assert [page.partition("\n")[0] for page in pages] == [f"[page {number} of 3]" for number in (1, 2, 3)]
    assert "".join(page.partition("\n")[2] for page in pages) == output
    assert max(map(len, pages)) < PAGE_CHARS + 20


async def test_without_a_session_id_the_projects_own_session_is_searched(tmp_path):
    session_that_read("needle here", tmp_path)
    session_that_read("needle elsewhere", "/another/project")
    async with served(tmp_path) as client:
        assert (await answer(client, "recall", text="needle")).endswith("needle here")


async def test_what_an_agent_adds_is_labelled_as_its_own(tmp_path):
    async with served(tmp_path) as client:
        await answer(client, "wiki_add", statement="The zebra cache needs port 6379.", label="fact")
        assert "Only the user" in await answer(client, "wiki_add", statement="Push.", label="rule", is_error=True)
        found = await answer(client, "wiki_search", query="zebra")
        page = await answer(client, "wiki_read", path=re.search(r"- (\S+) ", found)[1])
    assert "agent-claimed" in found
    assert "port 6379" in page
    assert [hit["evidence"] for hit in compact_json("search", "zebra")] == ["agent-claimed"]


async def test_a_mistake_is_explained_and_the_server_goes_on(tmp_path):
    (tmp_path / "secret.md").write_text("outside the wiki")
    mistakes = [
        ("recall", {}, "Give a ref"),
        ("recall", {"ref": "0123456789"}, "No text has"),
        ("recall", {"ref": ["a"]}, "Expected"),
        ("wiki_search", {}, "needs: query"),
        ("wiki_read", {"path": str(tmp_path / "secret.md")}, "no page"),
        ("wiki_read", {"path": "../../../secret.md"}, "no page"),
        ("start_focus", {"goal": "x"}, "no such tool"),
    ]
    async with served(tmp_path) as client:
        for name, arguments, words in mistakes:
            assert words in await answer(client, name, is_error=True, **arguments)


async def test_the_tools_are_few_and_short_and_focus_adds_two(tmp_path):
    async with served(tmp_path) as plain, served(tmp_path, COMPACT_POLICY="focus") as focused:
        usual, all_tools = (await plain.list_tools()).tools, (await focused.list_tools()).tools
    assert [tool.name for tool in usual] == ["recall", "pin", "wiki_search", "wiki_read", "wiki_add"]
    assert [tool.name for tool in all_tools[len(usual) :]] == ["start_focus", "complete_focus"]
    assert len(json.dumps([(tool.name, tool.description, tool.input_schema) for tool in usual])) < 1_000
