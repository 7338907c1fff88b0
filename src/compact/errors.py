"""Failures that are shown to the user as one message, without a traceback."""


class CompactError(Exception):
    """The message says what happened and what to do next."""


class LedgerSetAside(CompactError):
    """The ledger turned out to be damaged. The same work can be done again on a new one."""


class CannotCut(CompactError):
    """A cut or its undoing was refused, and nothing was written."""
