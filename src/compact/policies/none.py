"""The baseline that leaves compaction to the assistant."""

from compact.history.cuts import NoCut
from compact.policies.base import Policy, Settings

POLICY = Policy(
    name="none",
    description="Never cuts; the assistant compacts by itself.",
    settings_type=Settings,
    decide=lambda situation, settings: NoCut("the policy is none"),
    threshold=lambda situation, settings: None,
)
