"""Times Skep's ORC code beside pyarrow's, on one core: `orc_speed.py SKEP PARQUET`. For Linux.

Skep's times are of whole commands, and its write includes reading the Parquet file and syncing the result.
pyarrow's are of the call alone, and it writes from memory. Both then read the file that pyarrow wrote, and
the one that Skep did.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    binary, source = (Path(argument).resolve() for argument in sys.argv[1:])
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    # Imported only now, so that it sizes its thread pools for one core.
    import pyarrow.orc
    import pyarrow.parquet

    with tempfile.TemporaryDirectory() as scratch:

        def skep(sql: str) -> None:
            command = [str(binary), "sql", "-e", sql]
            subprocess.run(command, cwd=scratch, check=True, capture_output=True)

        def report(step: str, sql: str, theirs: Callable[[], object]) -> None:
            print(f"| {step} | {seconds(partial(skep, sql)):.2f} | {seconds(theirs):.2f} |", flush=True)

        files = {name: Path(scratch, f"{name}.orc") for name in ["Skep", "pyarrow"]}
        table = pyarrow.parquet.read_table(source)
        # Its ORC writer takes no string views.
        view, text = pyarrow.string_view(), pyarrow.string()
        plain = [field.with_type(text) if field.type == view else field for field in table.schema]
        table = table.cast(pyarrow.schema(plain))
        print("| Seconds | Skep | pyarrow |\n| --- | ---: | ---: |")
        write = partial(pyarrow.orc.write_table, table, files["pyarrow"], compression="zstd")
        report("Write with ZSTD", f"COPY (SELECT * FROM '{source}') TO '{files['Skep']}'", write)
        for name, file in files.items():
            step = f"Read {name}'s file of {file.stat().st_size / 1e6:.0f} MB"
            report(step, f"EXPLAIN ANALYZE SELECT * FROM '{file}'", partial(pyarrow.orc.read_table, file))


if __name__ == "__main__":
    main()
