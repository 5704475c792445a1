"""The GIL, Ctrl-C, the command and the package's own files."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow
import pytest

import skep

ENDLESS = "SELECT max(hash(a.n, b.n, c.n)) FROM numbers a, numbers b, numbers c"


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A process that was started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def await_a_waiter(warehouse):
    with skep.connect(warehouse) as other:
        while not other.execute("SELECT * FROM sys.locks WHERE lock_state = 'WAITING'").fetchall():
            time.sleep(0.01)


def test_other_threads_run_while_one_waits_for_a_lock(db, warehouse, committed):
    db.executescript("BEGIN; INSERT INTO t VALUES (1, 'a')")
    with skep.connect(warehouse) as other, ThreadPoolExecutor() as pool:
        overwrite = pool.submit(other.execute, "INSERT OVERWRITE TABLE t VALUES (2, 'b')")
        await_a_waiter(warehouse)
        db.commit()
        assert overwrite.result().rowcount == 1
    assert committed() == [2]


def test_threads_share_a_connection(db, committed):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: db.execute("INSERT INTO t VALUES (?, 'x')", [n]), range(12)))
    assert committed() == list(range(12))


def test_ctrl_c_ends_a_wait_for_a_lock(db, warehouse, committed):
    db.executescript("BEGIN; INSERT INTO t VALUES (1, 'a')")
    threading.Thread(target=lambda: (await_a_waiter(warehouse), os.kill(os.getpid(), signal.SIGINT))).start()
    with skep.connect(warehouse) as other:
        with pytest.raises(KeyboardInterrupt):
            other.execute("TRUNCATE TABLE t")
        assert other.execute("SELECT 1").fetchall() == [(1,)]
    db.commit()
    assert committed() == [1]


def test_ctrl_c_ends_a_query(db):
    db.register("numbers", pyarrow.table({"n": range(100_000)}))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        db.execute(ENDLESS)
    assert db.execute("SELECT 1").fetchall() == [(1,)]


def test_the_command_is_installed(db, warehouse, committed):
    def run(*arguments, stdin=""):
        command = [Path(sys.executable).with_name("skep"), "-w", warehouse, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout, done.stderr[:7]

    assert run("ingest", "t", stdin='{"id": 5}') == (0, "", "")
    assert run("sql", "-e", "SELECT * FROM t") == (0, "5\tNULL\n", "")
    assert run("sql", "-e", "SELEC") == (1, "", "FAILED:")
    assert run("--version") == (0, f"skep {skep.__version__}\n", "")


def test_a_script_that_closes_nothing_rolls_back_and_exits(db, warehouse, committed):
    script = """if True:
        import skep, sys
        db = skep.connect(sys.argv[1])
        writer = db.stream("t")
        writer.write_json('{"id": 1}')
        writer.commit()
        db.executescript("BEGIN; INSERT INTO t VALUES (2, 'b')")
    """
    done = subprocess.run([sys.executable, "-c", script, warehouse], capture_output=True, check=True)
    assert (done.stderr, committed(), db.execute("SHOW TRANSACTIONS").fetchall()) == (b"", [1], [])


def test_the_package_is_typed_and_its_stubs_name_all_that_is_native():
    package = Path(skep.__file__).parent
    stubs = (package / "_native.pyi").read_text()
    classes = [value for value in vars(skep._native).values() if isinstance(value, type)]
    names = [name for owner in [skep._native, *classes] for name in vars(owner) if not name.startswith("_")]
    assert (package / "py.typed").exists() and [name for name in names if name not in stubs] == []


FORKING = """
import os, sys, skep

db = skep.connect(sys.argv[1])
db.executescript("BEGIN; INSERT INTO t VALUES (1, 'a')")
result = db.execute("SELECT * FROM range(1000000)")
if os.fork() == 0:
    for call in (lambda: db.execute("SELECT 1"), result.fetchall, db.commit, lambda: skep.connect(sys.argv[1])):
        try:
            call()
        except skep.ProgrammingError as error:
            print("forked" in str(error))
    db.close()
    sys.exit()
assert os.wait()[1] == 0
assert len(result.fetchall()) == 1000000
db.commit()
"""


def test_a_forked_child_is_refused_and_spares_its_parents_transaction(db, warehouse, committed):
    done = subprocess.run(
        [sys.executable, "-c", FORKING, warehouse], capture_output=True, text=True, timeout=120, check=True
    )
    assert done.stdout.split() == ["True"] * 4
    assert committed() == [1]
