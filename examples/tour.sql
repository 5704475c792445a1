-- Creates a transactional table, changes it, looks at its files, and compacts it.
-- Run with: skep sql -f examples/tour.sql
DROP DATABASE IF EXISTS tour CASCADE;
CREATE DATABASE tour;
USE tour;

CREATE TABLE emp (id INT, name STRING, salary INT)
STORED AS ORC TBLPROPERTIES ('transactional' = 'true');

-- Each statement commits by itself, and adds a delta, a delete delta or both.
INSERT INTO emp VALUES (1, 'Jerry', 5000), (2, 'Tom', 8000), (3, 'Kate', 6000);
UPDATE emp SET salary = salary + 500 WHERE name = 'Jerry';
DELETE FROM emp WHERE id = 2;

MERGE INTO emp USING (VALUES (3, 'Kate', 6500), (4, 'Allen', 4500)) AS hr (id, name, salary)
ON emp.id = hr.id
WHEN MATCHED THEN UPDATE SET salary = hr.salary
WHEN NOT MATCHED THEN INSERT VALUES (hr.id, hr.name, hr.salary);

-- A transaction that is rolled back leaves nothing.
BEGIN;
DELETE FROM emp;
ROLLBACK;

SELECT id, name, salary, ROW__ID FROM emp ORDER BY id;
dfs -ls tour.db/emp;

-- A major compaction rewrites the deltas as one base. The rows and their ids stay the same.
-- The rows that were changed or deleted go to the _history_ directories, for a day.
ALTER TABLE emp COMPACT 'major' AND WAIT;
dfs -ls tour.db/emp;
SELECT id, name, salary, ROW__ID FROM emp ORDER BY id;
