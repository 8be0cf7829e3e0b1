"""The one exception that users are meant to read."""


class GapmendError(ValueError):
    """Bad input or a bad setting. The message is one line that names the cause and the way out."""
