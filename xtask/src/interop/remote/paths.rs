//! The ways to name a remote path, and who may.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use super::servers::SECRET;
use super::{NOISE, Site, expect, relay};
use crate::client::{Client, PASSWORD};
use crate::interop::engines::ACID;
use crate::process::output;
use crate::server::Server;
use crate::sql::{Sql, refuses, same_order};

/// Every way to name a remote path.
pub fn places(site: &Site) -> Result<()> {
    let (mut session, root) = (site.connect("places")?, format!("{}/places", site.store.root));
    session.script(
        &format!(
            "CREATE TABLE t (n int) PARTITIONED BY (p string) {ACID};
             INSERT INTO t VALUES (1, 'a b'), (2, 'c/d:%'), (3, 'a b');
             DELETE FROM t WHERE n = 3;
             ALTER TABLE t PARTITION (p='a b') RENAME TO PARTITION (p='e');
             COPY (SELECT n FROM t) TO '@/out/one.parquet';
             COPY (SELECT n + 2 AS n FROM t) TO '@/out/two.parquet';
             INSERT OVERWRITE DIRECTORY '@/text' SELECT n FROM t WHERE n > 9;
             INSERT OVERWRITE DIRECTORY '@/text' SELECT n FROM t;
             CREATE EXTERNAL TABLE text (n int) LOCATION '@/text';
             CREATE TABLE big STORED AS ORC TBLPROPERTIES ('transactional'='true', 'orc.compress'='NONE') AS {NOISE};
             CREATE TEMPORARY EXTERNAL TABLE brief (n int) LOCATION '@/brief';
             INSERT INTO brief VALUES (8);
             CREATE TABLE streamed (n int) {ACID};
             CREATE TABLE adopted (n int) PARTITIONED BY (p string) STORED AS ORC LOCATION '@/copy' \
                 TBLPROPERTIES ('transactional'='true');
             INSERT INTO adopted SELECT * FROM t"
        ),
        &root,
    )?;
    expect(&mut session, "SELECT * FROM t", &["1\te", "2\tc/d:%"])?;
    expect(&mut session, &format!("SELECT sum(n) FROM '{root}/o*/*.parquet'"), &["10"])?;
    expect(&mut session, "SELECT * FROM text", &["1", "2"])?;
    expect(&mut session, "SELECT * FROM brief", &["8"])?;
    let digest = |from: &str| format!("SELECT sum(n), sum(crc32(s)) FROM {from}");
    same_order(&session.query(&digest(&format!("({NOISE}) n")))?, &session.query(&digest("big"))?)?;
    ensure!(session.location("t")?.to_str() == Some(&format!("{root}/t")), "the location is not its URL");
    // A transactional table stays where it is, so it can join a database on another store. A plain one would move.
    session.query("ALTER TABLE t RENAME TO default.t")?;
    expect(&mut session, "SELECT n FROM default.t", &["1", "2"])?;
    session.script("ALTER TABLE default.t RENAME TO places.t;\nCREATE TABLE plain AS SELECT 1 AS n", "")?;
    refuses(session.query("ALTER TABLE plain RENAME TO default.plain"), "another store")?;

    let scanned = site.run("places", "scan", &[&format!("{root}/t"), "--format=tsv"])?;
    ensure!(scanned == "2\tc/d:%\n1\te\n", "skep scan printed {scanned}");
    let mut other = site.connect("adopter")?;
    let adopt = "CREATE TABLE a (n int) PARTITIONED BY (p string) STORED AS ORC LOCATION '@/copy' \
                 TBLPROPERTIES ('transactional'='true', 'hive.txn.valid.writeids'='all')";
    other.script(adopt, &root)?;
    expect(&mut other, "SELECT * FROM a", &["1\te", "2\tc/d:%"])?;

    let input = site.dir.join("input.json");
    fs::write(&input, String::from_iter((1..=5).map(|n| format!("{{\"n\":{n}}}\n"))))?;
    let mut ingest = site.command("places", "ingest");
    let done = ingest.args(["places.streamed", "--commit-rows=2"]).stdin(fs::File::open(input)?).output()?;
    ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    expect(&mut session, "SELECT count(*), sum(n) FROM streamed", &["5\t15"])?;

    site.run("places", "check", &[])?;
    refuses(site.run("places", "backup", &["saved"]), "outside the warehouse")?;
    refuses(site.run("places", "backup", &[&format!("{root}/saved")]), "not a local directory")?;

    session.query("DROP TABLE t PURGE")?;
    refuses(session.query(&format!("dfs -ls {root}/t")), "no such file")?;
    refuses(site.run(&root, "sql", &["-e", "SELECT 1"]), "give a postgres:// or thrift:// metastore")
        .map(drop)
}

pub fn secrets(site: &Site) -> Result<()> {
    let mut session = site.connect("secrets")?;
    let shown = site.run("secrets", "sql", &["-e", "SET; SET fs.s3a.secret.key"])?;
    ensure!(shown.contains("fs.s3a.secret.key=(hidden)") && !shown.contains(SECRET), "{shown}");

    let decoy = relay::Relay::to(site.store.relay.address)?;
    refuses(session.query(&format!("SET fs.s3a.endpoint=http://{}", decoy.address)), "in a session")?;
    session.script(&format!("CREATE TABLE @ (n int) {ACID};\nINSERT INTO @ VALUES (1)"), "t")?;
    refuses(session.query("SELECT * FROM 's3a://absent/a.csv'"), "NoSuchBucket")?;
    ensure!(decoy.reset(None) == 0, "SET redirected the store");

    let wrong = ["--hiveconf=fs.s3a.access.key=wrong-key", "-e", "SELECT * FROM secrets.t"];
    let message = refuses(site.run("secrets", "sql", &wrong), "403")?;
    ensure!(!message.contains(SECRET) && !message.contains("wrong-key"), "{message}");
    Ok(())
}

/// A server's clients reach only the URLs that it was given.
pub fn allow_dir(site: &Site) -> Result<()> {
    let options = site.store.options.iter().map(|option| &**option).chain(["--allow-dir=s3a://bucket/open"]);
    let server = Server::start(&site.skep, &site.dir, &Vec::from_iter(options))?;
    let mut client = Client::connect(&site.dir, "impyla", "plain", server.hs2_port, PASSWORD)?;
    let create = "CREATE TABLE t (n int) STORED AS ORC LOCATION 's3://bucket/open/t' \
                  TBLPROPERTIES ('transactional'='true');\nINSERT INTO t VALUES (1)";
    client.script(create, "")?;
    same_order(&["1".to_owned()], &client.query("SELECT n FROM t")?)?;
    site.store.relay.reset(None);
    for url in ["s3a://bucket/opened/a.csv", "s3a://bucket/open/../a.csv", "s3a://other/open/a.csv"] {
        refuses(client.query(&format!("SELECT * FROM '{url}'")), "--allow-dir")?;
        refuses(client.query(&format!("CREATE EXTERNAL TABLE u (n int) LOCATION '{url}'")), "--allow-dir")?;
    }
    ensure!(site.store.relay.reset(None) == 0, "a refused URL reached the store");
    Ok(())
}

/// Hadoop leaves an empty object for each directory that it makes.
pub fn markers(site: &Site) -> Result<()> {
    let mut session = site.connect("markers")?;
    session.script(&format!("CREATE TABLE @ (n int) {ACID};\nINSERT INTO @ VALUES (1)"), "t")?;
    for key in ["t/", "t/delta_0000001_0000001_0000/", "t/_empty/", "t/000000_0"] {
        let mut curl = Command::new("curl");
        curl.args(["-sSf", "--noproxy", "*", "-XPUT", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user"]);
        curl.arg(format!("skep-key:{SECRET}"));
        curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-H", "Content-Length: 0"]);
        output(curl.arg(format!("http://{}/bucket/markers/{key}", site.store.relay.address)))?;
    }
    expect(&mut session, "SELECT * FROM t", &["1"])?;
    session.query("ALTER TABLE t RENAME TO u")?;
    expect(&mut session, "SELECT * FROM u", &["1"])?;
    session.query("DROP TABLE u PURGE")?;
    refuses(session.query("dfs -ls s3a://bucket/markers/t"), "no such file").map(drop)
}
