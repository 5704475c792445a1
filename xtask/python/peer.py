"""One of the engines that the benchmark sets beside Skep: `peer.py ENGINE DIRECTORY`.

Reads one operation a line as JSON (see `src/bench/operation.rs`), with its standard SQL under "sql".
Answers each with {"rows": [...]}, a row being values separated by tabs, or with {"error": "..."}.
"""

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Operation = dict[str, Any]
Rows = Iterable[Iterable[object]]
Engine = Callable[[Operation], Rows]

# NULL sorts as it does in Hive.
DUCKDB_SETTINGS = (
    "SET enable_progress_bar = false; SET default_null_order = 'nulls_last_on_asc_first_on_desc'"
)

# Each engine imports its own packages, so that no other's count toward its memory.


def duckdb_tables(directory: Path) -> Engine:
    import duckdb

    connection = duckdb.connect(directory / "tables.duckdb")
    connection.execute(DUCKDB_SETTINGS)
    return lambda operation: connection.execute(operation["sql"]).fetchall()


def duckdb_parquet(directory: Path) -> Engine:
    import duckdb

    connection = duckdb.connect(config={"temp_directory": str(directory)})
    connection.execute(DUCKDB_SETTINGS)

    def run(operation: Operation) -> Rows:
        if operation["kind"] == "load":
            connection.read_parquet(operation["file"]).create_view(operation["table"])
            return []
        if operation["kind"] == "partition":
            table, column = operation["table"], operation["column"]
            # Rows in order make one file for each partition.
            rows = f"FROM '{operation['file']}' ORDER BY {column}"
            connection.execute(
                f"COPY ({rows}) TO '{directory / table}' (FORMAT parquet, PARTITION_BY {column})"
            )
            files = f"read_parquet('{directory / table}/*/*.parquet', hive_partitioning = true)"
            connection.execute(f"CREATE VIEW {table} AS FROM {files}")
            return []
        return connection.execute(operation["sql"]).fetchall()

    return run


def datafusion_parquet(directory: Path) -> Engine:
    import datafusion

    context = datafusion.SessionContext()

    def run(operation: Operation) -> Rows:
        if operation["kind"] == "load":
            context.register_parquet(operation["table"], operation["file"])
            return []
        return arrow_rows(context.sql(operation["sql"]).collect())

    return run


def delta_rs(directory: Path) -> Engine:
    import pyarrow
    import pyarrow.parquet
    from deltalake import DeltaTable, QueryBuilder, write_deltalake

    tables: dict[str, DeltaTable] = {}
    queries: QueryBuilder | None = None
    small = pyarrow.schema([("id", pyarrow.int32()), ("name", pyarrow.string())])

    def stream(path: str) -> pyarrow.RecordBatchReader:
        file = pyarrow.parquet.ParquetFile(path)
        return pyarrow.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())

    def query(sql: str) -> Rows:
        nonlocal queries
        if queries is None:
            queries = QueryBuilder()
            for name, table in tables.items():
                queries.register(name, table)
        return arrow_rows(pyarrow.table(queries.execute(sql).read_all()).to_batches())

    def run(operation: Operation) -> Rows:
        nonlocal queries
        if operation["kind"] == "query":
            return query(operation["sql"])
        queries, name = None, operation["table"]
        match operation["kind"]:
            case "load" | "partition" as kind:
                columns = [operation["column"]] if kind == "partition" else None
                write_deltalake(directory / name, stream(operation["file"]), partition_by=columns)
                tables[name] = DeltaTable(directory / name)
            case "create":
                tables[name] = DeltaTable.create(directory / name, small)
            case "append":
                write_deltalake(tables[name], stream(operation["file"]), mode="append")
            case "insert":
                row = pyarrow.table({"id": [operation["id"]], "name": ["row"]}, schema=small)
                write_deltalake(tables[name], row, mode="append")
            case "update":
                tables[name].update({"l_quantity": "l_quantity + 1"}, predicate=operation["filter"])
            case "delete":
                tables[name].delete(operation["filter"])
            case "merge":
                source = pyarrow.parquet.read_table(operation["file"])
                merge = tables[name].merge(source, operation["on"], source_alias="s", target_alias="t")
                merge.when_matched_update(
                    {"l_quantity": "s.l_quantity"}
                ).when_not_matched_insert_all().execute()
            case kind:
                raise ValueError(f"delta-rs has no operation {kind}")
        return []

    return run


def arrow_rows(batches: Iterable[Any]) -> Rows:
    return [row for batch in batches for row in zip(*(c.to_pylist() for c in batch.columns), strict=True)]


ENGINES: dict[str, Callable[[Path], Engine]] = {
    "duckdb": duckdb_tables,
    "duckdb-parquet": duckdb_parquet,
    "datafusion-parquet": datafusion_parquet,
    "delta-rs": delta_rs,
}


def main() -> None:
    engine = ENGINES[sys.argv[1]](Path(sys.argv[2]))
    for line in sys.stdin:
        answer: dict[str, object]
        try:
            rows = engine(json.loads(line))
            answer = {"rows": ["\t".join("NULL" if v is None else str(v) for v in row) for row in rows]}
        except Exception as error:  # noqa: BLE001 - the driver reports whatever an engine raises
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
