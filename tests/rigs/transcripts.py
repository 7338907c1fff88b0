"""Writes made-up Claude Code transcripts, in the shape that the real client gives them."""

import json
import os
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

from compact.history.sessions import Session

MODEL = "claude-opus-4-5"
"""$5 input, $25 output, $0.50 cache read, $6.25 and $10 cache write, per million tokens. Its window is 200K."""


def usage(prompt, read=0, output=10, hour=False):
    written = prompt - read
    return {
        "input_tokens": 0,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": {"ephemeral_1h_input_tokens": written * hour},
    }


class Transcript:
    """Each record is appended at once, as the child of `leaf`. With `at`, the clock moves a second per record."""

    def __init__(self, id=None, *, at=None, cwd="/projects/app", version="2.1.358", folder=None):
        self.id, self.at, self.cwd, self.version = id or str(uuid.uuid4()), at, str(cwd), version
        folder = folder or Path(os.environ["HOME"]) / ".claude" / "projects" / "-projects-app"
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{self.id}.jsonl"
        self.leaf, self.prompt_tokens, self.cached_tokens = None, 5_000, 0

    @property
    def session(self):
        return Session("claude", self.id, str(self.path), version=self.version)

    def write(self, data):
        with self.path.open("ab") as file:
            file.write(data if isinstance(data, bytes) else json.dumps(data).encode() + b"\n")

    def record(self, type, **fields):
        if self.at is not None:
            self.at += 1
        common = {"sessionId": self.id, "cwd": self.cwd, "version": self.version, "isSidechain": False}
        timestamp = datetime.fromtimestamp(self.at or time.time(), UTC).isoformat()
        row = {"parentUuid": self.leaf, "type": type, "uuid": str(uuid.uuid4()), "timestamp": timestamp} | common
        self.write(row | fields)
        self.leaf = (row | fields)["uuid"]
        return self.leaf

    def user(self, content, **fields):
        return self.record("user", message={"role": "user", "content": content}, **fields)

    def assistant(self, *blocks, id=None, used=None, model=MODEL, **fields):
        """One line for each block. Unless `used` says otherwise, the call reads all of the one before from cache."""
        id = id or f"msg_{uuid.uuid4().hex[:20]}"
        used = usage(self.prompt_tokens, self.cached_tokens) if used is None else used
        self.cached_tokens = self.prompt_tokens
        for block in blocks:
            block = {"type": "text", "text": block} if isinstance(block, str) else block
            message = {"id": id, "role": "assistant", "model": model, "content": [block], "usage": used}
            self.record("assistant", message=message, requestId=f"req_{id}", **fields)
        return id

    def result(self, call, text, is_error=False, **fields):
        self.prompt_tokens += len(text) // 3 + 20
        block = {"type": "tool_result", "tool_use_id": call["id"], "content": text, "is_error": is_error}
        return self.user([block], **fields)

    def work(self, steps, chars=6_000):
        """Steps that each read a file. Returns what the files held."""
        texts = []
        for _ in range(steps):
            name = uuid.uuid4().hex[:8]
            call = tool_use("Read", file_path=f"/projects/app/{name}.py")
            texts.append(f"# {name}\n" + "x = 1\n" * (chars // 6))
            self.assistant({"type": "thinking", "thinking": "Look.", "signature": "s"}, call)
            self.result(call, texts[-1])
        return texts

    def compact_natively(self, summary, **details):
        metadata = {"trigger": "auto", "preTokens": self.prompt_tokens, **details}
        last, self.leaf = self.leaf, None
        self.record("system", subtype="compact_boundary", logicalParentUuid=last, compactMetadata=metadata)
        self.user(summary, isCompactSummary=True)
        self.prompt_tokens, self.cached_tokens = 6_000, 0

    def resume(self, prompt_tokens):
        """Goes on from the end of the file, as a client does that loads it anew."""
        rows = map(json.loads, self.path.read_bytes().splitlines())
        self.leaf = [row["uuid"] for row in rows if "uuid" in row][-1]
        self.prompt_tokens, self.cached_tokens = prompt_tokens, 0


def tool_use(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:20]}", "name": name, "input": arguments}


def long_session(steps=30, **options):
    transcript = Transcript(**options)
    transcript.user("Fix the parser.")
    transcript.texts = transcript.work(steps)
    transcript.assistant("Done.")
    return transcript
