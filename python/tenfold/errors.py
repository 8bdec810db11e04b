"""The errors Tenfold raises. Each message names the cause and the fix, and holds no secret.

Every class sets `__module__`, so that tracebacks show the name that users import.
"""


class Error(Exception):
    """The base of every error that Tenfold raises."""

    __module__ = "tenfold"


class DepthError(Error):
    """A computation needs more successive multiplications than the parameters allow."""

    __module__ = "tenfold"


class RangeError(Error, ValueError):
    """A value is not finite, or lies outside the range that the parameters were chosen for."""

    __module__ = "tenfold"


class KeyMismatchError(Error):
    """Objects made under different keys, parameters or models were used together."""

    __module__ = "tenfold"


class MissingKeyError(Error):
    """An operation needs a key that was not provided."""

    __module__ = "tenfold"


class SecurityError(Error):
    """The parameters fall short of the required security level."""

    __module__ = "tenfold"


class FormatError(Error):
    """A file or message is truncated, altered, inconsistent or of another kind."""

    __module__ = "tenfold"


class ShapeError(FormatError, ValueError):
    """An array does not have the shape that the model expects."""

    __module__ = "tenfold"


class UnsupportedError(Error):
    """The request is valid, but Tenfold cannot carry it out."""

    __module__ = "tenfold"


class OutOfMemoryError(UnsupportedError, MemoryError):
    """The work needs more memory than this process can get."""

    __module__ = "tenfold"


class CancelledError(Error):
    """The work was cancelled from another thread."""

    __module__ = "tenfold"


class IndexingError(ShapeError, IndexError):
    """An index or an axis that the array does not have."""

    __module__ = "tenfold"
