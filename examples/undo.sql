-- Makes three mistakes and undoes them, and then erases a row for good.
-- Run with: skep sql -f examples/undo.sql
DROP DATABASE IF EXISTS undo CASCADE;
CREATE DATABASE undo;
USE undo;

CREATE TRANSACTIONAL TABLE emp (id INT, name STRING, salary INT);
INSERT INTO emp VALUES (1, 'Jerry', 5000), (2, 'Tom', 8000), (3, 'Kate', 6000);

CREATE VIEW first_commit AS
SELECT min(version) AS version FROM sys.history WHERE database_name = 'undo' AND table_name = 'emp';

-- An UPDATE without its WHERE. Even after a compaction, the old rows can be read.
UPDATE emp SET salary = 0;
ALTER TABLE emp COMPACT 'major' AND WAIT;

SHOW HISTORY emp;
SELECT * FROM emp FOR SYSTEM_VERSION AS OF (SELECT version FROM first_commit) ORDER BY id;
SELECT _change, id, salary FROM table_changes('emp', (SELECT version FROM first_commit)) ORDER BY id, _change;

RESTORE TABLE emp TO VERSION AS OF (SELECT version FROM first_commit);

-- The wrong column, inside a transaction.
BEGIN;
ALTER TABLE emp DROP COLUMN salary;
ROLLBACK;

-- The wrong table.
DROP TABLE emp;
SHOW DROPPED TABLES IN undo;
UNDROP TABLE emp;

-- Tom asks to be forgotten. A DELETE alone would leave his row in the history.
DELETE FROM emp WHERE name = 'Tom';
ALTER TABLE emp PURGE HISTORY;

SELECT * FROM emp ORDER BY id;
