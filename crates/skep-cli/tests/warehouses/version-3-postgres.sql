SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA skep;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE skep.aborted_writes (
    table_id bigint NOT NULL,
    first_id bigint NOT NULL,
    last_id bigint NOT NULL,
    txn_id bigint NOT NULL,
    swept bigint NOT NULL
);
CREATE TABLE skep.changes (
    table_id bigint NOT NULL,
    seq bigint NOT NULL,
    part text NOT NULL COLLATE pg_catalog."C",
    compaction bigint NOT NULL,
    replaced bigint NOT NULL,
    dirs text NOT NULL COLLATE pg_catalog."C",
    deleted bytea NOT NULL
);
CREATE TABLE skep.cleanups (
    table_id bigint NOT NULL,
    part text NOT NULL COLLATE pg_catalog."C",
    id bigint NOT NULL,
    seq bigint NOT NULL,
    at bigint NOT NULL,
    job_id bigint NOT NULL
);
CREATE TABLE skep.commits (
    table_id bigint NOT NULL,
    seq bigint NOT NULL,
    at bigint NOT NULL,
    merge_inserted bigint NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skep.committed_writes (
    table_id bigint NOT NULL,
    seq bigint NOT NULL,
    write_id bigint NOT NULL
);
CREATE TABLE skep.counter (
    seq bigint NOT NULL,
    seq_time bigint NOT NULL,
    next_txn bigint NOT NULL,
    next_lock bigint NOT NULL,
    next_job bigint NOT NULL,
    next_id bigint NOT NULL
);
CREATE TABLE skep.databases (
    name text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skep.failed_compactions (
    txn_id bigint NOT NULL,
    table_id bigint NOT NULL
);
CREATE TABLE skep.ghosts (
    table_id bigint NOT NULL,
    txn_id bigint NOT NULL,
    owner text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skep.guest_commits (
    txn_id bigint NOT NULL,
    at bigint NOT NULL
);
CREATE TABLE skep.guest_writes (
    txn_id bigint NOT NULL,
    table_id bigint NOT NULL,
    part text NOT NULL COLLATE pg_catalog."C",
    deletes bigint NOT NULL
);
CREATE TABLE skep.intents (
    id bigint NOT NULL,
    txn_id bigint NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skep.jobs (
    id bigint NOT NULL,
    table_id bigint NOT NULL,
    part text NOT NULL COLLATE pg_catalog."C",
    pending bigint NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skep.leases (
    name text NOT NULL COLLATE pg_catalog."C",
    txn_id bigint NOT NULL
);
CREATE TABLE skep.locks (
    id bigint NOT NULL,
    txn_id bigint NOT NULL,
    granted bigint NOT NULL,
    since bigint NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skep.open_writes (
    txn_id bigint NOT NULL,
    table_id bigint NOT NULL,
    write_id bigint NOT NULL
);
CREATE TABLE skep.partitions (
    table_id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    created_seq bigint NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skep.pins (
    table_id bigint NOT NULL,
    seq bigint NOT NULL,
    txn_id bigint NOT NULL
);
CREATE TABLE skep.receipts (
    client bigint NOT NULL,
    serial bigint NOT NULL,
    at timestamp with time zone NOT NULL
);
CREATE TABLE skep.retired_paths (
    location text NOT NULL COLLATE pg_catalog."C",
    table_id bigint NOT NULL,
    highest bigint NOT NULL
);
CREATE TABLE skep.schema_version (
    version bigint NOT NULL
);
CREATE TABLE skep.source_offsets (
    table_id bigint NOT NULL,
    source text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skep.table_states (
    table_id bigint NOT NULL,
    next_write_id bigint NOT NULL,
    created_seq bigint NOT NULL,
    history_from bigint NOT NULL,
    history_time bigint NOT NULL,
    floor_seq bigint NOT NULL
);
CREATE TABLE skep.tables (
    id bigint NOT NULL,
    db text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    reserved_by bigint NOT NULL,
    managed_location text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skep.txns (
    id bigint NOT NULL,
    aborted bigint NOT NULL,
    snapshot bigint NOT NULL,
    started bigint NOT NULL,
    heartbeat bigint NOT NULL,
    owner text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE skep.visible_compactions (
    table_id bigint NOT NULL,
    part text NOT NULL COLLATE pg_catalog."C",
    txn_id bigint NOT NULL,
    seq bigint NOT NULL
);
INSERT INTO skep.aborted_writes VALUES
	(1, 4, 4, 9, 0);
INSERT INTO skep.changes VALUES
	(1, 2, 'p=1', 0, 0, '[{"name":"delta_0000001_0000001_0000","files":[{"name":"bucket_00000","size":790,"crc32":2557812011,"rows":2}]}]', '\x'),
	(1, 3, 'p=1', 0, 0, '[{"name":"delta_0000002_0000002_0000","files":[{"name":"bucket_00000","size":757,"crc32":2120815005,"rows":1}]},{"name":"delete_delta_0000002_0000002_0000","files":[{"name":"bucket_00000","size":762,"crc32":2653459582,"rows":1}]}]', '\x0100000000000000000000200100000000000000000000003a3000000100000000000000100000000000'),
	(1, 4, 'p=1', 1, 0, '[{"name":"base_0000002_v0000004","files":[{"name":"bucket_00000","size":790,"crc32":825236686,"rows":2}]}]', '\x'),
	(1, 5, 'p=1', 0, 1, '[{"name":"base_0000003","files":[{"name":"bucket_00000","size":796,"crc32":3014429643,"rows":2}]}]', '\x'),
	(4, 7, '', 0, 0, '[{"name":"delta_0000001_0000001_0000","files":[{"name":"bucket_00000","size":708,"crc32":2574265451,"rows":1}]}]', '\x'),
	(1, 13, 'p=1', 0, 0, '[{"name":"delta_0000005_0000005_0000","files":[{"name":"bucket_00000","size":759,"crc32":694299256,"rows":1}]}]', '\x');
INSERT INTO skep.cleanups VALUES
	(1, 'p=1', 2, 4, 1798701099617, 1),
	(1, 'p=1', 3, 5, 1798701099633, 0);
INSERT INTO skep.commits VALUES
	(1, 2, 1798701099575, 0, '{"version":2,"time":1798701099575,"user":"root","operation":"INSERT","rows_inserted":2,"rows_deleted":0,"source_offset":null}'),
	(1, 3, 1798701099603, 0, '{"version":3,"time":1798701099603,"user":"root","operation":"UPDATE","rows_inserted":1,"rows_deleted":1,"source_offset":null}'),
	(1, 5, 1798701099633, 0, '{"version":5,"time":1798701099633,"user":"root","operation":"INSERT OVERWRITE","rows_inserted":2,"rows_deleted":2,"source_offset":null}'),
	(4, 7, 1798701099669, 0, '{"version":7,"time":1798701099669,"user":"root","operation":"CREATE TABLE AS","rows_inserted":1,"rows_deleted":0,"source_offset":null}'),
	(1, 13, 1798701099907, 0, '{"version":13,"time":1798701099907,"user":"root","operation":"INSERT","rows_inserted":1,"rows_deleted":0,"source_offset":null}');
INSERT INTO skep.committed_writes VALUES
	(1, 2, 1),
	(1, 3, 2),
	(1, 5, 3),
	(4, 7, 1),
	(1, 13, 5);
INSERT INTO skep.counter VALUES
	(16, 1798701100458, 14, 14, 2, 14);
INSERT INTO skep.databases VALUES
	('default', '{"name":"default","comment":"Default Hive database","owner":"public"}');
INSERT INTO skep.ghosts VALUES
	(1, 9, '');
INSERT INTO skep.intents VALUES
	(11, 11, '{"objects":[["default","plain"]],"moves":[["plain/000000_0","plain/_tmp.txn11.d6a207a5/000000_0"],["plain/_tmp.txn11.765d3949/0/000000_0","plain/000000_0"]],"removals":["plain/_tmp.txn11.d6a207a5"],"prunings":[]}'),
	(12, 12, '{"objects":[["default","old_name"],["default","new_name"]],"moves":[["old_name","new_name"]],"removals":[],"prunings":[]}'),
	(13, 13, '{"objects":[["default","dropped"]],"moves":[],"removals":["dropped"],"prunings":[]}');
INSERT INTO skep.jobs VALUES
	(1, 1, 'p=1', 0, '{"id":1,"table":{"database":"default","table":"orders"},"request":{"table":1,"partition":"p=1","kind":"Major","pool":"","properties":{},"order_by":null,"manual":true,"initiator_host":"vm","initiator_id":"6454"},"state":"ReadyForCleaning","message":null,"enqueued":1798701099605,"started":1798701099608,"deadline":1798787499608,"ended":1798701099617,"worker":["vm","6454"],"txn":4,"next_txn":5,"highest_write_id":2}');
INSERT INTO skep.partitions VALUES
	(1, 'p=1', 2, '{"name":"p=1","format":{"file":"Orc","serde":"org.apache.hadoop.hive.ql.io.orc.OrcSerde","serde_properties":{}},"location":null,"modified":1798701099575,"properties":{}}');
INSERT INTO skep.receipts VALUES
	(-7347089772656812071, 103, '2026-12-31 07:11:39.729127+00'),
	(5143657036808785469, 5, '2026-12-31 07:11:39.843621+00'),
	(-8810411723863489283, 10, '2026-12-31 07:11:39.910575+00'),
	(2056650844288773759, 7, '2026-12-31 07:11:40.018782+00'),
	(-241990544347499688, 12, '2026-12-31 07:11:40.107803+00'),
	(-314053378545141128, 9, '2026-12-31 07:11:40.458075+00'),
	(-8716540562645169620, 4, '2026-12-31 07:11:40.682676+00');
INSERT INTO skep.schema_version VALUES
	(3);
INSERT INTO skep.table_states VALUES
	(4, 2, 7, 0, 0, 0),
	(8, 1, 12, 0, 0, 0),
	(1, 6, 1, 0, 0, 0);
INSERT INTO skep.tables VALUES
	(1, 'default', 'orders', 0, 'orders', '{"id":1,"version":1,"created":1798701099558,"name":{"database":"default","table":"orders"},"kind":"Managed","owner":"root","columns":[{"field":{"name":"id","ty":"Int"},"comment":null,"not_null":false,"default":null,"not_null_name":null,"default_name":null},{"field":{"name":"n","ty":"Int"},"comment":null,"not_null":false,"default":null,"not_null_name":null,"default_name":null}],"partition_columns":[{"field":{"name":"p","ty":"Int"},"comment":null,"not_null":false,"default":null,"not_null_name":null,"default_name":null}],"checks":[],"keys":[],"bucketing":null,"format":{"file":"Orc","serde":"org.apache.hadoop.hive.ql.io.orc.OrcSerde","serde_properties":{}},"location":"orders","properties":{"bucketing_version":"2","skep.history.retention":"36500d","transactional":"true","transactional_properties":"default"}}'),
	(8, 'default', 'plain', 0, 'plain', '{"id":8,"version":12,"created":1798701099711,"name":{"database":"default","table":"plain"},"kind":"Managed","owner":"root","columns":[{"field":{"name":"n","ty":"Int"},"comment":null,"not_null":false,"default":null,"not_null_name":null,"default_name":null}],"partition_columns":[],"checks":[],"keys":[],"bucketing":null,"format":{"file":"Text","serde":"org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe","serde_properties":{}},"location":"plain","properties":{"bucketing_version":"2"}}'),
	(4, 'default', 'new_name', 0, 'new_name', '{"id":4,"version":15,"created":1798701099640,"name":{"database":"default","table":"new_name"},"kind":"Managed","owner":"root","columns":[{"field":{"name":"n","ty":"Int"},"comment":null,"not_null":false,"default":null,"not_null_name":null,"default_name":null}],"partition_columns":[],"checks":[],"keys":[],"bucketing":null,"format":{"file":"Orc","serde":"org.apache.hadoop.hive.ql.io.orc.OrcSerde","serde_properties":{}},"location":"new_name","properties":{"bucketing_version":"2","transactional":"true","transactional_properties":"default"}}');
INSERT INTO skep.txns VALUES
	(9, 1, 12, 1798701099828, 1798701099828, '', '{"kind":"Statement","user":"root","host":"vm","timeout":{"secs":300,"nanos":0}}'),
	(11, 1, 14, 1798701099993, 1798701099993, '', '{"kind":"Statement","user":"root","host":"vm","timeout":{"secs":300,"nanos":0}}'),
	(12, 1, 15, 1798701100092, 1798701100092, '', '{"kind":"Statement","user":"root","host":"vm","timeout":{"secs":300,"nanos":0}}'),
	(13, 1, 16, 1798701100409, 1798701100409, '', '{"kind":"Statement","user":"root","host":"vm","timeout":{"secs":300,"nanos":0}}');
INSERT INTO skep.visible_compactions VALUES
	(1, 'p=1', 4, 4);
ALTER TABLE ONLY skep.aborted_writes
    ADD CONSTRAINT aborted_writes_pkey PRIMARY KEY (table_id, first_id);
ALTER TABLE ONLY skep.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (table_id, seq, part);
ALTER TABLE ONLY skep.cleanups
    ADD CONSTRAINT cleanups_pkey PRIMARY KEY (table_id, part, id);
ALTER TABLE ONLY skep.commits
    ADD CONSTRAINT commits_pkey PRIMARY KEY (table_id, seq);
ALTER TABLE ONLY skep.committed_writes
    ADD CONSTRAINT committed_writes_pkey PRIMARY KEY (table_id, seq, write_id);
ALTER TABLE ONLY skep.databases
    ADD CONSTRAINT databases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY skep.failed_compactions
    ADD CONSTRAINT failed_compactions_pkey PRIMARY KEY (txn_id);
ALTER TABLE ONLY skep.ghosts
    ADD CONSTRAINT ghosts_pkey PRIMARY KEY (table_id, txn_id);
ALTER TABLE ONLY skep.guest_commits
    ADD CONSTRAINT guest_commits_pkey PRIMARY KEY (txn_id);
ALTER TABLE ONLY skep.guest_writes
    ADD CONSTRAINT guest_writes_pkey PRIMARY KEY (txn_id, table_id, part);
ALTER TABLE ONLY skep.intents
    ADD CONSTRAINT intents_pkey PRIMARY KEY (id);
ALTER TABLE ONLY skep.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY skep.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY skep.locks
    ADD CONSTRAINT locks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY skep.open_writes
    ADD CONSTRAINT open_writes_pkey PRIMARY KEY (txn_id, table_id, write_id);
ALTER TABLE ONLY skep.partitions
    ADD CONSTRAINT partitions_pkey PRIMARY KEY (table_id, name);
ALTER TABLE ONLY skep.pins
    ADD CONSTRAINT pins_pkey PRIMARY KEY (table_id, seq, txn_id);
ALTER TABLE ONLY skep.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (client);
ALTER TABLE ONLY skep.retired_paths
    ADD CONSTRAINT retired_paths_pkey PRIMARY KEY (location);
ALTER TABLE ONLY skep.source_offsets
    ADD CONSTRAINT source_offsets_pkey PRIMARY KEY (table_id, source);
ALTER TABLE ONLY skep.table_states
    ADD CONSTRAINT table_states_pkey PRIMARY KEY (table_id);
ALTER TABLE ONLY skep.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (id);
ALTER TABLE ONLY skep.txns
    ADD CONSTRAINT txns_pkey PRIMARY KEY (id);
ALTER TABLE ONLY skep.visible_compactions
    ADD CONSTRAINT visible_compactions_pkey PRIMARY KEY (table_id, part, txn_id);
CREATE INDEX aborted_writes_by_txn ON skep.aborted_writes USING btree (txn_id);
CREATE INDEX changes_by_partition ON skep.changes USING btree (table_id, part, seq);
CREATE INDEX guest_commits_by_time ON skep.guest_commits USING btree (at);
CREATE INDEX jobs_by_partition ON skep.jobs USING btree (table_id, part);
CREATE INDEX jobs_by_pending ON skep.jobs USING btree (pending);
CREATE INDEX tables_by_location ON skep.tables USING btree (managed_location);
CREATE UNIQUE INDEX tables_by_name ON skep.tables USING btree (reserved_by, db, name);
