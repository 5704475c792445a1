//! Slips on the command line, and what other users of the machine can read.

use std::os::unix::fs::PermissionsExt;

use crate::client::Client;
use crate::{Warehouse, assert_mentions};

#[test]
fn long_flags_work_with_hives_one_dash() {
    let warehouse = Warehouse::with_two_rows();
    let arguments =
        ["-hiveconf", "a=1", "sql", "-hivevar", "b=2", "-hiveconf=c=3", "-e", "SELECT ${a}${b}${c}"];
    assert_eq!(warehouse.run(&arguments, &[]), ["123"]);
    let misspelt = warehouse.command(&["sql", "-hivecnf", "a=1", "-e", "SELECT 1"], &[]).output().unwrap();
    assert_eq!(misspelt.status.code(), Some(2));
}

#[test]
fn a_secret_of_the_configuration_reaches_no_statement() {
    let warehouse = Warehouse::with_two_rows();
    let site = tempfile::NamedTempFile::new().unwrap();
    let property = "<property><name>db.password</name><value>sample-secret</value></property>";
    std::fs::write(&site, format!("<configuration>{property}</configuration>")).unwrap();
    let script = "SET; SET db.password; SET copy=${db.password}; SET copy; SELECT '${copy}'; RESET; SELECT '${db.password}'";
    let arguments = ["sql", "--force", "--config", site.path().to_str().unwrap(), "-e", script];
    let output = warehouse.command(&arguments, &[]).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_mentions(&printed, "db.password=(hidden)");
    assert_mentions(&printed, "${db.password} is a secret");
    assert!(!printed.contains("sample-secret"));
}

#[test]
fn temporary_tables_are_private() {
    let warehouse = Warehouse::with_two_rows();
    let temporary = tempfile::tempdir().unwrap();
    let mut command = warehouse.command(&["sql", "--force"], &[]);
    command.env("TMPDIR", temporary.path());
    let mut client = Client::start(command);
    client.run("CREATE TEMPORARY TABLE pay AS SELECT * FROM t");
    let mode =
        |entry: std::io::Result<std::fs::DirEntry>| entry.unwrap().metadata().unwrap().permissions().mode();
    let modes = std::fs::read_dir(temporary.path()).unwrap().map(|entry| mode(entry) & 0o777);
    assert_eq!(Vec::from_iter(modes), [0o700]);
}
