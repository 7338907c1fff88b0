"""The policies. Each is a pure function, and one line in this table."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from compact.errors import CompactError

if TYPE_CHECKING:
    from compact.policies.base import AnyPolicy, Guidance

POLICIES = {
    "auto": "auto:POLICY",
    "cliff": "cliff:POLICY",
    "summary": "summary:SUMMARY",
    "async": "summary:ASYNC",
    "apec": "apec:APEC",
    "pec": "apec:PEC",
    "focus": "focus:POLICY",
    "mask": "mask:POLICY",
    "window": "window:POLICY",
    "none": "none:POLICY",
}
DEFAULT_POLICY = "auto"


def policy_named(name: str) -> "AnyPolicy":
    name = name.strip().lower()
    if name not in POLICIES:
        raise CompactError(f"There is no policy {name!r}. Choose one of: {', '.join(POLICIES)}.")
    module, _, attribute = POLICIES[name].partition(":")
    policy: AnyPolicy = getattr(import_module(f"{__name__}.{module}"), attribute)
    return policy


@cache
def every_guidance() -> "list[Guidance[Any]]":
    """Of all policies, since a session may have run under another than today's."""
    return [guidance for name in POLICIES if (guidance := policy_named(name).guidance)]
