//! Cuts the connection to the store at each request of a statement.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::relay::Cut;
use super::{NOISE, Site};
use crate::interop::engines::ACID;
use crate::process::Refusal;
use crate::skep::Session;
use crate::sql::{Sql, same_order};

/// Runs `attempt` with each request cut in each way, until it gets by untouched. `observe` gives a version of
/// the data, or fails if that is torn. `attempt` is told the version, and must raise it by `step` or not at all.
fn sweep(
    site: &Site,
    (name, step): (&str, u64),
    session: &mut Session,
    mut attempt: impl FnMut(&mut Session, u64) -> Result<()>,
    mut observe: impl FnMut(&mut Session) -> Result<u64>,
) -> Result<()> {
    let (mut version, mut failed, mut survived) = (observe(session)?, 0, 0);
    for at in 1..200 {
        for cut in [Cut::Before, Cut::After, Cut::Once] {
            site.store.relay.reset(Some((at, cut)));
            let outcome = attempt(session, version);
            let untouched = site.store.relay.reset(None) < at;
            let context = || format!("{name}, cut {cut:?} at request {at}: {outcome:?}");
            let now = observe(session).with_context(context)?;
            let is_refusal = outcome.as_ref().is_err_and(|error| error.is::<Refusal>());
            ensure!(outcome.is_ok() || (is_refusal && !untouched), context());
            ensure!(
                now == version + step || (now == version && is_refusal),
                "{version} became {now}; {}",
                context()
            );
            if untouched {
                println!("  {name}: {failed} cuts failed it cleanly, and it got past {survived}");
                ensure!(failed > 0, "no cut made {name} fail");
                return Ok(());
            }
            *(if is_refusal { &mut failed } else { &mut survived }) += 1;
            version = now;
        }
    }
    anyhow::bail!("{name} never got by untouched")
}

/// The one value of `v` in the three rows of `table`.
fn version(session: &mut Session, table: &str) -> Result<u64> {
    let rows = session.sorted(&format!("SELECT id, v FROM {table}"))?;
    let version = rows.first().and_then(|row| row.strip_prefix("1\t")).context("row 1 is missing")?;
    same_order(&[1, 2, 3].map(|id| format!("{id}\t{version}")), &rows)?;
    Ok(version.parse()?)
}

fn rows(version: u64) -> String {
    format!("VALUES (1, {version}), (2, {version}), (3, {version})")
}

/// An update writes a delta and a delete delta, so half of it would show.
pub fn commit(site: &Site) -> Result<()> {
    let mut session = site.connect("cuts")?;
    session.script(&format!("CREATE TABLE @ (id int, v int) {ACID};\nINSERT INTO @ {}", rows(0)), "t")?;
    // Starting each attempt from one base keeps its number of requests the same.
    let observe = |session: &mut Session| {
        let version = version(session, "t")?;
        session.query(&format!("INSERT OVERWRITE TABLE t {}", rows(version))).map(|_| version)
    };
    sweep(
        site,
        ("UPDATE", 1),
        &mut session,
        |session, _| session.query("UPDATE t SET v = v + 1").map(drop),
        observe,
    )?;

    session.query("ALTER TABLE t SET TBLPROPERTIES ('skep.history.retention'='0s')")?;
    session.script("UPDATE @ SET v = v + 1;\nALTER TABLE @ COMPACT 'major' AND WAIT", "t")?;
    let last = version(&mut session, "t")?;
    drop(session);
    site.run("cuts", "compact", &[])?;
    let mut session = site.connect("cuts")?;
    let left = session.query(&format!("dfs -ls {}/cuts/t", site.store.root))?;
    ensure!(left.len() == 2 && left[1].contains("/base_"), "the cleaner left {left:#?}");
    ensure!(version(&mut session, "t")? == last, "cleaning changed the rows");
    Ok(())
}

/// These move files, which an intent must finish.
pub fn moves(site: &Site) -> Result<()> {
    let mut session = site.connect("moves")?;
    let plain = "CREATE EXTERNAL TABLE p (id int, v int) STORED AS ORC";
    session.script(&format!("{plain};\nINSERT INTO p {}", rows(0)), "")?;
    let overwrite = |session: &mut Session, version| {
        session.query(&format!("INSERT OVERWRITE TABLE p {}", rows(version + 1))).map(drop)
    };
    sweep(site, ("a plain overwrite", 1), &mut session, overwrite, |session| version(session, "p"))?;

    session
        .script(&format!("CREATE TABLE @ (id int, v int) STORED AS ORC;\nINSERT INTO @ {}", rows(7)), "r0")?;
    let rename =
        |session: &mut Session, n| session.query(&format!("ALTER TABLE r{n} RENAME TO r{}", n + 1)).map(drop);
    sweep(site, ("a plain RENAME", 1), &mut session, rename, |session| {
        let name = session.query("SHOW TABLES LIKE 'r*'")?.concat();
        ensure!(version(session, &name)? == 7, "the rows changed");
        Ok(name[1..].parse()?)
    })
}

/// A file of several parts. An upload that fails while the store can still be reached is aborted.
pub fn upload(site: &Site) -> Result<()> {
    let (mut session, relay) = (site.connect("upload")?, &site.store.relay);
    let options = [&site.store.options[..], &["--hiveconf=fs.s3a.retry.limit=0".into()]].concat();
    let mut impatient = site.connect_with("upload", &options)?;
    let copy = format!("COPY ({NOISE}) TO '{}/upload/noise.csv'", site.store.root);
    let uploads = site.store.uploads.as_ref().context("this needs MinIO")?;
    // The first request opens the upload, and the next three are its parts.
    for at in 2..=4 {
        relay.reset(Some((at, Cut::Once)));
        let error = impatient.query(&copy).err().context("a lost part went unnoticed")?;
        ensure!(format!("{error:#}").contains("partNumber"), "{error:#}");
        for key in fs::read_dir(uploads)? {
            ensure!(fs::read_dir(key?.path())?.next().is_none(), "an upload was left unfinished");
        }
    }
    relay.reset(Some((3, Cut::Once)));
    session.query(&copy)?;
    let digest = |from: &str| format!("SELECT count(*), sum(crc32(s)) FROM {from}");
    let expected = session.query(&digest(&format!("({NOISE}) n")))?;
    same_order(&expected, &session.query(&digest(&format!("'{}/upload/noise.csv'", site.store.root)))?)
}
