"""Apache Hive's ACID tables, lock managers and compactor, with no JVM.

`connect` gives a DB-API 2.0 connection to a warehouse, and `scan` reads a table's directory with no
metastore. Results are Arrow streams too, and any Arrow stream can be read by SQL or streamed into a table.
"""

from skep._native import VERSION as __version__
from skep.connection import Connection, Cursor, connect
from skep.errors import (
    ConflictError,
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    OutcomeUnknownError,
    ProgrammingError,
    Warning,
)
from skep.result import Result, scan
from skep.types import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    ArrowStream,
    Binary,
    Column,
    Date,
    DateFromTicks,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
)
from skep.writer import StreamWriter

apilevel = "2.0"
threadsafety = 2
paramstyle = "qmark"

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "ArrowStream",
    "Binary",
    "Column",
    "ConflictError",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "OutcomeUnknownError",
    "ProgrammingError",
    "Result",
    "StreamWriter",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Warning",
    "__version__",
    "apilevel",
    "connect",
    "paramstyle",
    "scan",
    "threadsafety",
]
