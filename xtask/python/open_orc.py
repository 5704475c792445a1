"""Decodes ORC files with pyorc and with pyarrow, and prints the number of rows in all of them."""

import sys

import pyarrow.orc
import pyorc
from pyorc.converters import ORCConverter


class RawTimestamp(ORCConverter):  # type: ignore[misc]
    """Keeps seconds and nanoseconds, because `datetime` cannot hold every timestamp."""

    @staticmethod
    def from_orc(seconds: int, nanoseconds: int, timezone: object) -> tuple[int, int]:
        return seconds, nanoseconds


def count_with_pyarrow(path: str) -> int:
    file = pyarrow.orc.ORCFile(path)
    try:
        return int(file.read().num_rows)
    except pyarrow.ArrowInvalid as error:
        if "out of range for nanosecond" not in str(error):
            raise
    # pyarrow's timestamps reach only from 1677 to 2262, so it reads the other columns of such a file.
    fields = file.schema.field("row").type
    return int(
        file.read([f"row.{f.name}" for f in fields if not pyarrow.types.is_timestamp(f.type)]).num_rows
    )


def count_rows(path: str) -> int:
    with open(path, "rb") as file:
        reader = pyorc.Reader(file, converters={pyorc.TypeKind.TIMESTAMP: RawTimestamp})
        declared, by_pyorc = len(reader), sum(1 for _ in reader)
    by_pyarrow = count_with_pyarrow(path)
    if not declared == by_pyorc == by_pyarrow:
        sys.exit(f"{path}: the footer has {declared} rows, pyorc read {by_pyorc} and pyarrow {by_pyarrow}")
    return by_pyorc


if __name__ == "__main__":
    print(sum(count_rows(path) for path in sys.argv[1:]))
