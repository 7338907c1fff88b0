"""Finds a model in genai-prices, however a cloud or a gateway spells its name."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_LOCAL_PROVIDERS = ("ollama", "lmstudio", "lm-studio", "llama.cpp", "llamacpp", "llama-cpp", "vllm", "mlx", "local")
_LOCAL_NAME = re.compile(r":(latest|\d+(\.\d+)?[bm]\b.*)$|\.gguf$")
"""Ollama's tags, as in "deepseek-r1:8b", and a file of weights."""
_BEDROCK = re.compile(r"(?:^|/)((?:[a-z-]+\.)?[a-z]+\.[a-z][^/]*)$")
_WRAPPING = re.compile(
    r"^(?:[a-z-]+\.)?(?:anthropic|openai)\.|^.+-(?=claude-|gpt-\d|gemini-\d)|-v\d+(?::\d+)?$|:[a-z]+$"
)
TIERS_IN_NAMES = ("fast", "priority", "flex")
"""OpenCode and gateways offer a tier as a model of its own."""
_TIER = re.compile(f"-({'|'.join(TIERS_IN_NAMES)})$")
_VERSION_FIRST = re.compile(r"claude-([4-9](?:[.-]\d)?)-([a-z]+)")


def is_local(model: str, provider: str) -> bool:
    """It runs on the user's own machine, so the price of a hosted model of that name does not apply."""
    return provider.lower() in _LOCAL_PROVIDERS or bool(_LOCAL_NAME.search(model.lower()))


def find_model(model: str, provider: str) -> "ModelInfo | None":
    """A provider that genai-prices does not know, such as a gateway, is taken to charge the maker's prices."""
    from genai_prices.data_snapshot import get_snapshot

    # Claude Code marks the large window as "model[1m]".
    name = model.lower().partition("[")[0].strip()
    if is_local(name, provider) or (name.endswith(":free") and provider != "openrouter"):
        return None
    for spelling, provider_id in dict.fromkeys(_spellings(name, provider or None)):
        try:
            return get_snapshot().find_provider_model(spelling, None, provider_id, None)[1]
        except LookupError:
            continue
    return None


def _spellings(name: str, provider: str | None) -> Iterator[tuple[str, str | None]]:
    """The most exact first, since a cloud's regional price is above the maker's."""
    yield name, provider
    if name.endswith(":free"):
        return
    yield name, None
    if bedrock := _BEDROCK.search(name):
        yield bedrock[1], "aws"
    plain = _WRAPPING.sub("", name.rpartition("/")[2])
    yield plain, None
    yield _VERSION_FIRST.sub(r"claude-\2-\1", plain), None
    yield _TIER.sub("", plain), None
    if "/" in name:
        yield "/".join(name.split("/")[-2:]), "openrouter"
