//! Statements whose plans take a form of their own on a cluster.

use anyhow::{Result, ensure};

use super::Pair;
use crate::interop::engines::ACID;
use crate::sql::Sql;

/// `name(id, k, s)` in four files, so that a scan has several streams. One `k` in `nulls` is null.
fn create(pair: &mut Pair, name: &str, rows: u32, keys: u32, nulls: u32) -> Result<()> {
    pair.query(&format!("CREATE TABLE {name} (id int, k int, s string) {ACID}"))?;
    (0..4).try_for_each(|part| {
        let key = format!("if(value % {nulls} = {nulls} - 1, NULL, value * 7 % {keys})");
        let rows = format!(
            "SELECT value, {key}, concat('text number ', value) FROM range({rows}) WHERE value % 4 = {part}"
        );
        pair.query(&format!("INSERT INTO {name} {rows}")).map(drop)
    })
}

pub fn joins(pair: &mut Pair) -> Result<()> {
    create(pair, "big", 400, 50, 13)?;
    create(pair, "small", 24, 80, 11)?;
    let mut queries = Vec::new();
    for (a, b) in [("big", "small"), ("small", "big")] {
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"] {
            for on in ["a.k = b.k", "a.k > b.k + 40"] {
                queries.push(format!("SELECT a.id, b.s FROM {a} a {kind} JOIN {b} b ON {on}"));
            }
        }
        for test in [
            "k IN (SELECT k FROM @)",
            "k NOT IN (SELECT k FROM @)",
            "k NOT IN (SELECT k FROM @ WHERE k < 30)",
            "NOT EXISTS (SELECT 1 FROM @ b WHERE b.k = a.k)",
            "id < 3 OR EXISTS (SELECT 1 FROM @ b WHERE b.k = a.k)",
            "EXISTS (SELECT 1 FROM @ b WHERE b.k > a.k + 40)",
            "k > (SELECT avg(k) FROM @ WHERE k > (SELECT min(k) FROM big))",
            "k <=> (SELECT k FROM @ WHERE id < 0)",
        ] {
            queries.push(format!("SELECT id FROM {a} a WHERE {}", test.replace('@', b)));
        }
    }
    queries.extend(
        [
            "SELECT count(*), sum(a.id * b.id) FROM big a CROSS JOIN small b",
            "SELECT g.k, n, s FROM (SELECT k, count(*) AS n FROM big GROUP BY k) g FULL JOIN small ON g.n = small.id",
            "SELECT a.k, count(*) FROM big a JOIN small b ON a.k = b.k JOIN big c ON b.k = c.k GROUP BY a.k ORDER BY 1",
            "SELECT id FROM big UNION ALL SELECT count(*) FROM small UNION ALL SELECT a.id FROM big a JOIN small USING (k) UNION ALL SELECT 7",
            "SELECT k, count(*) FROM big GROUP BY k UNION SELECT k, count(*) FROM small GROUP BY k",
            "SELECT 1 UNION ALL SELECT id FROM small WHERE false UNION ALL SELECT a.id FROM big a JOIN (SELECT 3 AS k) b USING (k)",
            "SELECT k FROM big EXCEPT SELECT k FROM small",
            "SELECT id, rank() OVER (PARTITION BY k ORDER BY s), sum(id) OVER (ORDER BY id) FROM big",
            "SELECT id, lag(k) OVER (ORDER BY id), lag(k) OVER (ORDER BY id DESC), lead(k, 2) OVER (ORDER BY id DESC), \
             first_value(k) OVER (ORDER BY id DESC), sum(k) OVER (ORDER BY id DESC) FROM big",
            "SELECT id, last_value(k, true) OVER w, first_value(k) IGNORE NULLS OVER (ORDER BY id ROWS 1 PRECEDING), \
             lag(k) IGNORE NULLS OVER w, collect_list(k) OVER (ORDER BY id DESC ROWS 2 PRECEDING) FROM big WINDOW w AS (ORDER BY id)",
            "SELECT count(DISTINCT k), count(DISTINCT s), percentile(id, array(0.1, 0.5)) FROM big",
            "SELECT k, id % 2, count(*) FROM big GROUP BY ROLLUP (k, id % 2)",
            "SELECT count(*), count(DISTINCT id) FROM (SELECT id FROM big LIMIT 33) few",
            "SELECT count(*), count(DISTINCT a.id) FROM (SELECT id FROM big LIMIT 5) a CROSS JOIN small",
            "SELECT s FROM (SELECT * FROM big ORDER BY s DESC LIMIT 50) top WHERE k > 9 ORDER BY id LIMIT 7 OFFSET 2",
            "SELECT id, w, hex(id), factorial(k % 5), sha1(s) FROM small LATERAL VIEW posexplode(split(s, ' ')) t AS p, w WHERE s LIKE concat('%', k % 3)",
        ]
        .map(String::from),
    );
    let with_rows =
        queries.iter().map(|sql| Ok(usize::from(!pair.query(sql)?.is_empty()))).sum::<Result<usize>>()?;
    // A null makes `NOT IN` reject every row.
    ensure!(with_rows >= queries.len() - 4, "only {with_rows} of {} queries gave rows", queries.len());
    Ok(())
}

pub fn writes(pair: &mut Pair) -> Result<()> {
    create(pair, "source", 400, 5, 13)?;
    let insert_only =
        "STORED AS PARQUET TBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only')";
    let (flat, parted) = ("(id int, s string, k int)", "(id int, s string) PARTITIONED BY (k int)");
    let buckets = "CLUSTERED BY (id) INTO 3 BUCKETS";
    for (name, layout, storage) in [
        ("flat", flat.to_owned(), ACID),
        ("parted", format!("{parted} {buckets}"), ACID),
        ("only_inserts", flat.to_owned(), insert_only),
        ("plain", format!("{parted} {buckets}"), "STORED AS TEXTFILE"),
    ] {
        let (all, is_full) = (format!("SELECT * FROM {name}"), storage == ACID);
        let mut steps = vec![
            "INSERT INTO @ SELECT id, s, k FROM source",
            "INSERT INTO @ SELECT id + 400, s, k FROM source",
        ];
        if is_full {
            steps.extend([
                "UPDATE @ SET s = upper(s) WHERE id % 3 = 0",
                "DELETE FROM @ WHERE id IN (SELECT id * 2 FROM source WHERE k = 1)",
                "MERGE INTO @ t USING (SELECT id * 3 AS id, k FROM source) u ON t.id = u.id WHEN MATCHED AND u.k = 2 THEN DELETE \
                 WHEN MATCHED THEN UPDATE SET s = 'merged' WHEN NOT MATCHED THEN INSERT VALUES (u.id, 'new', u.k)",
                "BEGIN;\nUPDATE @ SET s = 'twice';\nDELETE FROM @ WHERE s = 'twice' AND id < 50;\nCOMMIT",
            ]);
        }
        if layout == flat {
            steps
                .extend(["ALTER TABLE @ COMPACT 'minor' AND WAIT", "ALTER TABLE @ COMPACT 'major' AND WAIT"]);
            steps.extend(is_full.then_some("ALTER TABLE @ COMPACT 'rebalance' AND WAIT"));
            steps.push("INSERT OVERWRITE TABLE @ SELECT * FROM @ WHERE id > 99");
            steps.push("INSERT OVERWRITE TABLE @ SELECT * FROM @ WHERE id % 2 = 5");
        } else {
            steps.push(
                "INSERT OVERWRITE TABLE @ PARTITION (k = 3) SELECT id, 'over' FROM source WHERE id % 9 = 0",
            );
        }
        pair.query(&format!("CREATE TABLE {name} {layout} {storage}"))?;
        for step in steps {
            pair.script(step, name)?;
            pair.query(&all)?;
            if is_full {
                let reused =
                    pair.query(&format!("SELECT 1 FROM {name} GROUP BY k, ROW__ID HAVING count(*) > 1"))?;
                ensure!(reused.is_empty(), "{step} gave a row id twice");
            }
        }
        if layout != flat {
            // Each row is in the same bucket's file.
            pair.query(&format!(
                "SELECT id, regexp_extract(INPUT__FILE__NAME, '/(bucket_)?(\\\\d+)[^/]*$', 2) FROM {name}"
            ))?;
        }
    }
    let jobs = pair.many.query("SHOW COMPACTIONS")?;
    // A rebalancing and the compaction of an insert-only table leave their inputs to the history.
    let is_done = |job: &String| job.contains("succeeded") || job.contains("kept for skep.history.retention");
    ensure!(jobs.len() >= 4 && jobs.iter().all(is_done), "the jobs are {jobs:#?}");
    Ok(())
}

/// Errors and warnings read as they do in one process.
pub fn messages(pair: &mut Pair) -> Result<()> {
    create(pair, "source", 40, 5, 13)?;
    pair.query(&format!("CREATE TABLE t (id tinyint CHECK (id <> 17), k int NOT NULL) {ACID}"))?;
    pair.query("INSERT INTO t VALUES (1, 1), (2, 2)")?;
    for (sql, words) in [
        ("INSERT INTO t SELECT id, 0 FROM source", "id <> 17"),
        ("INSERT INTO t SELECT 0, k FROM source", "NOT NULL"),
        ("INSERT INTO t SELECT id * 100, 0 FROM source", "column id"),
        ("SELECT k, assert_true(count(*) < 2) FROM source GROUP BY k", "the assertion failed"),
        ("SELECT id FROM t WHERE k = (SELECT id FROM source)", "more than one row"),
        ("MERGE INTO t USING source s ON t.k = s.k WHEN MATCHED THEN DELETE", "several source rows"),
    ] {
        pair.fail_alike(sql, words)?;
    }
    ensure!(pair.query("SELECT * FROM t")?.len() == 2, "a failed statement left rows");
    pair.script("CREATE TABLE text (s string);\nINSERT INTO text SELECT s FROM source", "")?;
    for session in [&mut pair.one, &mut pair.many] {
        let dir = session.location("text")?;
        session.query(&format!("CREATE EXTERNAL TABLE numbers (n int) LOCATION '{}'", dir.display()))?;
    }
    pair.query("SELECT count(n) FROM numbers")?;
    for session in [&pair.one, &pair.many] {
        let last = session.said.lines().last().unwrap_or_default();
        ensure!(last.starts_with("WARNING: 40 "), "the 40 unreadable values gave: {last}");
    }
    Ok(())
}
