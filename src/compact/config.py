"""Settings. Flags beat the environment, then the project's `.compact.toml`, then the user's `config.toml`."""

import os
import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from compact.errors import CompactError
from compact.history.usage import PriceOverride
from compact.locations import PROJECT_FILE, config_file, project_root
from compact.policies import DEFAULT_POLICY, policy_named
from compact.wiki.settings import WikiSettings

if TYPE_CHECKING:
    from compact.policies.base import AnyPolicy, Settings

MAX_FILE_BYTES = 2**20
_USER_ONLY_KEYS = ("summariser", "prices", "proxy", "keep_warm")
_FLAGS = "The command line"
_VARIABLES = {"COMPACT_POLICY": "policy", "COMPACT_THRESHOLD": "threshold_tokens"}

_Tokens = Annotated[int, Meta(ge=1, le=10**9)]
_Table = dict[str, Any]
T = TypeVar("T", bound=Struct)
Kind = Literal["extractive", "anthropic", "openai", "claude", "codex"]


class SummariserSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """It names a URL and a key, so only the user's own config may hold it."""

    kind: Kind = "extractive"
    model: str = ""
    """Required for an endpoint. An assistant uses its own default without it."""
    url: str = ""
    """The endpoint's base URL. Unset, it is the provider's own."""
    api_key_env: str = ""
    """The name of the variable that holds the key. Unset, the provider's usual one serves the provider's own URL."""
    timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 180
    """For each try."""
    retries: Annotated[int, Meta(ge=0, le=10)] = 2

    def __post_init__(self) -> None:
        # No message repeats a value: a key may have been pasted into it.
        if self.kind in ("anthropic", "openai") and not self.model:
            raise ValueError(f"the {self.kind} summariser needs a `model`")
        if self.url and not _is_web_address(self.url):
            raise ValueError("the summariser's `url` must look like https://HOST or http://HOST:PORT/v1")
        if not re.fullmatch(r"([A-Za-z_]\w*)?", self.api_key_env):
            raise ValueError("`api_key_env` takes the name of an environment variable, not the key")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


class ProxySettings(Struct, frozen=True, forbid_unknown_fields=True):
    keep_days: Annotated[int, Meta(ge=1)] = 30
    """After their last use, for the proxy's transcripts and stored cuts."""


class KeepWarmSettings(Struct, frozen=True, forbid_unknown_fields=True):
    calls: Annotated[int, Meta(ge=0, le=50)] = 0
    """The most in one pause. Off at 0."""
    after_seconds: Annotated[float, Meta(gt=0, le=86_400)] | None = None
    """Between two. Unset, a little less than the cache lives."""


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: Literal[1] = 1
    policy: str = DEFAULT_POLICY
    threshold_tokens: _Tokens | None = None
    """For each policy whose own table has none."""
    window_tokens: _Tokens | None = None
    output_reserve_tokens: Annotated[int, Meta(ge=0)] = 32_000
    theme: Literal["dark", "light"] = "dark"
    policies: dict[str, _Table] = {}
    prices: dict[str, PriceOverride] = {}
    summariser: SummariserSettings = SummariserSettings()
    wiki: WikiSettings = WikiSettings()
    proxy: ProxySettings = ProxySettings()
    keep_warm: KeepWarmSettings = KeepWarmSettings()

    def chosen(self, name: str | None = None) -> "tuple[AnyPolicy, Settings]":
        """A policy, by default the configured one, with its settings."""
        policy = policy_named(name or self.policy)
        table = {"threshold_tokens": self.threshold_tokens} if self.threshold_tokens else {}
        return policy, msgspec.convert(table | self.policies.get(policy.name, {}), policy.settings_type, strict=False)


def load_config(cwd: str | Path = "", **flags: Any) -> Config:
    """The settings for a session in that folder. A flag that is None was not given."""
    layers = [(str(config_file()), _read(config_file()))]
    if cwd and Path(cwd).is_absolute():
        path = project_root(Path(cwd)) / PROJECT_FILE
        layers.append((str(path), _project_table(path)))
    layers += [(name, {key: value}) for name, key in _VARIABLES.items() if (value := os.environ.get(name, "").strip())]
    layers.append((_FLAGS, {key: value for key, value in flags.items() if value is not None}))
    merged: _Table = {}
    for source, table in layers:
        _check(source, table)
        if "threshold_tokens" in table:
            for settings in merged.get("policies", {}).values():
                settings.pop("threshold_tokens", None)
        merged = _merged(merged, table)
    return msgspec.convert(merged, Config, strict=False)


def save_setting(*keys: str, value: object) -> None:
    """In the user's config, whose comments and layout stay."""
    import tomlkit

    from compact.files import replace_file

    path = config_file().resolve()
    _read(path)
    document = table = tomlkit.parse(path.read_bytes().decode("utf-8-sig") if path.is_file() else "")
    for key in keys[:-1]:
        table = table.setdefault(key, tomlkit.table(is_super_table=key != keys[-2]))
    table[keys[-1]] = value
    try:
        replace_file(path, tomlkit.dumps(document).encode())
    except OSError as error:
        raise CompactError(f"Cannot write {path}: {error.strerror}.") from error


def names_summariser() -> bool:
    """Whether the user chose one. If not, an assistant that can write summaries on its own login may."""
    return "kind" in _read(config_file()).get("summariser", {})


def leaves_summaries_to(assistant: str, settings: SummariserSettings) -> bool:
    """Whether this assistant writes them on its own login, if its plugin can."""
    return not names_summariser() or settings.kind == assistant


def _read(path: Path) -> _Table:
    try:
        if not path.is_file():
            return {}
        if path.stat().st_size > MAX_FILE_BYTES:
            raise CompactError(f"{path} is larger than 1 MiB, which is the limit for a config file.")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise CompactError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise CompactError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise CompactError(f"{path} is nested too deeply to be a config file.") from error
    except ValueError as error:
        raise CompactError(f'{path} is not valid TOML: {error}. A line looks like: policy = "cliff"') from error


def _project_table(path: Path) -> _Table:
    table = _read(path)
    if key := next((key for key in _USER_ONLY_KEYS if key in table), None):
        raise CompactError(f"{path}: a project's file cannot set `{key}`. Move that table to {config_file()}.")
    return table


def _merged(under: _Table, over: _Table) -> _Table:
    both = {k: _merged(under[k], v) for k, v in over.items() if isinstance(v, dict) and isinstance(under.get(k), dict)}
    return under | over | both


def _check(source: str, table: _Table) -> None:
    if table.get("version", 1) != 1:
        raise CompactError(f"{source}: `version` is {table['version']!r}, and only 1 is known. Upgrade compact.")
    config = _converted(source, table, Config, "")
    if "policy" in table:
        _policy("--policy" if source == _FLAGS else f"{source}: `policy`", config.policy)
    for name in config.policies:
        policy = _policy(f"{source}: `policies.{name}`", name)
        table["policies"][policy.name] = table["policies"].pop(name)
        _converted(source, config.policies[name], policy.settings_type, f"policies.{name}")


def _policy(source: str, name: str) -> "AnyPolicy":
    try:
        return policy_named(name)
    except CompactError as error:
        raise CompactError(f"{source}: {error}") from None


def _converted(source: str, table: _Table, kind: type[T], prefix: str) -> T:
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        place = place.rstrip("`").lstrip(".").replace("[...]", ".MODEL")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            key = ".".join(filter(None, (prefix, place, unknown[1])))
            raise CompactError(f"{source}: `{key}` is not a setting. {_cure(unknown[1], kind, place)}") from None
        key = ".".join(filter(None, (prefix, place)))
        raise CompactError(f"{source}: `{key}`: {_in_plain_words(problem)}.") from None


def _cure(key: str, kind: type[Struct], place: str) -> str:
    from difflib import get_close_matches

    tables = {
        "summariser": SummariserSettings,
        "wiki": WikiSettings,
        "proxy": ProxySettings,
        "keep_warm": KeepWarmSettings,
        "prices.MODEL": PriceOverride,
    }
    known = tables.get(place, kind).__struct_fields__
    if close := get_close_matches(key.lower(), known, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"The settings there are: {', '.join(known)}."


def _in_plain_words(problem: str) -> str:
    words = {"int": "a whole number", "float": "a number", "str": "text", "bool": "true or false", "object": "a table"}
    problem = re.sub(r"`(\w+)(?: \| null)?`", lambda found: words.get(found[1], found[0]), problem)
    return problem.replace("Object missing required field", "add the key").replace("Expected", "expected")
