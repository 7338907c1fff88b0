"""Wires compact into an assistant, and checks it. The module named after an assistant has its `INSTALLER`."""
