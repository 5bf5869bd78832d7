"""The exceptions that reach users as a message instead of a traceback."""


class UserError(Exception):
    """Something the user can mend. The message says where, what was found and what to do."""


class Preempted(Exception):
    """Training stopped on SIGTERM, after saving a checkpoint."""
