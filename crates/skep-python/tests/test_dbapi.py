import datetime
import random
from decimal import Decimal

import numpy
import pandas
import pyarrow
import pytest

import skep

UTC = datetime.timezone.utc
MANY = "SELECT pos FROM (SELECT posexplode(split(space(49999), ' ')) AS (pos, s)) x"


@pytest.mark.parametrize(
    ("hive_type", "value"),
    [
        ("boolean", True),
        ("bigint", -(2**63)),
        ("double", 0.1),
        ("decimal(38,0)", 10**37),
        ("decimal(9,2)", Decimal("-0.50")),
        ("string", "'); DROP TABLE t; -- ? ${env:HOME} \\ \0 蜂"),
        ("binary", b"\0\xff"),
        ("date", datetime.date(1, 1, 1)),
        ("timestamp", datetime.datetime.fromisoformat("9999-12-31 23:59:59.999999")),
        ("timestamp with local time zone", datetime.datetime.fromisoformat("2024-01-31 10:00+05:30")),
        ("array<bigint>", [1, None, 2**40]),
        ("array<string>", []),
        ("map<string,array<double>>", {"a": [1, 2.5], "b": None}),
        ("int", None),
    ],
)
def test_a_value_comes_back_as_it_went(db, hive_type, value):
    db.execute(f"CREATE TABLE v (x {hive_type}) STORED AS ORC")
    db.execute("INSERT INTO v VALUES (?)", [value])
    cursor = db.execute("SELECT x FROM v")
    assert cursor.description[0][:2] == ("x", hive_type)
    assert cursor.fetchall() == [(value,)]


def test_random_times_and_decimals_come_back(db):
    chance = random.Random(5)
    for _ in range(30):
        moment = datetime.datetime(1, 1, 2, tzinfo=UTC) + datetime.timedelta(
            microseconds=chance.randrange(3 * 10**17)
        )
        values = (
            moment,
            moment.replace(tzinfo=None),
            moment.date(),
            Decimal(chance.randrange(10**20)).scaleb(-chance.randrange(30)),
        )
        assert db.execute("SELECT ?, ?, ?, ?", values).fetchone() == values


def test_values_of_numpy_and_pandas_are_parameters(db):
    values = [numpy.int64(3), numpy.bool_(True), numpy.array([1, 2]), pandas.NaT]
    assert db.execute("SELECT ?, ?, ?, ?", values).fetchone() == (3, True, [1, 2], None)


def test_a_cursor_describes_and_pages_its_result(db):
    with db.cursor() as cursor:
        assert (cursor.description, cursor.rowcount) == (None, -1)
        cursor.execute("SELECT 1.25 AS n, named_struct('a', 'b') AS s, INTERVAL '1' DAY AS i")
        assert cursor.description[0] == ("n", "decimal(3,2)", None, None, 3, 2, None)
        assert cursor.description[0].type_code == skep.NUMBER != cursor.description[1].type_code
        assert cursor.fetchall() == [(Decimal("1.25"), {"a": "b"}, datetime.timedelta(1))]
        cursor.execute(MANY + " ORDER BY pos")
        assert (cursor.fetchone(), cursor.fetchmany(), len(cursor.fetchmany(20000))) == ((0,), [(1,)], 20000)
        assert (len(cursor.fetchall()), cursor.fetchone(), cursor.fetchall()) == (29998, None, [])
    with pytest.raises(skep.ProgrammingError, match="closed"):
        cursor.fetchone()


def test_executemany_is_one_commit_or_none(db, committed):
    assert db.executemany("INSERT INTO t VALUES (?, ?)", ((n, str(n)) for n in range(500))).rowcount == 500
    assert db.executemany("DELETE FROM t WHERE id >= ?", [(400,), (2,)]).rowcount == 498
    with pytest.raises(skep.IntegrityError):
        db.executemany("INSERT INTO t VALUES (?, 'x')", [(7,), (None,)])
    assert (committed(), len(db.execute("SHOW HISTORY t").fetchall())) == ([0, 1], 2)


def test_transactions_commit_and_roll_back(db, warehouse, committed):
    with db.transaction():
        db.execute("INSERT INTO t VALUES (1, 'a')")
        assert committed() == []
    with pytest.raises(KeyError), db.transaction():
        db.execute("DELETE FROM t")
        raise KeyError
    with skep.connect(warehouse, autocommit=False) as manual:
        manual.execute("INSERT INTO t VALUES (2, 'b')")
        manual.rollback()
        manual.executemany("UPDATE t SET id = id + ?", [(1,), (1,)])
        assert (manual.in_transaction, committed()) == (True, [1])
    assert committed() == [3]
    db.execute("DELETE FROM t")
    with pytest.warns(skep.Warning, match="nothing was rolled back"):
        db.rollback()


def test_the_loser_of_a_conflict_can_tell(db, warehouse):
    db.execute("INSERT INTO t VALUES (1, 'a')")
    with pytest.raises(skep.ConflictError), skep.connect(warehouse, autocommit=False) as loser:
        loser.execute("UPDATE t SET name = 'b'")
        db.execute("UPDATE t SET name = 'c'")
    assert db.execute("SELECT name FROM t").fetchall() == [("c",)]


def test_an_unknown_outcome_is_not_an_error_to_retry(db, warehouse, tmp_path):
    db.execute("CREATE DATABASE d")
    db.execute("CREATE TABLE plain AS SELECT 1 AS n")
    (warehouse / "d.db").rmdir()
    (warehouse / "d.db").symlink_to(tmp_path / "disk")
    with pytest.raises(skep.OutcomeUnknownError) as raised:
        db.execute("ALTER TABLE plain RENAME TO d.plain")
    assert not isinstance(raised.value, skep.OperationalError)
    (tmp_path / "disk").mkdir()
    assert db.execute("SELECT n FROM d.plain").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("sql", "parameters", "error", "words"),
    [
        ("SELEC 1", None, skep.ProgrammingError, "syntax"),
        ("SELECT * FROM nothing", None, skep.ProgrammingError, "does not exist"),
        ("SELECT ?, ?", [1], skep.ProgrammingError, "takes 2"),
        ("SELECT ?", "a", skep.ProgrammingError, "sequence"),
        ("SELECT ?", {"a": 1}, skep.ProgrammingError, "sequence"),
        ("SELECT ?", [object()], skep.ProgrammingError, "type object"),
        ("SELECT ?", [Decimal("NaN")], skep.DataError, "NaN"),
        ("SELECT ?", [10**40], skep.DataError, "does not fit"),
        ("SELECT ?", [[1, "a"]], skep.DataError, "both int and string"),
        ("INSERT INTO t VALUES (?, 'a')", [2**40], skep.DataError, "does not fit"),
    ],
)
def test_errors_have_their_class_and_cause(db, sql, parameters, error, words):
    with pytest.raises(error, match=words):
        db.execute(sql, parameters)


def test_an_unread_result_does_not_block_its_own_connection(db):
    db.execute(f"INSERT INTO t SELECT pos, 'x' FROM ({MANY}) y")
    reading = db.execute("SELECT id FROM t")
    exported = pyarrow.RecordBatchReader.from_stream(db.execute("SELECT id FROM t"))
    db.execute("DROP TABLE t")
    assert len(reading.fetchall()) == exported.read_all().num_rows == 50000


def test_warnings_are_issued_and_a_closed_connection_is_refused(db):
    with pytest.warns(skep.Warning, match="hive.txn.timeuot"):
        db.execute("SET hive.txn.timeuot=1")
    db.close()
    with pytest.raises(skep.ProgrammingError, match="closed"):
        db.execute("SELECT 1")
