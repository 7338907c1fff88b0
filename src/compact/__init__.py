"""Cuts a coding assistant's context when that pays. Nothing is imported here, because hooks start often."""

__version__ = "0.2.0"

TYPE_CHECKING = False  # Importing `typing` for this would slow every hook.
if TYPE_CHECKING:
    from compact.api import Compactor as Compactor
else:

    def __getattr__(name):
        if name != "Compactor":
            raise AttributeError(f"module 'compact' has no attribute {name!r}")
        from compact.api import Compactor

        return Compactor
