//! Seeded histories of writes, aborts, overwrites, DDL, compactions and cleaning, against a model.
//!
//! The laws: every version inside the retention reads as the model says, `table_changes` between any two gives their
//! difference, and `RESTORE` brings one back. An older version reads rightly too, or is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use skep_core::{Clock, Millis};
use skep_session::Session;

use crate::rig::{Rig, must, run, size};

const HOUR: Duration = Duration::from_secs(3600);
const RETENTION: Duration = Duration::from_secs(24 * 3600);
const STEPS: usize = 60;

/// Each row's value and partition, by its id.
type Rows = BTreeMap<i64, (i64, i64)>;

fn lines(rows: &Rows) -> Vec<String> {
    let mut lines =
        Vec::from_iter(rows.iter().map(|(id, (value, partition))| format!("{id} {value} {partition}")));
    lines.sort();
    lines
}

struct Version {
    number: i64,
    rows: Rows,
    /// When the next one came.
    superseded: Option<Millis>,
}

struct World {
    random: StdRng,
    session: Session,
    /// What follows the name in the statement that creates the table.
    clauses: &'static str,
    is_full_acid: bool,
    rows: Rows,
    versions: Vec<Version>,
    next_id: i64,
    rig: Rig,
}

impl World {
    fn sql(&mut self, script: &str) -> Vec<String> {
        println!("{script};");
        must(&mut self.session, script)
    }

    /// A few new rows, as `VALUES`. They are added to the model.
    fn fresh(&mut self, partition: i64) -> String {
        let ids = self.next_id..self.next_id + self.random.random_range(1..4);
        self.next_id = ids.end;
        self.rows.extend(ids.clone().map(|id| (id, (0, partition))));
        Vec::from_iter(ids.map(|id| format!("({id}, 0, {partition})"))).join(", ")
    }

    fn write(&mut self) {
        let partition = self.random.random_range(0..3);
        let rest = self.random.random_range(0..3);
        let picked = self.rows.iter_mut().filter(|(id, _)| **id % 3 == rest).map(|(_, row)| row);
        let sql = match self.random.random_range(0..if self.is_full_acid { 12 } else { 6 }) {
            0..4 => format!("INSERT INTO t (id, v, p) VALUES {}", self.fresh(partition)),
            4 => {
                self.rows.retain(|_, row| row.1 != partition);
                format!("INSERT OVERWRITE TABLE t VALUES {}", self.fresh(partition))
            }
            5 => {
                self.rows.retain(|_, row| row.1 != partition);
                format!("ALTER TABLE t DROP IF EXISTS PARTITION (p = {partition})")
            }
            6..8 => {
                self.rows.retain(|id, _| id % 3 != rest);
                format!("DELETE FROM t WHERE id % 3 = {rest}")
            }
            8..11 => {
                picked.for_each(|row| row.0 += 1);
                format!("UPDATE t SET v = v + 1 WHERE id % 3 = {rest}")
            }
            _ => {
                picked.for_each(|row| row.1 = partition);
                format!("UPDATE t SET p = {partition} WHERE id % 3 = {rest}")
            }
        };
        self.sql(&sql);
    }

    fn define(&mut self) {
        let clauses = self.clauses;
        let sql = match self.random.random_range(0..5) {
            0 => "ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME TO t".to_owned(),
            1 => "DROP TABLE t; UNDROP TABLE t".to_owned(),
            2 => "ALTER TABLE t ALTER COLUMN v TYPE BIGINT; ALTER TABLE t ALTER COLUMN v TYPE INT".to_owned(),
            3 => {
                self.rows.clear();
                "TRUNCATE TABLE t".to_owned()
            }
            _ => {
                self.rows.retain(|id, _| id % 2 == 0);
                format!(
                    "CREATE OR REPLACE TABLE t PARTITIONED BY (p) {clauses} AS SELECT * FROM t WHERE id % 2 = 0"
                )
            }
        };
        self.sql(&sql);
    }

    fn is_kept(&self, version: &Version) -> bool {
        version.superseded.is_none_or(|time| self.rig.clock.now() < time + RETENTION)
    }

    /// The places of two versions that are kept, in order.
    fn two_kept(&mut self) -> [usize; 2] {
        let kept =
            Vec::from_iter((0..self.versions.len()).filter(|place| self.is_kept(&self.versions[*place])));
        let mut places = [(); 2].map(|()| *kept.choose(&mut self.random).unwrap());
        places.sort_unstable();
        places
    }

    fn step(&mut self) {
        match self.random.random_range(0..24) {
            0..9 => self.write(),
            9..12 => {
                let before = self.rows.clone();
                self.sql("BEGIN");
                (0..3).for_each(|_| self.write());
                if self.random.random_bool(0.5) {
                    self.sql("COMMIT");
                } else {
                    self.sql("ALTER TABLE t ADD COLUMN w INT DEFAULT 1; DROP TABLE t");
                    self.sql("ROLLBACK");
                    self.rows = before;
                }
            }
            12..14 => self.define(),
            14..18 => {
                let kinds = &["minor", "major", "major", "rebalance"][..3 + usize::from(self.is_full_acid)];
                let kind = kinds.choose(&mut self.random).unwrap();
                self.sql(&format!("ALTER TABLE t COMPACT '{kind}' AND WAIT"));
                self.rig.tidy();
            }
            18 => self.abort_a_write(),
            19 => {
                let [place, _] = self.two_kept();
                self.rows = self.versions[place].rows.clone();
                self.sql(&format!("RESTORE TABLE t TO VERSION AS OF {}", self.versions[place].number));
            }
            _ => {
                self.rig.clock.advance(HOUR * self.random.random_range(1..10));
                self.rig.tidy();
            }
        }
        self.note_version();
    }

    /// Leaves the files of a write whose transaction has timed out.
    fn abort_a_write(&mut self) {
        let mut other = self.rig.session();
        must(&mut other, "BEGIN; INSERT INTO t (id, v, p) VALUES (-1, 0, 0), (-2, 0, 1)");
        self.rig.clock.advance(HOUR);
        self.rig.tidy();
        assert!(run(&mut other, "COMMIT").is_err());
    }

    fn note_version(&mut self) {
        assert_eq!(must(&mut self.session, "SELECT id, v, p FROM t"), lines(&self.rows));
        let number = must(&mut self.session, "SELECT max(version) FROM sys.history")[0].parse().unwrap_or(0);
        if self.versions.last().is_none_or(|last| last.number < number) {
            let now = self.rig.clock.now();
            self.versions.last_mut().into_iter().for_each(|last| last.superseded = Some(now));
            self.versions.push(Version { number, rows: self.rows.clone(), superseded: None });
        }
    }

    fn check_version(&mut self, place: usize) {
        let version = &self.versions[place];
        let sql = format!("SELECT id, v, p FROM t FOR SYSTEM_VERSION AS OF {}", version.number);
        let is_kept = self.is_kept(version);
        match run(&mut self.session, &sql) {
            Ok(found) => assert_eq!(found, lines(&version.rows), "{sql}"),
            Err(error) => {
                let is_refusal = ["no longer available", "has expired"]
                    .iter()
                    .any(|words| error.to_string().contains(words));
                assert!(is_refusal && !is_kept, "{sql}\n{error}");
            }
        }
    }

    fn check_changes(&mut self) {
        let [from, to] = self.two_kept().map(|place| &self.versions[place]);
        let sql = format!(
            "SELECT id, v, p, sum(if(_change = 'insert', 1, -1)) n FROM table_changes('t', {}, {})
             GROUP BY id, v, p HAVING n <> 0",
            from.number, to.number
        );
        let (before, after) = (lines(&from.rows), lines(&to.rows));
        let gone = before.iter().filter(|row| !after.contains(row)).map(|row| format!("{row} -1"));
        let new = after.iter().filter(|row| !before.contains(row)).map(|row| format!("{row} 1"));
        let mut difference = Vec::from_iter(gone.chain(new));
        difference.sort();
        assert_eq!(must(&mut self.session, &sql), difference, "{sql}");
    }
}

fn play(seed: u64, clauses: &'static str) {
    println!("seed {seed}");
    let rig = Rig::new();
    let mut world = World {
        random: StdRng::seed_from_u64(seed),
        session: rig.session(),
        clauses,
        is_full_acid: !clauses.contains("insert_only"),
        rows: Rows::new(),
        versions: Vec::new(),
        next_id: 0,
        rig,
    };
    let first = world.fresh(0);
    world.sql(&format!(
        "CREATE TABLE t (id INT, v INT) PARTITIONED BY (p INT) {clauses}; INSERT INTO t VALUES {first}"
    ));
    world.note_version();
    for _ in 0..STEPS {
        world.step();
        let place = world.random.random_range(0..world.versions.len());
        world.check_version(place);
        world.check_changes();
    }
    (0..world.versions.len()).for_each(|place| world.check_version(place));
    world.rig.warehouse.check(None, |_, checked| assert!(checked.faults.is_empty(), "{checked:?}")).unwrap();

    world.sql("DROP TABLE t");
    world.rig.clock.advance(RETENTION);
    world.rig.tidy();
    assert_eq!(world.rig.files(), [""; 0]);
}

#[test]
fn full_acid_table_has_every_version_of_the_last_day() {
    (0..size(3, 100)).for_each(|seed| play(seed, crate::ACID));
}

#[test]
fn insert_only_table_has_every_version_of_the_last_day() {
    let clauses =
        "STORED AS PARQUET TBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only')";
    (0..size(1, 50)).for_each(|seed| play(seed, clauses));
}
