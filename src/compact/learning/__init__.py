"""Takes what sessions found out into the wikis."""
