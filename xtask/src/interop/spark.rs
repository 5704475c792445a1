//! Spark 3.5, which cannot use transactional tables, with `skep serve` as its metastore.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::engines::{ACID, both_give};
use super::lab::Lab;
use super::{Case, case};
use crate::client::Client;
use crate::process::Process;
use crate::server::Server;
use crate::sql::{Sql, data_files, refuses};
use crate::{hive, python};

pub fn cases() -> Result<Vec<Case>> {
    Ok(vec![case("own-client", is_refused), case("hive3-client", is_taken_for_hive)])
}

/// With the jars of Hive 3.1 as its metastore's client, or else with its own of Hive 2.3.
fn start(lab: &Lab, server: &Server, hive3_jars: Option<&Path>) -> Result<Client> {
    let mut command = python::script(&python::environment("spark")?, "spark.py");
    command.arg(server.metastore_port.to_string()).args(hive3_jars).current_dir(&lab.dir);
    Process::start(&mut command, &lab.dir.join("spark.log")).map(Client)
}

fn is_refused(lab: &mut Lab) -> Result<()> {
    lab.stop_hive();
    let binary = lab.binary()?;
    let server = Server::start(&binary, &lab.dir, &[])?;
    let mut skep = binary.connect(&lab.dir)?;
    let mut spark = start(lab, &server, None)?;
    let insert_only =
        "STORED AS ORC TBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only')";
    skep.query("CREATE DATABASE d")?;
    for (table, definition) in [
        ("d.whole", format!("(n int, p int) {ACID}")),
        ("d.parts", format!("(n int) PARTITIONED BY (p int) {ACID}")),
        ("d.log", format!("(n int, p int) {insert_only}")),
    ] {
        skep.script(&format!("CREATE TABLE @ {definition};\nINSERT INTO @ VALUES (1, 1), (2, 2)"), table)?;
        let dir = skep.location(table)?;
        let files = data_files(&dir)?;
        for sql in [
            "SELECT * FROM @",
            "INSERT INTO @ VALUES (3, 1)",
            "INSERT OVERWRITE TABLE @ VALUES (4, 1)",
            "TRUNCATE TABLE @",
            "ALTER TABLE @ RENAME TO d.other",
            "DROP TABLE @",
            "DROP DATABASE d CASCADE",
        ] {
            let sql = sql.replace('@', table);
            refuses(spark.query(&sql), "is a transactional (ACID) table").context(sql)?;
        }
        ensure!(data_files(&dir)? == files, "Spark changed the files of {table}");
        ensure!(skep.sorted(&format!("SELECT * FROM {table}"))? == ["1\t1", "2\t2"], "Spark changed {table}");
    }
    refuses(spark.query(&format!("CREATE TABLE d.new (n int) {ACID}")), "is a transactional (ACID) table")?;

    skep.script("CREATE TABLE plain (n int) STORED AS ORC;\nINSERT INTO plain VALUES (1)", "")?;
    spark.query("INSERT INTO plain VALUES (2)")?;
    both_give(&mut spark, &mut skep, "SELECT * FROM plain", &["1", "2"])
}

/// Hive 3's client declares the capability whoever uses it, so the manual says not to give Spark that one. This fails
/// once that is no longer true.
fn is_taken_for_hive(lab: &mut Lab) -> Result<()> {
    lab.stop_hive();
    let binary = lab.binary()?;
    let server = Server::start(&binary, &lab.dir, &[])?;
    let mut skep = binary.connect(&lab.dir)?;
    let mut spark = start(lab, &server, Some(&hive::version3_jars()?))?;
    skep.query(&format!("CREATE TABLE t (n int) {ACID}"))?;
    ensure!(spark.query("DESCRIBE FORMATTED t")?.concat().contains("warehouse/t"), "Spark has no location");
    Ok(())
}
