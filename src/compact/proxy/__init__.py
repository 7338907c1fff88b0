"""A streaming proxy that cuts conversations on their way to the provider."""
