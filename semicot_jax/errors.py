"""The exceptions that reach users as a message instead of a traceback."""


class UserError(Exception):
    """A mistake that the user can fix. The message says where it is, and what to do about it."""


class Damaged(UserError):
    """A file that a run stored is missing or cannot be read. The message says how to recover."""


class NoWeights(Exception):
    """A student must sample chains that the cache lacks, but its weights are not loaded."""


class Preempted(Exception):
    """Raised when sampling or training stops on SIGTERM, after it has saved its work."""
