//! Kills a statement at each of its changes to storage. The next locker must find all of it done, or none.

use crate::dying::Dying;
use crate::*;

/// The contents of the files of tables `t` and `u`, read under a lock.
fn contents(f: &Fixture) -> String {
    let mut txn = f.statement();
    let names = ["t", "u"].map(|name| Access::name(&TableName::new("default", name), Operation::Read));
    txn.lock(&names, &Wait::default()).unwrap();
    let describe = |name| {
        let files = f.ls(name).into_iter().filter(|file| !file.starts_with('_'));
        let text: String = files
            .map(|file| std::fs::read_to_string(f.engine.root().join(name).join(file)).unwrap())
            .collect();
        if f.lookup(name).is_some() { format!("{name}({text})") } else { text }
    };
    ["t", "u"].map(describe).concat()
}

fn sweep(after: &str, statement: impl Fn(&mut Transaction, &Table) -> Result<()>) {
    let mut finished_by_another = false;
    for changes in 0.. {
        let (f, storage) = (fixture(), Dying::after(changes));
        let table = f.create(plain("t", &[]));
        f.run(|txn| write_plain(txn, &table, "", PlainWrite::Append, &["a", "b"])).unwrap();
        let mut txn = f.process(storage.clone()).session("ada").begin(&Settings::default()).unwrap();
        let acknowledged = statement(&mut txn, &table).and_then(|()| txn.commit()).is_ok();
        let found = contents(&f);
        assert!(found == after || (found == "t(ab)" && !acknowledged), "{found} after {changes} changes");
        finished_by_another |= found == after && !acknowledged;
        if !storage.has_died() {
            assert!(acknowledged && (finished_by_another || after.contains("u(new)")));
            return;
        }
    }
}

#[test]
fn plain_overwrite_is_all_or_nothing() {
    sweep("t(cde)", |txn, table| write_plain(txn, table, "", PlainWrite::Overwrite, &["c", "d", "e"]));
}

#[test]
fn plain_append_is_all_or_nothing() {
    sweep("t(abcd)", |txn, table| write_plain(txn, table, "", PlainWrite::Append, &["c", "d"]));
}

#[test]
fn rename_is_all_or_nothing() {
    sweep("u(ab)", |txn, table| txn.rename_table(table, &TableName::new("default", "u")).map(drop));
}

#[test]
fn drop_is_all_or_nothing() {
    sweep("", |txn, table| txn.drop_table(table));
}

#[test]
fn ctas_is_all_or_nothing() {
    sweep("t(ab)u(new)", |txn, _| {
        let table = txn.reserve_table(plain("u", &[]))?;
        write_plain(txn, &table, "", PlainWrite::Append, &["new"])
    });
}
