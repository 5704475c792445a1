
-- A table is live, reserved by the transaction that is creating it, or dropped. Only a live one has its name.
ALTER TABLE tables ADD COLUMN dropped BIGINT NOT NULL DEFAULT 0; -- 1 while it can be read, 2 once it is condemned.
ALTER TABLE tables ADD COLUMN removes_files BIGINT NOT NULL DEFAULT 0; -- Whether an aborted reservation does.
DROP INDEX tables_by_name;
CREATE UNIQUE INDEX tables_by_name ON tables (db, name) WHERE reserved_by = 0 AND dropped = 0;
CREATE INDEX tables_by_reservation ON tables (reserved_by) WHERE reserved_by > 0;

CREATE TABLE dropped_tables (
    table_id BIGINT PRIMARY KEY, expires BIGINT NOT NULL,
    successor BIGINT NOT NULL, -- The table that replaced it, or 0.
    body TEXT NOT NULL -- Removal
) WITHOUT ROWID;
CREATE INDEX dropped_tables_by_expiry ON dropped_tables (expires);
CREATE INDEX dropped_tables_by_successor ON dropped_tables (successor);

-- What held for the snapshots from `from_seq` up to, but not at, `to_seq`.
ALTER TABLE databases ADD COLUMN from_seq BIGINT NOT NULL DEFAULT 0;
CREATE TABLE past_databases (
    name TEXT, to_seq BIGINT, from_seq BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (name, to_seq)
);
CREATE TABLE past_tables (
    db TEXT, name TEXT, to_seq BIGINT, from_seq BIGINT NOT NULL, table_id BIGINT NOT NULL, body TEXT NOT NULL,
    PRIMARY KEY (db, name, to_seq)
);
CREATE TABLE past_partitions (
    table_id BIGINT, name TEXT, to_seq BIGINT, from_seq BIGINT NOT NULL,
    spared BIGINT NOT NULL, -- The cleaner leaves the files below this write id. 0 for none.
    body TEXT NOT NULL, PRIMARY KEY (table_id, name, to_seq)
);

CREATE TABLE warehouse (body TEXT NOT NULL); -- Properties
INSERT INTO warehouse VALUES ('{}');

-- Directories in which an aborted transaction that is only paused could still create, move or remove files.
CREATE TABLE contested_paths (
    location TEXT, txn_id BIGINT, owner TEXT NOT NULL,
    highest BIGINT NOT NULL, -- The highest write id that it could use there.
    PRIMARY KEY (location, txn_id)
) WITHOUT ROWID;
INSERT INTO contested_paths
    SELECT r.location, g.txn_id, g.owner, r.highest FROM retired_paths r JOIN ghosts g ON g.table_id = r.table_id;
DROP TABLE retired_paths;
DELETE FROM ghosts WHERE table_id NOT IN (SELECT id FROM tables);

-- A lossless compaction's output stands in for its inputs in every version. `txn_id` is 0 for any other cleanup.
ALTER TABLE cleanups ADD COLUMN txn_id BIGINT NOT NULL DEFAULT 0;
ALTER TABLE cleanups ADD COLUMN inputs TEXT NOT NULL DEFAULT '[]'; -- Those still to be removed.
ALTER TABLE cleanups ADD COLUMN retained BIGINT NOT NULL DEFAULT 0; -- 1 if nothing is left to do until it expires.

ALTER TABLE changes ADD COLUMN cleaned BIGINT NOT NULL DEFAULT 0; -- 1 once its directories have been removed.
DROP INDEX changes_by_partition;
CREATE INDEX changes_by_partition ON changes (table_id, part, cleaned, seq);

-- An upsert examines the rows that came after its snapshot, whoever wrote them.
ALTER TABLE commits DROP COLUMN merge_inserted;

-- The tables and databases in which a queued request shuts others out. An empty `object` stands for all of them.
CREATE TABLE lock_claims (
    object TEXT, lock_id BIGINT, txn_id BIGINT NOT NULL, stops_readers BIGINT NOT NULL, PRIMARY KEY (object, lock_id)
) WITHOUT ROWID;
INSERT INTO lock_claims SELECT '', id, txn_id, 1 FROM locks;
