"""Everything that an assistant calls, and what wires it in. Hooks import this, so it stays light."""

INSTALLERS = {
    "claude": "claude.install",
    "codex": "codex",
    "gemini": "gemini.install",
    "opencode": "opencode.install",
    "pi": "pi.install",
    "hermes": "hermes.install",
}
"""Each names a module here that has an `INSTALLER`."""

HOOKS = {
    "claude": "claude.events",
    "codex": "sessions",
    "gemini": "gemini.events",
    "opencode": "opencode.events",
    "pi": "pi.events",
    "hermes": "hermes.events",
}
"""Each names a module here that has `EVENTS`, a table from the EVENT of `compact hook A EVENT` to its handler."""
