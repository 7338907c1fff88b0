"""The Hermes context engine. Hermes stores the context that it returns."""
