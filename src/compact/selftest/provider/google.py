"""Google's Gemini API."""

from itertools import pairwise

from compact.selftest.provider.script import Rejected, Reply, Request, ScriptedProvider, tokens_of
from compact.selftest.provider.server import Answer, Json


class Google(ScriptedProvider):
    def check(self, request: Request) -> None:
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

    def render(self, request: Request, reply: Reply) -> Answer:
        if ":countTokens" in request.path:
            return {"totalTokens": request.prompt_tokens}
        calls = [*(("run_shell_command", {"command": command}) for command in reply.commands), *reply.calls]
        parts: list[Json] = [{"text": reply.text}] if reply.text else []
        parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
        parts[-max(len(calls), 1)]["thoughtSignature"] = "c2lnbmVk"
        usage = {
            "promptTokenCount": request.prompt_tokens,
            "cachedContentTokenCount": request.cached_tokens,
            "candidatesTokenCount": request.output_tokens - tokens_of(reply.thinking),
            "thoughtsTokenCount": tokens_of(reply.thinking),
            "totalTokenCount": request.prompt_tokens + request.output_tokens,
        }
        answer: Json = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}
        answer["usageMetadata"] = usage
        thought = {"role": "model", "parts": [{"text": f"**Plan** {reply.thinking}", "thought": True}]}
        return [{"candidates": [{"content": thought}]}, answer] if ":stream" in request.path else answer


def _names(turn: Json, kind: str) -> list[str]:
    return sorted(part[kind]["name"] for part in turn["parts"] if kind in part)
