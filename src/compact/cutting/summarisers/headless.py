"""Summaries from the user's own assistant, on its own login.

It reads untrusted text, so it runs in an empty folder without tools, hooks or servers, and keeps no transcript.
"""

import json
import os
import shutil
import subprocess
import time
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import psutil

from compact.assistants.codex.records import Tokens
from compact.assistants.codex.rollouts import codex_home
from compact.config import SummariserSettings
from compact.cutting.summarisers.answers import Attempt, TryResult
from compact.cutting.summarisers.failures import safe_message
from compact.history.usage import Usage

_SESSION_VARIABLES = ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_ENTRYPOINT", "CODEX_THREAD_ID")
_CODEX_TOOL_FEATURES = (
    "apps browser_use computer_use goals hooks image_generation memories multi_agent plugins shell_tool sleep_tool "
    "tool_suggest unified_exec view_image"
)
# Codex takes the rest of its tools from its description of the model.
_CODEX_MODEL_WITHOUT_TOOLS: dict[str, Any] = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "supports_search_tool": False,
    "experimental_supported_tools": [],
}


class _NoOutput(Exception):
    pass


@dataclass(frozen=True)
class _Program:
    path: str
    folder: Path
    deadline: float

    def output(self, *arguments: str, stdin: str = "", **variables: str) -> str:
        # Started from a hook, it would otherwise take itself for part of the session that ran the hook.
        inherited = {name: value for name, value in os.environ.items() if name not in _SESSION_VARIABLES}
        with psutil.Popen(
            [self.path, *arguments],
            cwd=self.folder,
            env={**inherited, **variables, "COMPACT_NESTED": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=self.deadline - time.monotonic())
            except BaseException:
                # npm installs a launcher, whose child would go on calling the model.
                with suppress(psutil.Error):
                    for member in [*process.children(recursive=True), process]:
                        with suppress(psutil.Error):
                            member.kill()
                raise
        if not stdout.strip():
            raise _NoOutput(stderr)
        return str(stdout)


def ask_claude(settings: SummariserSettings, instructions: str, text: str, max_tokens: int) -> TryResult:
    return _ask(
        settings, "anthropic", lambda claude: _claude_answer(claude, settings.model, instructions, text, max_tokens)
    )


def ask_codex(settings: SummariserSettings, instructions: str, text: str, max_tokens: int) -> TryResult:
    """Codex has no limit on output, so only the instructions bound the length."""
    return _ask(settings, "openai", lambda codex: _codex_answer(codex, settings.model, instructions, text))


def _ask(settings: SummariserSettings, provider: str, converse: Callable[[_Program], TryResult]) -> TryResult:
    name, unknown_cost = settings.kind, (Attempt(settings.model or settings.kind, provider),)
    if not (path := shutil.which(name)):
        return TryResult(error=f"the summariser `{name}` is not on the PATH")
    try:
        with TemporaryDirectory(prefix="compact-summary-", ignore_cleanup_errors=True) as folder:
            program = _Program(str(Path(path).absolute()), Path(folder), time.monotonic() + settings.timeout_seconds)
            answer = converse(program)
    except subprocess.TimeoutExpired:
        problem = f"`{name}` gave no answer in {settings.timeout_seconds:g} s"
        answer = TryResult(error=problem, attempts=unknown_cost, worth_retrying=True)
    except (OSError, _NoOutput) as error:
        answer = TryResult(error=f"`{name}` did not run: {error}")
    except (ValueError, LookupError, TypeError, AttributeError):
        answer = TryResult(error=f"`{name}` answered in a format that is not known", attempts=unknown_cost)
    return msgspec.structs.replace(answer, error=safe_message(answer.error))


def _claude_answer(claude: _Program, model: str, instructions: str, text: str, max_tokens: int) -> TryResult:
    output = claude.output(
        *("--print", "--output-format", "json", "--no-session-persistence", "--system-prompt", instructions),
        *("--tools", "", "--strict-mcp-config", "--safe-mode", "--disable-slash-commands"),
        *([f"--model={model}"] if model else []),
        stdin=text,
        # Otherwise "@/some/path" in the text makes the client read that file and send it, tools or not.
        CLAUDE_CODE_DISABLE_ATTACHMENTS="1",
        CLAUDE_CODE_MAX_OUTPUT_TOKENS=str(max_tokens),
        CLAUDE_CODE_MAX_RETRIES="0",
    )
    result = json.loads(output)
    if isinstance(result, list):  # The user's `verbose` setting makes it print every message.
        result = result[-1]
    attempts = tuple(Attempt(name, "anthropic", claude_usage(used)) for name, used in result["modelUsage"].items())
    if result["is_error"]:
        status = result.get("api_error_status") or 0
        problem = f"`claude` failed: {result.get('result') or result['subtype']}"
        return TryResult(error=problem, attempts=attempts, worth_retrying=status == 429 or status >= 500)
    # It answers a truncated reply by asking for more, and then prints only the last piece.
    if result.get("stop_reason") not in ("end_turn", None) or result.get("num_turns", 1) > 1:
        return TryResult(error="the summary is unfinished", attempts=attempts)
    return TryResult(result["result"], attempts=attempts)


def claude_usage(used: dict[str, int]) -> Usage:
    counters = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    return Usage(*(used.get(counter, 0) for counter in (*counters, "cacheCreationEphemeral1hInputTokens")))


def _codex_answer(codex: _Program, model: str, instructions: str, text: str) -> TryResult:
    catalog = json.loads(codex.output("debug", "models"))["models"]
    model = model or _codex_configured_model() or min(catalog, key=lambda known: known["priority"])["slug"]
    (codex.folder / "models.json").write_text(json.dumps({"models": [m | _CODEX_MODEL_WITHOUT_TOOLS for m in catalog]}))
    (codex.folder / "instructions.md").write_text(instructions, encoding="utf-8")
    known_features = {line.partition(" ")[0] for line in codex.output("features", "list").splitlines()}
    disabled = [f"--disable={feature}" for feature in _CODEX_TOOL_FEATURES.split() if feature in known_features]
    servers = json.loads(codex.output(*disabled, "mcp", "list", "--json"))
    overrides = [
        f"model_catalog_json={codex.folder / 'models.json'}",
        f"model_instructions_file={codex.folder / 'instructions.md'}",
        "web_search=disabled",
        "notify=[]",
        *(f"mcp_servers.{server['name']}.enabled=false" for server in servers),
    ]
    output = codex.output(
        *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox=read-only", f"--model={model}"),
        *disabled,
        *(f"--config={override}" for override in overrides),
        "-",
        stdin=text,
    )
    events = [json.loads(line) for line in output.split("\n") if line.startswith("{")]
    if events[-1]["type"] != "turn.completed":
        problem = events[-1].get("error", events[-1]).get("message", "the turn did not complete")
        return TryResult(error=f"`codex` failed: {problem}", attempts=(Attempt(model, "openai"),))
    items = [event["item"] for event in events if event["type"] == "item.completed"]
    messages = [item["text"] for item in items if item["type"] == "agent_message"]
    usage = msgspec.convert(events[-1]["usage"], Tokens).usage()
    return TryResult("".join(messages[-1:]), attempts=(Attempt(model, "openai", usage),))


def _codex_configured_model() -> str:
    """Its events never name the model, and a call cannot be priced without that."""
    config = codex_home() / "config.toml"
    return str(tomllib.loads(config.read_text("utf-8-sig")).get("model", "")) if config.is_file() else ""
