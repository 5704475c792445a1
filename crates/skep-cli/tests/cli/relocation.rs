//! A metastore in PostgreSQL takes only its own warehouse, until it is told that this has moved.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::backend::required;
use crate::{NONE, Warehouse, assert_mentions, binary, succeeded};

fn on_postgres() -> Warehouse {
    required("SKEP_TEST_POSTGRES");
    Warehouse::with_two_rows()
}

fn at(warehouse: &Warehouse, dir: &Path, arguments: &[&str]) -> Output {
    warehouse.command(arguments, &[]).arg("-w").arg(dir).output().unwrap()
}

#[track_caller]
fn assert_refused(output: Output, words: &str) {
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(&String::from_utf8_lossy(&output.stderr), words);
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").arg(from).arg(to).status().unwrap().success());
}

const INSERT: [&str; 3] = ["sql", "-e", "INSERT INTO t VALUES (3, 30)"];
const COUNT: [&str; 3] = ["sql", "-e", "SELECT count(*) FROM t"];

#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgres_no_other_directory_passes_for_the_warehouse() {
    let _server = crate::POSTGRES.read();
    let warehouse = on_postgres();
    let home = warehouse.dir.path();
    let others = TempDir::new().unwrap();
    let other = |name| others.path().join(name);
    copy(home, &other("copy"));
    for name in ["new", "copy"] {
        assert_refused(at(&warehouse, &other(name), &INSERT), &format!("which is at {}", home.display()));
    }
    assert!(!other("new").exists());

    // As on a machine where the disk is not mounted.
    fs::rename(home, other("unmounted")).unwrap();
    assert_refused(at(&warehouse, home, &INSERT), "though it has that path");
    fs::rename(other("unmounted"), home).unwrap();

    std::os::unix::fs::symlink(home, other("link")).unwrap();
    assert_eq!(succeeded(at(&warehouse, &other("link"), &COUNT)), ["2"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgres_no_two_metastores_share_a_directory() {
    let _server = crate::POSTGRES.read();
    let first = on_postgres();
    let embedded = |dir: &Path| {
        Command::new(binary())
            .env_remove("SKEP_METASTORE")
            .args(["sql", "-e", "SELECT 1", "-w"])
            .arg(dir)
            .output()
            .unwrap()
    };
    assert_refused(embedded(first.dir.path()), "the warehouse of a metastore in PostgreSQL");

    let second = Warehouse { dir: TempDir::new().unwrap(), backend: crate::Backend::from_environment() };
    assert_refused(at(&second, first.dir.path(), &COUNT), "the warehouse of another metastore");
    let laptop = TempDir::new().unwrap();
    succeeded(embedded(laptop.path()));
    assert_refused(at(&second, laptop.path(), &COUNT), "the warehouse of an embedded metastore");
    assert_eq!(second.sql("SHOW TABLES"), NONE);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgres_relocating_takes_a_whole_copy_and_retires_the_original() {
    let _server = crate::POSTGRES.read();
    let warehouse = on_postgres();
    let others = TempDir::new().unwrap();
    let stale = others.path().join("stale");
    let whole = others.path().join("whole");
    copy(warehouse.dir.path(), &stale);
    warehouse.run(&INSERT, &[]);
    copy(warehouse.dir.path(), &whole);

    assert_refused(at(&warehouse, &stale, &["relocate"]), "was committed, and is missing");
    assert_eq!(warehouse.run(&COUNT, &[]), ["3"]);
    succeeded(at(&warehouse, &whole, &["relocate"]));
    succeeded(at(&warehouse, &whole, &INSERT));
    assert_eq!(succeeded(at(&warehouse, &whole, &COUNT)), ["4"]);
    assert_refused(
        at(&warehouse, warehouse.dir.path(), &INSERT),
        &format!("which is at {}", whole.display()),
    );

    succeeded(at(&warehouse, &stale, &["relocate", "--force"]));
    assert_refused(at(&warehouse, &stale, &COUNT), "is missing");
}

#[test]
fn an_embedded_warehouse_has_nothing_to_relocate() {
    let dir = TempDir::new().unwrap();
    let mut relocate = Command::new(binary());
    relocate.env_remove("SKEP_METASTORE").args(["relocate", "-w"]).arg(dir.path());
    assert_refused(relocate.output().unwrap(), "moves with its directory");
}
