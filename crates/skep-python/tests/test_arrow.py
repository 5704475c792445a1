import datetime
import shutil

import duckdb
import pandas
import polars
import pyarrow
import pytest

import skep

COLUMNS = {"id": [1, 2], "Name": ["a", None]}
ROWS = [(1, "a"), (2, None)]
SOURCES = {
    "pandas": lambda: pandas.DataFrame(COLUMNS),
    "pandas-category": lambda: pandas.DataFrame(COLUMNS).astype({"Name": "category"}),
    "polars": lambda: polars.DataFrame(COLUMNS),
    "pyarrow-slice": lambda: pyarrow.table({"id": [0, 1, 2], "name": ["z", "a", None]}).slice(1),
    "duckdb": lambda: duckdb.sql("SELECT * FROM (VALUES (1, 'a'), (2, NULL)) v(id, name)"),
    "generator": lambda: reader(pyarrow.table(COLUMNS).to_batches(1)),
}


def reader(batches):
    return pyarrow.RecordBatchReader.from_batches(pyarrow.table(COLUMNS).schema, (batch for batch in batches))


@pytest.mark.parametrize("source", SOURCES)
def test_frames_go_in_by_sql_and_by_stream(db, source):
    db.register("frame", SOURCES[source]())
    assert db.execute("INSERT INTO t SELECT id, name FROM frame").rowcount == 2
    with db.stream("t") as writer:
        writer.write(SOURCES[source]())
    assert db.execute("SELECT * FROM t ORDER BY id").fetchall() == [ROWS[0]] * 2 + [ROWS[1]] * 2


def test_polars_own_types_go_in(db):
    day = datetime.date(2024, 1, 31)
    db.register("frame", polars.DataFrame({"l": [[1, 2]], "s": [{"a": "b"}], "d": [day]}))
    assert db.execute("SELECT * FROM frame").fetchall() == [([1, 2], {"a": "b"}, day)]


def test_results_go_out_to_each_library(db):
    db.executemany("INSERT INTO t VALUES (?, ?)", ROWS)

    def query():
        return db.execute("SELECT * FROM t ORDER BY id")

    assert (
        pyarrow.table(query()).to_pydict()
        == query().to_arrow().to_pydict()
        == {"id": [1, 2], "name": ["a", None]}
    )
    assert polars.DataFrame(query()).rows() == query().to_polars().rows() == ROWS
    assert pandas.DataFrame.from_arrow(query()).equals(query().to_pandas())
    result = query()
    assert duckdb.sql("SELECT * FROM result").fetchall() == ROWS
    with pytest.raises(pyarrow.ArrowException, match="already been read"):
        pyarrow.table(result)
    result = query()
    result.fetchone()
    with pytest.raises(skep.ProgrammingError, match="as tuples"):
        pyarrow.table(result)


def test_a_long_result_streams_into_duckdb_and_back_into_its_own_connection(db):
    db.register("numbers", pyarrow.table({"n": range(200_000)}))
    result = db.execute("SELECT n FROM numbers")
    assert duckdb.from_arrow(result).aggregate("count(*), sum(n)").fetchall() == [(200_000, 19_999_900_000)]
    db.register("odd", db.execute("SELECT n FROM numbers WHERE n % 2 = 1"))
    assert db.execute("SELECT count(*) FROM odd").fetchone() == (100_000,)


def test_scan_reads_a_directory_with_no_metastore(db, warehouse):
    db.executemany("INSERT INTO t VALUES (?, ?)", ROWS)
    db.execute("DELETE FROM t WHERE id = 2")
    assert skep.scan(warehouse / "t").to_polars().rows() == ROWS[:1]
    assert skep.scan(warehouse / "t", warehouse=warehouse).fetchall() == ROWS[:1]
    copy = shutil.copytree(warehouse / "t", warehouse / "copy")
    assert skep.scan(copy, valid_write_ids="all").fetchall() == ROWS[:1]
    with pytest.raises(skep.Error, match="valid_write_ids"):
        skep.scan(copy)
    assert skep.scan(warehouse / "t", valid_write_ids="default.t:1:9223372036854775807::").fetchall() == ROWS
    with pytest.raises(skep.Error, match="no such file"):
        skep.scan(warehouse / "nothing")


def test_what_is_not_arrow_or_fails_midway_is_an_error(db, committed):
    with pytest.raises(TypeError, match="list has no __arrow_c_stream__"):
        db.register("frame", [1])

    def broken():
        yield from pyarrow.table(COLUMNS).to_batches()
        raise ValueError("the producer broke")

    with pytest.raises(skep.Error, match="the producer broke"):
        db.register("frame", reader(broken()))
    writer = db.stream("t")
    with pytest.raises(skep.Error, match="the producer broke"):
        writer.write(reader(broken()))
    with pytest.raises(skep.OperationalError, match="roll it back"):
        writer.commit()
    writer.rollback()
    assert (writer.commit(), committed()) == (0, [])


def test_a_writer_resumes_from_its_offset(db, committed):
    with pytest.raises(KeyError), db.stream("t", source="topic") as writer:
        writer.write_json('{"id": 1}')
        writer.write_csv("id,name\n2,b")
        assert (writer.offset, writer.pending_rows, writer.commit(offset=2)) == (None, 2, 2)
        with pytest.raises(skep.DataError, match="line 2"):
            writer.write_json(b'{"id": 3}\n{"id": "x"}')
        writer.write_json('{"id": 4}')
        raise KeyError
    assert (db.stream("t", source="topic").offset, committed()) == ("2", [1, 2])


def test_a_pandas_timestamp_keeps_its_nanoseconds(db):
    at = "2024-01-31 10:00:00.123456789"
    assert db.execute("SELECT CAST(? AS string)", [pandas.Timestamp(at)]).fetchall() == [(at,)]
