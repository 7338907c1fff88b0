"""Replies for the scripted providers, and a client's turn against one."""

from dataclasses import dataclass

from compact.selftest.provider.script import Rejected, call, run, say

__all__ = ["Rejected", "Turn", "call", "finished", "run", "say"]


@dataclass
class Turn:
    session_id: str
    requests: list
    stdout: str
    stderr: str


def finished(process, provider):
    """What a client that must succeed printed, as stdout and stderr."""
    with process:
        try:
            stdout, stderr = process.communicate(timeout=300)
        finally:
            process.kill()
    assert process.returncode == 0, (provider.rejections, stdout[-2000:], stderr[-2000:])
    return stdout, stderr
