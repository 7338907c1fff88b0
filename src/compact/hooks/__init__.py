"""What assistants call. The module named after an assistant has its `EVENTS`. Hooks import this, so it stays empty."""
