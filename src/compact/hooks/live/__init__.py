"""What the plugins for OpenCode, pi and Hermes share. Each only carries messages: all decisions are made here."""
