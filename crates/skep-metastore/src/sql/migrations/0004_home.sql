
-- Which directory a metastore in PostgreSQL belongs to, in at most one row. The embedded one lies inside its own.
CREATE TABLE home (body TEXT NOT NULL); -- Home
