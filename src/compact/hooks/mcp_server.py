"""Offers the agent's tools over the Model Context Protocol, on stdin and stdout."""

import signal
from pathlib import Path
from typing import Any

import anyio
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from compact import __version__
from compact.assistants import adapters
from compact.config import Config, load_config
from compact.cutting.pictures import image_in
from compact.errors import CompactError
from compact.hooks import tool_calls
from compact.hooks.entry import log_failure
from compact.hooks.tool_calls import ToolCaller
from compact.hooks.tools import tools_for
from compact.policies.base import Tool


def serve() -> None:
    # A client that quits sends this and waits, and Python's own handler would wait for stdin to close.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    anyio.run(_run, server_for(str(Path.cwd())))


def server_for(cwd: str) -> Server[Any]:
    """The tools are chosen once, since a change to them would rebuild the client's prompt cache."""
    tools = {tool.name: tool for tool in tools_for(_policy(cwd))}

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(tool) for tool in tools.values()])

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if params.name not in tools:
                raise CompactError(f"There is no such tool. There are: {', '.join(tools)}.")
            caller = _caller(cwd, dict(params.meta or {}))
            text = await anyio.to_thread.run_sync(tool_calls.call, tools[params.name], params.arguments or {}, caller)
        except (CompactError, OSError) as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        if image := image_in(text):
            return types.CallToolResult(content=[types.ImageContent(mime_type=image[0], data=image[1])])
        return types.CallToolResult(content=[types.TextContent(text=text)])

    return Server("compact", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)


async def _run(server: Server[Any]) -> None:
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def _policy(cwd: str) -> str:
    try:
        return load_config(cwd).policy
    except CompactError as error:
        log_failure("mcp", error)
        return Config().policy


def _listed(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.schema,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.is_read_only, destructive_hint=False, open_world_hint=False
        ),
        # Claude Code would otherwise hide it behind a search, which costs a call.
        _meta={"anthropic/alwaysLoad": True},
    )


def _caller(cwd: str, meta: dict[str, Any]) -> ToolCaller:
    # The call comes first: one assistant may have been started from another, and have its environment.
    named = [(adapter.name, adapter.session_of_tool_call(meta)) for adapter in adapters()]
    named += [(adapter.name, adapter.session_of_process()) for adapter in adapters()]
    return next((ToolCaller(cwd, name, session_id) for name, session_id in named if session_id), ToolCaller(cwd))
