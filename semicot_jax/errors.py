"""The exceptions that reach users as a message instead of a traceback."""


class UserError(Exception):
    """A mistake that the user can fix. The message says where it is, and what to do about it."""


class Preempted(Exception):
    """Raised when sampling or training stops on SIGTERM, after it has saved its work."""
