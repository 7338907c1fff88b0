"""A loopback provider for Gemini's API, and a driver for the real Gemini CLI in the test's scratch home."""

import json
import os
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

from tests.rigs.clients import installed
from tests.rigs.scripted import Rejected, ScriptedProvider, Turn, finished, tokens_of

MODEL = "gemini-3-flash-preview"

_SETTINGS = {
    "general": {
        "enableAutoUpdate": False,
        "enableAutoUpdateNotification": False,
        "sessionRetention": {"enabled": False},
    },
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "model": {"name": MODEL},
}


class Google(ScriptedProvider):
    def check(self, request):
        if ":countTokens" in request.path:
            return
        for turn, following in pairwise([{"parts": []}, *request.items, {"parts": []}]):
            if _names(turn, "functionCall") != _names(following, "functionResponse"):
                raise Rejected("Each function call turn must be followed at once by as many function responses.")
        if request.items[0]["role"] != "user" or not all(turn["parts"] for turn in request.items):
            raise Rejected("The contents must start with a user turn, and no turn may be empty.")
        for turn in reversed(request.items):
            if turn["role"] == "user" and not _names(turn, "functionResponse"):
                break
            if "thoughtSignature" not in next((p for p in turn["parts"] if "functionCall" in p), ["thoughtSignature"]):
                raise Rejected("Function call is missing a thought_signature.")

    def render(self, request, reply):
        if ":countTokens" in request.path:
            return {"totalTokens": request.prompt_tokens}
        calls = [*(("run_shell_command", {"command": command}) for command in reply.commands), *reply.calls]
        parts = [{"text": reply.text}] if reply.text else []
        parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
        parts[-max(len(calls), 1)]["thoughtSignature"] = "c2lnbmVk"
        usage = {
            "promptTokenCount": request.prompt_tokens,
            "cachedContentTokenCount": request.cached_tokens,
            "candidatesTokenCount": request.output_tokens - tokens_of(reply.thinking),
            "thoughtsTokenCount": tokens_of(reply.thinking),
            "totalTokenCount": request.prompt_tokens + request.output_tokens,
        }
        answer = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}
        answer["usageMetadata"] = usage
        thought = {"role": "model", "parts": [{"text": f"**Plan** {reply.thinking}", "thought": True}]}
        return [{"candidates": [{"content": thought}]}, answer] if ":stream" in request.path else answer


def _names(turn, kind):
    return sorted(part[kind]["name"] for part in turn["parts"] if kind in part)


class Gemini:
    def __init__(self, provider, **settings):
        self.provider = provider
        self.command = [shutil.which("node"), installed("node_modules/@google/gemini-cli/bundle/gemini.js")]
        self.home, self.project = Path.home() / ".gemini", Path.home().resolve() / "project"
        self.home.mkdir(exist_ok=True)
        subprocess.run(["git", "init", "-q", self.project], check=True)
        (self.home / "settings.json").write_text(json.dumps(_SETTINGS | settings, indent=2))

    def start(self, prompt, *replies, session=None):
        self.provider.script(*replies)
        resume = ("--resume", session) if session else ()
        environment = {
            **os.environ,
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.provider.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        arguments = [*self.command, "--yolo", "-o", "stream-json", *resume, "-p", prompt]
        return subprocess.Popen(arguments, cwd=self.project, env=environment, text=True, **pipes)

    def ask(self, prompt, *replies, session=None):
        """One headless turn, in a new session or a resumed one, in which the model gives these replies."""
        first = len(self.provider.requests)
        stdout, stderr = finished(self.start(prompt, *replies, session=session), self.provider)
        return Turn(json.loads(stdout.splitlines()[0])["session_id"], self.provider.requests[first:], stdout, stderr)

    def transcript(self, session):
        """A resume leaves a second, nearly empty file behind for a while."""
        return max(self.home.glob(f"tmp/*/chats/session-*{session[:8]}.jsonl"), key=lambda path: path.stat().st_size)
