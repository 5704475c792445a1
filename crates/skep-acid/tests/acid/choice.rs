//! Which directories a snapshot reads. In a case, `+` marks live, `-` obsolete, `!` aborted, `?` not yet visible.

use skep_core::storage::Entry;

use super::*;

fn listing(marked: &str) -> Listing {
    let entry = |word: &str| Entry { name: word[1..].to_owned(), is_dir: !word[1..].starts_with('0') };
    Listing { entries: marked.split(' ').map(entry).collect(), ..Listing::default() }
}

#[track_caller]
fn check(snapshot: &Snapshot, marked: &str) {
    let mut listing = listing(marked);
    listing.entries.reverse();
    let mark = |item: Item| format!("{}{}", ["+", "-", "!", "?"][item.state as usize], item.name);
    let found: Vec<_> = Layout::choose(&listing, snapshot).unwrap().items.into_iter().map(mark).collect();
    assert_eq!(found.join(" "), marked);
}

#[test]
fn open_and_aborted_deltas_are_never_read() {
    check(&snapshot("9:7:7:8"), "+base_5 +delta_6_6 ?delta_7_7 !delta_8_8_0 +delta_9_9_0 ?delta_10_10");
}

#[test]
fn a_base_supersedes_originals_older_bases_and_its_own_deltas() {
    check(&Snapshot::all(), "-000000_0 -base_2 +base_6 -delta_5_5_0 -delta_6_6_1 +delta_7_7_0");
    check(&Snapshot::all(), "-000000_0 +base_-9223372036854775808 +delta_1_1_0");
}

#[test]
fn an_uncommitted_overwrite_hides_nothing() {
    check(&snapshot("6:6:6:"), "+000000_0 ?base_6 +delta_5_5_0");
    check(&snapshot("6:::6"), "!base_6 +delta_5_5_0");
}

#[test]
fn a_compacted_base_serves_even_if_its_last_write_aborted() {
    check(&snapshot("6:::6"), "+base_6_v9 -delta_5_5_0");
}

#[test]
fn every_statement_of_a_write_is_read_until_a_wider_delta_covers_them() {
    check(&Snapshot::all(), "+delta_1_1_0 +delete_delta_1_1_0 +delta_1_1_1 +delete_delta_1_1_2");
    check(
        &Snapshot::all(),
        "+delta_1_2_v9 +delete_delta_1_2_v9 -delta_1_1_0 -delta_2_2_0 -delete_delta_2_2_1",
    );
}

#[test]
fn twin_compactions_count_once() {
    check(&Snapshot::all(), "+delta_1_2_v9 -delta_1_2_v8 +delete_delta_1_2_v9 -delete_delta_1_2_v8");
    check(&Snapshot::all(), "+base_2_v9 -base_2_v8 -base_2");
}

#[test]
fn a_compaction_counts_only_once_it_commits() {
    let mut seen = Snapshot::new(ValidWriteIds::all(), Committed::Only([TxnId(7)].into()));
    seen.failed_compactions.insert(TxnId(8));
    check(&seen, "+base_1_v7 ?base_3_v9 !delta_2_3_v8 +delta_2_2_0 +delta_3_3_0 !_staging_base_3_v8");
}

#[test]
fn a_transaction_sees_its_earlier_statements_only() {
    let mut seen = snapshot("4:::");
    seen.own.push(OwnWrite { write_id: WriteId(6), first_hidden: StatementId(1) });
    check(&seen, "+delta_4_4_0 ?delta_5_5_0 +delta_6_6_0 ?delta_6_6_1 ?_staging_delta_6_6_0");
}

#[test]
fn a_snapshot_older_than_the_oldest_compaction_fails() {
    let error = Layout::choose(&listing("+base_5_v9 +delta_6_6"), &snapshot("3:::")).unwrap_err();
    assert!(matches!(error, Error::HistoryGone { .. }), "{error}");
}

#[test]
fn a_malformed_delta_name_is_an_error() {
    let error = Layout::choose(&listing("+delta_1_1.bak"), &Snapshot::all()).unwrap_err();
    assert!(error.to_string().contains("delta_1_1.bak"), "{error}");
}

#[test]
fn compaction_stops_below_open_writes_and_splits_no_write_or_batch() {
    let output = |marked, list, kind, most| {
        let layout = Layout::choose(&listing(marked), &snapshot(list)).unwrap();
        let inputs = layout.compaction_inputs(kind, &snapshot(list).write_ids, most)?;
        Some(format!("{} from {}", inputs.output(TxnId(9)), inputs.directories.len()))
    };
    let (minor, major) = (CompactionKind::Minor, CompactionKind::Major);
    let deltas = "+delta_1_1_0 +delta_2_2_0 +delta_3_3_0 +delta_3_3_1 +delta_4_6 +delta_7_7_0";
    assert_eq!(output(deltas, "7:5:5,6:", major, 1).unwrap(), "base_0000003_v0000009 from 4");
    assert_eq!(output(deltas, "7:::", minor, 3).unwrap(), "delta_0000001_0000002_v0000009 from 2");
    assert_eq!(output("+delta_3_3_0 +delete_delta_3_3_1", "3:::", minor, 9), None);
    assert_eq!(output("+base_3_v4", "3:::", major, 9), None);
    assert_eq!(output("+base_3 +delta_4_4_0", "4:2:2:", major, 9), None);
}
