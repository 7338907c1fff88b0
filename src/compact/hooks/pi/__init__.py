"""The pi extension, which replays a cut on each request."""
