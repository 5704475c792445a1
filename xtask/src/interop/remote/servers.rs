//! MinIO, and Hadoop's NameNode and DataNode, on loopback and behind a relay.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};

use super::relay::Relay;
use crate::cache::conda;
use crate::hive::hadoop;
use crate::interop::kdc::{Kdc, REALM};
use crate::process::{Process, free_address, output};

pub const HDFS_PRINCIPAL: &str = "hdfs/localhost";
pub const SECRET: &str = "a-secret-for-loopback";

/// A running store, which stops when dropped.
pub struct Store {
    /// The URL of its top directory.
    pub root: String,
    /// The options that let `skep` reach it.
    pub options: Vec<String>,
    /// The variables that do the same for a test of the library. Only MinIO has them.
    pub environment: Vec<(&'static str, String)>,
    pub relay: Relay,
    /// By how much one statement's count of requests may vary.
    pub jitter: usize,
    /// Where MinIO keeps unfinished uploads.
    pub uploads: Option<PathBuf>,
    _processes: Vec<Process>,
}

fn options(settings: &[&str]) -> Vec<String> {
    settings.iter().map(|setting| format!("--hiveconf={setting}")).collect()
}

fn wait_for(what: &str, log: &Path, mut is_ready: impl FnMut() -> bool) -> Result<()> {
    for _ in 0..1200 {
        if is_ready() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    bail!("{what} did not start; see {}", log.display())
}

fn says(log: &Path, words: &str) -> bool {
    fs::read_to_string(log).is_ok_and(|text| text.contains(words))
}

pub fn minio(dir: &Path) -> Result<Store> {
    let (address, data, log) = (free_address()?, dir.join("minio"), dir.join("minio.log"));
    fs::create_dir_all(data.join("bucket"))?;
    let mut command = Command::new(conda("minio", &["minio-server"])?.join("bin/minio"));
    command
        .args(["server", "--address", &address.to_string(), "--certs-dir"])
        .args([&dir.join("certs"), &data]);
    command.envs([("MINIO_ROOT_USER", "skep-key"), ("MINIO_ROOT_PASSWORD", SECRET)]);
    command.envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
    let process = Process::start(&mut command, &log)?;
    wait_for("MinIO", &log, || says(&log, "API: "))?;
    let relay = Relay::to(address)?;
    let options = options(&[
        &format!("fs.s3a.endpoint=http://{}", relay.address),
        "fs.s3a.access.key=skep-key",
        &format!("fs.s3a.secret.key={SECRET}"),
        "fs.s3a.path.style.access=true",
        "fs.s3a.multipart.size=5M",
        "fs.s3a.retry.limit=1",
    ]);
    let uploads = Some(data.join(".minio.sys/multipart"));
    let environment = vec![
        ("AWS_ENDPOINT_URL", format!("http://{address}")),
        ("AWS_ACCESS_KEY_ID", "skep-key".to_owned()),
        ("AWS_SECRET_ACCESS_KEY", SECRET.to_owned()),
    ];
    Ok(Store {
        root: "s3a://bucket".into(),
        options,
        environment,
        relay,
        jitter: 0,
        uploads,
        _processes: vec![process],
    })
}

/// Only the NameNode is behind the relay.
pub fn hdfs(dir: &Path) -> Result<Store> {
    hdfs_with(dir, &[], &[])
}

/// An HDFS that wants Kerberos, and lets `skep` impersonate `ada`.
pub fn secure_hdfs(dir: &Path, kdc: &Kdc) -> Result<Store> {
    kdc.serve_java(dir)?;
    let (own, web) = (kdc.keytab(HDFS_PRINCIPAL), kdc.keytab("HTTP/localhost"));
    let of_servers = [
        &format!("dfs.namenode.kerberos.principal={HDFS_PRINCIPAL}@{REALM}"),
        &format!("dfs.datanode.kerberos.principal={HDFS_PRINCIPAL}@{REALM}"),
        &format!("dfs.web.authentication.kerberos.principal=HTTP/localhost@{REALM}"),
        &format!("dfs.namenode.keytab.file={}", own.display()),
        &format!("dfs.datanode.keytab.file={}", own.display()),
        &format!("dfs.web.authentication.kerberos.keytab={}", web.display()),
        "dfs.block.access.token.enable=true",
        "ignore.secure.ports.for.testing=true",
        "hadoop.proxyuser.skep.hosts=*",
        "hadoop.proxyuser.skep.users=ada",
    ];
    hdfs_with(
        dir,
        &of_servers,
        &["hadoop.security.authentication=kerberos", "dfs.data.transfer.protection=authentication"],
    )
}

fn hdfs_with(dir: &Path, of_servers: &[&str], of_all: &[&str]) -> Result<Store> {
    let (address, shown) = (free_address()?, dir.display());
    let mut settings = vec![
        format!("fs.defaultFS=hdfs://{address}"),
        format!("hadoop.tmp.dir={shown}/hadoop"),
        "dfs.replication=1".into(),
        "dfs.datanode.hostname=127.0.0.1".into(),
        "dfs.namenode.datanode.registration.ip-hostname-check=false".into(),
    ];
    let ports =
        ["namenode.http-address", "datanode.address", "datanode.http.address", "datanode.ipc.address"];
    settings.extend(ports.map(|name| format!("dfs.{name}=127.0.0.1:0")));
    settings.extend(of_servers.iter().chain(of_all).map(|setting| setting.to_string()));
    // The jars lack the status pages, and the daemons insist on their directories.
    ["hdfs", "datanode", "static"]
        .iter()
        .try_for_each(|name| fs::create_dir_all(dir.join("webapps").join(name)))?;
    let daemon = |class: &str| {
        let mut java = hadoop(dir, &format!("org.apache.hadoop.hdfs.server.{class}"))?;
        java.args(settings.iter().map(|setting| format!("-D{setting}")));
        anyhow::Ok(java)
    };
    output(daemon("namenode.NameNode")?.args(["-format", "-nonInteractive"]))?;
    let (name_log, data_log) = (dir.join("namenode.log"), dir.join("datanode.log"));
    let processes = vec![
        Process::start(&mut daemon("namenode.NameNode")?, &name_log)?,
        Process::start(&mut daemon("datanode.DataNode")?, &data_log)?,
    ];
    wait_for("the NameNode", &name_log, || TcpStream::connect(address).is_ok())?;
    wait_for("the DataNode", &data_log, || says(&data_log, "Successfully sent block report"))?;
    let relay = Relay::to(address)?;
    let options = options(
        &[&["dfs.client.failover.max.attempts=2", "dfs.client.failover.sleep.base.millis=10"], of_all]
            .concat(),
    );
    Ok(Store {
        root: format!("hdfs://{}", relay.address),
        options,
        environment: Vec::new(),
        relay,
        // Closing a file is asked again until the DataNode has reported its block.
        jitter: 8,
        uploads: None,
        _processes: processes,
    })
}
