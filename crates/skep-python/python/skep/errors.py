"""The exceptions of DB-API 2.0."""

import warnings
from collections.abc import Iterable


class Warning(UserWarning):
    """Something that a statement got past. It is issued through the `warnings` module."""


class Error(Exception):
    """Any failure of Skep's."""


class InterfaceError(Error):
    """A failure of this package rather than of the database."""


class DatabaseError(Error):
    """Any failure of the database."""


class DataError(DatabaseError):
    """A value does not fit its type, or a record or file cannot be understood."""


class OperationalError(DatabaseError):
    """A lock did not come free, the work was cancelled or aborted, or storage or the metastore failed."""


class ConflictError(OperationalError):
    """The transaction lost to another one. Running it again may succeed."""


class OutcomeUnknownError(DatabaseError):
    """The change may have been made. It is no `OperationalError`, so that no loop that retries those repeats it."""


class IntegrityError(DatabaseError):
    """A row breaks a constraint, or a `MERGE` matches a row twice."""


class InternalError(DatabaseError):
    """The database is in a state that it should never be in."""


class ProgrammingError(DatabaseError):
    """The statement or the call is wrong, or names something that does not exist."""


class NotSupportedError(DatabaseError):
    """Skep does not have the feature."""


def warn(messages: Iterable[str]) -> None:
    """Issues each message on behalf of the caller's caller."""
    for message in messages:
        warnings.warn(message, Warning, stacklevel=3)
