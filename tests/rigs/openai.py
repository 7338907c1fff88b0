"""The product's loopback provider for OpenAI's Responses and Chat Completions."""

from compact.selftest.provider.openai import OpenAI

__all__ = ["OpenAI"]
