"""The OpenCode plugin, which replays a cut on each request."""
