"""Rows, to be taken as tuples or as Arrow."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any

from skep import _native
from skep.errors import ProgrammingError
from skep.types import Column, describe

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Row = tuple[Any, ...]


class Result:
    """Rows that are computed as they are taken, and can be taken once."""

    def __init__(self, rows: _native.Rows | None) -> None:
        self.arraysize = 1
        """How many rows `fetchmany` gives by default."""
        self._replace(rows)

    def _replace(self, rows: _native.Rows | None) -> None:
        self._rows = rows if rows is not None and rows.columns else None
        self._ready: deque[Row] = deque()
        self._fetched = False

    def _source(self) -> _native.Rows:
        if self._rows is None:
            raise ProgrammingError("there is no result to take rows from")
        return self._rows

    def _ended(self) -> None:
        """Called when the last row has been fetched."""

    @property
    def description(self) -> list[Column] | None:
        """The columns, or None if there is no result."""
        return None if self._rows is None else [describe(*column) for column in self._rows.columns]

    def fetchone(self) -> Row | None:
        """The next row, or None at the end."""
        while not self._ready:
            batch = self._source().next_batch()
            if batch is None:
                self._ended()
                return None
            self._ready.extend(batch)
            self._fetched = True
        return self._ready.popleft()

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """The next `size` rows, or as many as are left."""
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        """All the rows that are left."""
        return list(self)

    def __iter__(self) -> Iterator[Row]:
        return self

    def __next__(self) -> Row:
        row = self.fetchone()
        if row is None:
            raise StopIteration
        return row

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The rows as an Arrow stream, in their own schema."""
        if self._fetched:
            raise ProgrammingError("rows have been fetched as tuples, so the result cannot be read as Arrow")
        return self._source().export()

    def to_arrow(self) -> pyarrow.Table:
        """All the rows, as a pyarrow table."""
        import pyarrow

        return pyarrow.table(self._whole())

    def to_pandas(self) -> pandas.DataFrame:
        """All the rows, as a pandas data frame. It needs pyarrow."""
        return self.to_arrow().to_pandas()

    def to_polars(self) -> polars.DataFrame:
        """All the rows, as a Polars data frame."""
        import polars

        return polars.DataFrame(self._whole())

    def _whole(self) -> Result:
        # Computed here, a failure is Skep's own exception and not the other library's.
        self._source().finish()
        self._ended()
        return self


def scan(
    path: str | PathLike[str],
    *,
    valid_write_ids: str | None = None,
    warehouse: str | PathLike[str] | None = None,
    metastore: str | None = None,
) -> Result:
    """The live rows of a table or partition directory, Hive's or Skep's, or of plain ORC files.

    `valid_write_ids` says which writes count: `"all"`, or a list in Hive's form,
    `table:high watermark:lowest open:open ids:aborted ids`. Without it a metastore is asked: that of `warehouse`
    and `metastore`, as for `connect`, or that of the warehouse which the directory lies in. If none knows the
    directory and a write may have been aborted, it raises `Error`.
    """
    if warehouse is None and metastore is not None:
        warehouse = "."
    return Result(_native.scan(path, valid_write_ids, warehouse, metastore))
