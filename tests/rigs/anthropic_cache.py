"""The prompt cache: entries are written only at breakpoints, and found only within 20 positions of one."""

import json
from itertools import accumulate

from compact.selftest.provider.anthropic_rules import blocks, breakpoints, canonical, chained, prompt_of

CHARS_PER_TOKEN = 3.5
IMAGE_TOKENS = 1_500
LOOK_BACK_POSITIONS = 20
MIN_CACHED_TOKENS = 1_024


def block_tokens(block):
    match block.get("type"):
        case "image":
            return IMAGE_TOKENS
        case "tool_result":
            return 12 + sum(map(block_tokens, blocks(block)))
        case "text" | "thinking" as kind:
            text = block[kind]
        case _:
            text = json.dumps({k: v for k, v in block.items() if k != "cache_control"}, ensure_ascii=False)
    return 1 + int(len(text) / CHARS_PER_TOKEN)


def prompt_tokens(body):
    return sum(block_tokens(block) for _, block in prompt_of(body))


class PromptCache:
    def __init__(self):
        self._entries = {}

    def usage(self, body, now):
        """Reads and writes as this request does, and returns the input side of its usage."""
        prompt = prompt_of(body)
        keys = list(accumulate((canonical(*part) for part in prompt), chained, initial=body["model"]))[1:]
        sizes = list(accumulate(block_tokens(block) for _, block in prompt))
        marks = {index: ttl for index, ttl in breakpoints(body).items() if sizes[index] >= MIN_CACHED_TOKENS}
        live = (i for mark in marks for i in _look_back(prompt, mark) if self._entries.get(keys[i], (0, 0))[0] > now)
        hit = max(live, default=None)
        read = cached = 0 if hit is None else sizes[hit]
        written = {300: 0, 3600: 0}
        for index, ttl in marks.items():
            written[ttl] += max(sizes[index] - cached, 0)
            cached = max(cached, sizes[index])
        renewed = {} if hit is None else {hit: self._entries[keys[hit]][1]}
        self._entries.update({keys[index]: (now + ttl, ttl) for index, ttl in (renewed | marks).items()})
        return {
            "input_tokens": sizes[-1] - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "cache_creation": {"ephemeral_5m_input_tokens": written[300], "ephemeral_1h_input_tokens": written[3600]},
        }


def _look_back(prompt, mark):
    """A run of tool calls, or of results, is one position."""
    positions, later = 0, None
    for index in range(mark, -1, -1):
        kind = prompt[index][1].get("type")
        positions += kind != later or kind not in ("tool_use", "tool_result")
        if positions > LOOK_BACK_POSITIONS:
            return
        later = kind
        yield index
