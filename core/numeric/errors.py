"""The errors that the core raises. Their messages are written for the user."""


class AdesnError(ValueError):
    """A request that cannot be met."""


class DataError(AdesnError):
    """The rows are the cause."""


class FormatError(AdesnError):
    """A stored model or state is damaged, or was written by a newer version."""
