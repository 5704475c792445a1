"""DuckLake with its default settings, on a PostgreSQL catalog. It speaks the protocol of hive/Judge.java.

Usage: ducklake.py POSTGRES_URL DATA_DIRECTORY
"""

import json
import sys
from importlib.resources import files

import duckdb


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def connect(url: str, directory: str) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect()
    for name in ("postgres_scanner", "ducklake"):
        home = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        connection.execute(f"LOAD {quoted(str(home / f'{name}.duckdb_extension'))}")
    connection.execute(f"ATTACH {quoted('ducklake:postgres:' + url)} AS lake (DATA_PATH {quoted(directory)})")
    connection.execute("USE lake")
    return connection


def main() -> None:
    connection = connect(sys.argv[1], sys.argv[2])
    for line in sys.stdin:
        answer: dict[str, object]
        try:
            rows = connection.execute(json.loads(line)["sql"]).fetchall()
            answer = {"rows": ["\t".join(map(str, row)) for row in rows]}
        except duckdb.Error as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
