//! A ZooKeeper server, and the workspace's tests that need one.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::cargo_test::cargo_test;
use super::{Case, case};
use crate::process::{Process, free_address};

pub fn cases() -> Result<Vec<Case>> {
    Ok(vec![case("tests", |lab| {
        lab.stop_hive();
        cargo_test(
            &["--tests", "--", "--ignored", "zookeeper"],
            &[("SKEP_TEST_ZOOKEEPER", lab.zookeeper()?.to_string())],
        )
    })])
}

/// One server on loopback, which stops when dropped.
pub struct ZooKeeper {
    pub address: SocketAddr,
    _process: Process,
}

impl ZooKeeper {
    /// Starts Debian's ZooKeeper, or the one in `ZOOKEEPER_CLASSPATH`, with its files in `dir`.
    pub fn start(dir: &Path) -> Result<Self> {
        let debian = "/usr/share/java/zookeeper.jar";
        let given = std::env::var_os("ZOOKEEPER_CLASSPATH");
        ensure!(
            given.is_some() || Path::new(debian).exists(),
            "install the package zookeeper, or set ZOOKEEPER_CLASSPATH"
        );
        let (address, config, log) = (free_address()?, dir.join("zoo.cfg"), dir.join("zookeeper.log"));
        fs::create_dir_all(dir)?;
        let settings = "tickTime=500\nmaxSessionTimeout=120000\nmaxClientCnxns=0\nadmin.enableServer=false";
        let (ip, port) = (address.ip(), address.port());
        fs::write(
            &config,
            format!("dataDir={}\nclientPortAddress={ip}\nclientPort={port}\n{settings}\n", dir.display()),
        )?;
        let mut java = Command::new("java");
        java.args(["-Xmx256m", "-XX:TieredStopAtLevel=1", "-cp"]).arg(given.unwrap_or(debian.into()));
        let process =
            Process::start(java.arg("org.apache.zookeeper.server.ZooKeeperServerMain").arg(config), &log)?;
        for _ in 0..600 {
            if is_serving(address).unwrap_or(false) {
                return Ok(Self { address, _process: process });
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        bail!("ZooKeeper did not start; see {}", log.display())
    }
}

/// The server listens before it serves, and tells which to the command `srvr`.
fn is_serving(address: SocketAddr) -> std::io::Result<bool> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    std::io::Write::write_all(&mut stream, b"srvr")?;
    Ok(std::io::read_to_string(stream)?.contains("Mode: standalone"))
}
