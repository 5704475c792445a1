//! The metastore behind PgBouncer in transaction mode, where each transaction may get another connection.

use std::fs;
use std::net::TcpStream;
use std::process::Command;
use std::thread;

use anyhow::{Result, ensure};

use super::engines::ACID;
use super::lab::Lab;
use super::postgres::Postgres;
use crate::process::{Process, eventually, free_address};
use crate::sql::Sql;

const WRITERS: usize = 4;
const UPSERTS: usize = 10;

/// Four processes upsert one key through two connections to the server.
pub(super) fn writers_share_connections(lab: &mut Lab) -> Result<()> {
    lab.stop_hive();
    let server = Postgres::start(&lab.dir.join("postgres"))?;
    let address = free_address()?;
    let users = lab.dir.join("users");
    let settings = lab.dir.join("pgbouncer.ini");
    fs::write(&users, "\"skep\" \"skep\"\n")?;
    fs::write(
        &settings,
        format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\npool_mode = transaction\ndefault_pool_size = 2\n",
            server.address().port(),
            address.port(),
            users.display()
        ),
    )?;
    let mut command = Command::new("/usr/sbin/pgbouncer");
    // It refuses to run as root.
    if !server.as_owner.is_empty() {
        command.args(["-u", "nobody"]);
    }
    let _pooler = Process::start(command.arg(settings), &lab.dir.join("pgbouncer.log"))?;
    eventually(|| Ok(TcpStream::connect(address)?))?;

    let skep = lab.binary()?;
    let metastore = format!("--metastore=postgres://skep:skep@{address}/postgres");
    let connect =
        |name: &str| skep.connect_to(&lab.dir.join(name), &lab.dir.join("warehouse"), &[&metastore]);
    let mut owner = connect("owner")?;
    owner.query(&format!("CREATE TABLE t (id int, n int) {ACID}"))?;
    let upsert = "MERGE INTO t USING (SELECT 1 AS id) s ON t.id = s.id \
                  WHEN MATCHED THEN UPDATE SET n = t.n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1)";
    let writers = (0..WRITERS).map(|number| connect(&number.to_string())).collect::<Result<Vec<_>>>()?;
    let write = |mut writer: crate::skep::Session| {
        thread::spawn(move || (0..UPSERTS).try_for_each(|_| writer.query(upsert).map(drop)))
    };
    for writer in Vec::from_iter(writers.into_iter().map(write)) {
        writer.join().expect("it does not panic")?;
    }
    owner.query("ALTER TABLE t COMPACT 'major' AND WAIT")?;
    let rows = owner.query("SELECT * FROM t")?;
    ensure!(rows == [format!("1\t{}", WRITERS * UPSERTS)], "the table has {rows:?}");
    Ok(())
}
