"""Times a one-row query beside sixteen clients' heavy ones, and gives the server's peak memory.

Each heavy answer must equal the one that the query gave alone. Usage: heavy_clients.py SKEP [LIMIT]
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pyhive import hive

CLIENTS = 16
ACID = "STORED AS ORC TBLPROPERTIES ('transactional'='true')"
ROWS = "SELECT value AS id, value * 7919 % 3000017 AS k, md5(string(value)) AS s FROM range(6000000)"
TABLES = [f"CREATE TABLE one {ACID} AS SELECT 1 AS id", f"CREATE TABLE big {ACID} AS {ROWS}"]
HEAVY = [
    "SELECT count(*), max(b.s) FROM big a JOIN big b ON a.k = b.id AND a.s < b.s",
    "SELECT count(DISTINCT s), count(DISTINCT k) FROM big",
    "SELECT sum(n * (id % 7)) FROM (SELECT id, row_number() OVER (ORDER BY s) AS n FROM big) w",
    "SELECT max(n), min(least) FROM (SELECT count(*) AS n, min(s) AS least FROM big GROUP BY k) g",
]


def rows(cursor: hive.Cursor, sql: str) -> list[object]:
    cursor.execute(sql)
    return list(cursor.fetchall()) if cursor.description else []


def measure(port: int) -> None:
    own, *others = (hive.connect("127.0.0.1", port).cursor() for _ in range(CLIENTS + 1))
    for sql in TABLES:
        rows(own, sql)
    answers = [rows(own, sql) for sql in HEAVY]

    def client(number: int) -> None:
        for turn in range(2):
            which = (number + turn) % len(HEAVY)
            if rows(others[number], HEAVY[which]) != answers[which]:
                raise RuntimeError(f"another answer to {HEAVY[which]}")

    started, waits = time.perf_counter(), []
    with ThreadPoolExecutor(CLIENTS) as pool:
        running = [pool.submit(client, number) for number in range(CLIENTS)]
        while not all(each.done() for each in running):
            start = time.perf_counter()
            rows(own, "SELECT * FROM one")
            waits.append(time.perf_counter() - start)
            time.sleep(0.05)
        for each in running:
            each.result()
    print(f"{2 * CLIENTS} heavy queries: {time.perf_counter() - started:.1f} s")
    print(
        f"{len(waits)} one-row queries: median {statistics.median(waits):.3f} s, slowest {max(waits):.3f} s"
    )


def main() -> None:
    limit = sys.argv[2] if len(sys.argv) > 2 else "2GB"
    ports = ["--hs2-port", "0", "--metastore-port", "off", "--web-port", "off"]
    with tempfile.TemporaryDirectory() as warehouse:
        command = [sys.argv[1], "serve", "-w", warehouse, "--hiveconf", f"skep.memory.limit={limit}", *ports]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
            assert server.stdout
            addresses = (re.search(r"hive2://127.0.0.1:(\d+)", line) for line in server.stdout)
            try:
                measure(next(int(address[1]) for address in addresses if address))
                status = Path(f"/proc/{server.pid}/status").read_text()
                print(f"peak memory: {int(status.split('VmHWM:')[1].split()[0]) >> 10} MiB")
            finally:
                server.kill()


if __name__ == "__main__":
    main()
