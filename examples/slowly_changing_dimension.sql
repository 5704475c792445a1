-- Keeps every version of each customer (a type 2 dimension) with one MERGE a night.
-- Run with: skep sql -f examples/slowly_changing_dimension.sql
SET hivevar:day=2024-03-01;

DROP DATABASE IF EXISTS dimension CASCADE;
CREATE DATABASE dimension;
USE dimension;

CREATE TABLE customer (id INT NOT NULL, city STRING, valid_from DATE, valid_to DATE)
STORED AS ORC TBLPROPERTIES ('transactional' = 'true');

INSERT INTO customer VALUES
  (1, 'Oslo', '2024-01-01', '9999-12-31'),
  (2, 'Rome', '2024-01-01', '9999-12-31'),
  (3, NULL, '2024-01-01', '9999-12-31');

-- Tonight's extract. A real job would use LOAD DATA, or an external table over the extract's directory.
CREATE TABLE extract_text (id INT, city STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',';
INSERT INTO extract_text VALUES (1, 'Paris'), (2, 'Rome'), (3, 'Vigo'), (4, 'Bern');

-- A customer who has moved appears twice in the source: with a key, to close the open version, and without
-- one, to insert the next. <=> also sees a change to or from NULL. Running it again changes nothing.
MERGE INTO customer
USING (
  SELECT id AS match_id, id, city FROM extract_text
  UNION ALL
  SELECT NULL, e.id, e.city
  FROM extract_text e JOIN customer c ON c.id = e.id AND c.valid_to = '9999-12-31'
  WHERE NOT (c.city <=> e.city)
) AS source
ON customer.id = source.match_id AND customer.valid_to = '9999-12-31'
WHEN MATCHED AND NOT (customer.city <=> source.city) THEN UPDATE SET valid_to = date_sub('${day}', 1)
WHEN NOT MATCHED THEN INSERT VALUES (source.id, source.city, '${day}', '9999-12-31');

SELECT * FROM customer ORDER BY id, valid_from;
