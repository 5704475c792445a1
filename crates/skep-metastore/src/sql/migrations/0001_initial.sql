-- Written for SQLite. For PostgreSQL, migrations.rs swaps the spellings that differ.
-- A `body` is the JSON of the struct named beside it. Times are milliseconds since 1970.

-- One row, held by every change.
CREATE TABLE counter (
    seq BIGINT NOT NULL, seq_time BIGINT NOT NULL, next_txn BIGINT NOT NULL, next_lock BIGINT NOT NULL,
    next_job BIGINT NOT NULL, next_id BIGINT NOT NULL
);
INSERT INTO counter VALUES (0, 0, 1, 1, 1, 1);

CREATE TABLE databases (name TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID; -- Database
INSERT INTO databases VALUES ('default', '{"name":"default","comment":"Default Hive database","owner":"public"}');

CREATE TABLE tables (
    id BIGINT PRIMARY KEY, db TEXT NOT NULL, name TEXT NOT NULL,
    reserved_by BIGINT NOT NULL, -- The transaction that is creating it, or 0 once it is visible.
    managed_location TEXT NOT NULL, -- Empty unless it is a managed table.
    body TEXT NOT NULL -- Table
);
CREATE UNIQUE INDEX tables_by_name ON tables (reserved_by, db, name);
CREATE INDEX tables_by_location ON tables (managed_location);

CREATE TABLE table_states (
    table_id BIGINT PRIMARY KEY, next_write_id BIGINT NOT NULL, created_seq BIGINT NOT NULL,
    history_from BIGINT NOT NULL, history_time BIGINT NOT NULL, -- Older versions were lost to DDL.
    floor_seq BIGINT NOT NULL -- Older versions were lost to the cleaner.
) WITHOUT ROWID;

CREATE TABLE partitions (
    table_id BIGINT, name TEXT, created_seq BIGINT NOT NULL, body TEXT NOT NULL, -- Partition
    PRIMARY KEY (table_id, name)
) WITHOUT ROWID;

CREATE TABLE intents (id BIGINT PRIMARY KEY, txn_id BIGINT NOT NULL, body TEXT NOT NULL); -- FileSteps

CREATE TABLE txns (
    id BIGINT PRIMARY KEY, aborted BIGINT NOT NULL,
    snapshot BIGINT NOT NULL, -- -1 until the first grant.
    started BIGINT NOT NULL, heartbeat BIGINT NOT NULL,
    owner TEXT NOT NULL, -- The file that its process keeps locked, or empty.
    body TEXT NOT NULL -- NewTxn
) WITHOUT ROWID;

CREATE TABLE locks (
    id BIGINT PRIMARY KEY, txn_id BIGINT NOT NULL, granted BIGINT NOT NULL, since BIGINT NOT NULL,
    body TEXT NOT NULL -- LockRequest
) WITHOUT ROWID;

CREATE TABLE leases (name TEXT PRIMARY KEY, txn_id BIGINT NOT NULL) WITHOUT ROWID;

-- Past versions that open transactions are reading.
CREATE TABLE pins (table_id BIGINT, seq BIGINT, txn_id BIGINT, PRIMARY KEY (table_id, seq, txn_id)) WITHOUT ROWID;

-- A write id that is in none of the next three tables committed long ago, or left no file.
CREATE TABLE open_writes (
    txn_id BIGINT, table_id BIGINT, write_id BIGINT, PRIMARY KEY (txn_id, table_id, write_id)
) WITHOUT ROWID;
CREATE TABLE committed_writes (
    table_id BIGINT, seq BIGINT, write_id BIGINT, PRIMARY KEY (table_id, seq, write_id)
) WITHOUT ROWID;
CREATE TABLE aborted_writes (
    table_id BIGINT, first_id BIGINT, last_id BIGINT NOT NULL,
    txn_id BIGINT NOT NULL, -- 0 if it is remembered for good.
    swept BIGINT NOT NULL, PRIMARY KEY (table_id, first_id)
) WITHOUT ROWID;
CREATE INDEX aborted_writes_by_txn ON aborted_writes (txn_id);

-- Aborted transactions that may only be paused, and the tables whose files they could still touch.
CREATE TABLE ghosts (
    table_id BIGINT, txn_id BIGINT, owner TEXT NOT NULL, PRIMARY KEY (table_id, txn_id)
) WITHOUT ROWID;
-- Directories that tables left while they had ghosts.
CREATE TABLE retired_paths (location TEXT PRIMARY KEY, table_id BIGINT NOT NULL, highest BIGINT NOT NULL);

CREATE TABLE commits (
    table_id BIGINT, seq BIGINT, at BIGINT NOT NULL, merge_inserted BIGINT NOT NULL,
    body TEXT NOT NULL, -- HistoryRow
    PRIMARY KEY (table_id, seq)
) WITHOUT ROWID;

-- What each commit and compaction did to each partition.
CREATE TABLE changes (
    table_id BIGINT, seq BIGINT, part TEXT, compaction BIGINT NOT NULL, replaced BIGINT NOT NULL,
    dirs TEXT NOT NULL, deleted BLOB NOT NULL, PRIMARY KEY (table_id, seq, part)
);
CREATE INDEX changes_by_partition ON changes (table_id, part, seq);

CREATE TABLE source_offsets (
    table_id BIGINT, source TEXT, body TEXT NOT NULL, PRIMARY KEY (table_id, source)
) WITHOUT ROWID;

-- The `_v` suffixes that are committed. Those of an adopted directory have `part` '*'.
CREATE TABLE visible_compactions (
    table_id BIGINT, part TEXT, txn_id BIGINT, seq BIGINT NOT NULL, PRIMARY KEY (table_id, part, txn_id)
) WITHOUT ROWID;

CREATE TABLE jobs (
    id BIGINT PRIMARY KEY, table_id BIGINT NOT NULL, part TEXT NOT NULL,
    pending BIGINT NOT NULL, -- 1 while it waits for a worker, 2 while it has one, then 0.
    body TEXT NOT NULL -- Job
);
CREATE INDEX jobs_by_partition ON jobs (table_id, part);
CREATE INDEX jobs_by_pending ON jobs (pending);

-- Requests for cleaning. `seq` is the commit that superseded something, or 0 for a failed job's debris.
CREATE TABLE cleanups (
    table_id BIGINT, part TEXT, id BIGINT, seq BIGINT NOT NULL, at BIGINT NOT NULL, job_id BIGINT NOT NULL,
    PRIMARY KEY (table_id, part, id)
) WITHOUT ROWID;
