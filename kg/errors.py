"""The exception that the command line prints as one message, without a traceback."""


class InputError(ValueError):
    """An error in the user's files or settings. The message names the location, the cause and the fix."""
