"""The one exception that reaches users as a message instead of a traceback."""


class UserError(Exception):
    """Something the user can mend. The message says where, what was found and what to do."""
