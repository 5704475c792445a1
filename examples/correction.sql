-- Corrects one day's payments and their total in one transaction, and then lists what changed.
-- Run with: skep sql -f examples/correction.sql
DROP DATABASE IF EXISTS correction CASCADE;
CREATE DATABASE correction;
USE correction;

CREATE TABLE payment (id INT, till STRING, amount DECIMAL(9,2)) PARTITIONED BY (day DATE)
STORED AS ORC TBLPROPERTIES ('transactional' = 'true', 'skep.history.retention' = '30d');

-- On 2 March, till B reported cents, and payment 3 came twice.
INSERT INTO payment VALUES
  (1, 'B', 19.99, '2024-03-01'),
  (2, 'A', 45.00, '2024-03-02'),
  (3, 'B', 1250, '2024-03-02'),
  (3, 'B', 1250, '2024-03-02'),
  (5, 'B', 800, '2024-03-02');

CREATE TABLE daily_total STORED AS ORC TBLPROPERTIES ('transactional' = 'true')
AS SELECT day, sum(amount) AS total FROM payment GROUP BY day;

-- Readers see all three changes or none. ROW__ID tells identical rows apart.
BEGIN;

DELETE FROM payment WHERE day = '2024-03-02' AND ROW__ID IN (
  SELECT row_id FROM (
    SELECT ROW__ID AS row_id, row_number() OVER (PARTITION BY id) AS copy_number
    FROM payment WHERE day = '2024-03-02'
  ) AS numbered
  WHERE copy_number > 1
);

UPDATE payment SET amount = amount / 100 WHERE day = '2024-03-02' AND till = 'B';

UPDATE daily_total SET total = (SELECT sum(amount) FROM payment WHERE day = '2024-03-02')
WHERE day = '2024-03-02';

COMMIT;

SELECT * FROM daily_total ORDER BY day;
SHOW HISTORY payment;
SELECT _version, _change, id, amount FROM table_changes('payment', 0) ORDER BY _version, id, _change;
