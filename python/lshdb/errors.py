"""The exceptions of lshdb. Each derives from `Error`, and from the built-in that Python would raise."""


class Error(Exception):
    """Anything that lshdb refuses, or that fails inside it."""


class InputError(Error, ValueError):
    """A wrong argument, data that cannot be used, or a file that is not the index expected."""


class ExistsError(InputError, FileExistsError):
    """The output exists, or a published store has a commit that this one would undo, and `force` was not given."""


class MissingIdError(InputError, LookupError):
    """No row has the id."""


class CorruptError(Error):
    """The index is damaged."""


class ChangedError(Error):
    """The file was overwritten in place, or replaced on its server, while it was open. `refresh` moves on."""


class UnsupportedError(Error):
    """The file was written for a later release."""


class LockedError(Error):
    """Another writer is at work on the same index, or this one may write no more."""


class DiskError(Error, OSError):
    """The operating system refused a read or a write."""


class NotFoundError(DiskError, FileNotFoundError):
    """A file or its directory does not exist."""


class OutcomeUnknownError(DiskError):
    """The disk failed after the point of no return, or a service never answered.

    The write is there whole, or not at all; open the index to see.
    """


class ServiceError(Error, ConnectionError):
    """The service cannot be reached, is too busy, or failed. Nothing was written."""
