//! Statements at and past the limits, and mangled ones.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{ACID, Lab};

#[test]
fn deep_nesting_is_refused_and_long_lists_work() {
    let mut lab = Lab::new();
    lab.fails(&format!("SELECT {}1{}", "(".repeat(10_000), ")".repeat(10_000)), &["levels deep"]);
    lab.fails(&format!("SELECT {}1", "NOT ".repeat(10_000)), &["levels deep"]);
    lab.run(&format!("CREATE TABLE t (n INT) {ACID}; INSERT INTO t VALUES (7)"));
    assert_eq!(lab.rows(&format!("SELECT {}n{} FROM t", "abs(".repeat(100), ")".repeat(100))), ["7"]);
    let list: Vec<_> = (0..5000).map(|n| n.to_string()).collect();
    assert_eq!(lab.rows(&format!("SELECT n FROM t WHERE n IN ({})", list.join(","))), ["7"]);
    assert_eq!(lab.rows(&format!("SELECT n FROM t WHERE n = {}", list[..600].join(" OR n = "))), ["7"]);
}

#[test]
fn variable_that_uses_itself_is_refused() {
    let mut lab = Lab::new();
    lab.connection.set("hivevar:a", "${a}${a}${a}${a}").unwrap();
    lab.fails("SELECT '${a}'", &["variables nest"]);
    lab.fails("SELECT ${unset}", &["${unset} is not set"]);
}

/// Drops, repeats and swaps the words of the statements that the scripts hold.
#[test]
fn mangled_statements_give_answers_or_errors_but_no_bugs() {
    let scripts = [
        include_str!("../scripts/hive/queries.slt"),
        include_str!("../scripts/hive/strings.slt"),
        include_str!("../scripts/hive/dates.slt"),
        include_str!("../scripts/hive/arithmetic.slt"),
        include_str!("../scripts/hive/collections.slt"),
    ];
    let lines = || scripts.iter().flat_map(|script| script.lines());
    let (mut lab, mut random) = (Lab::new(), StdRng::seed_from_u64(7));
    lines()
        .filter(|line| line.starts_with("CREATE") || line.starts_with("INSERT"))
        .for_each(|line| lab.run(line));
    let queries: Vec<_> = lines().filter(|line| line.starts_with("SELECT")).collect();
    let odd = ["NULL,", "-2147483648,", "'',", "1e308,", "array(),", "*", "id,", "-1,"];
    let (mut answered, mut bugs) = (0, Vec::new());
    for _ in 0..std::env::var("SKEP_TEST_SEEDS").map_or(600, |count| count.parse::<usize>().unwrap() * 75) {
        let mut words: Vec<_> =
            queries[random.random_range(0..queries.len())].split_inclusive([' ', '(']).collect();
        let (a, b) = (random.random_range(0..words.len()), random.random_range(0..words.len()));
        match random.random_range(0..4) {
            0 => _ = words.remove(a),
            1 => words.swap(a, b),
            2 => words[a] = words[b],
            _ => words[a] = odd[b % odd.len()],
        }
        match lab.try_rows(&words.concat()) {
            Ok(_) => answered += 1,
            Err(error) if error.to_string().contains("bug") => {
                bugs.push(format!("{}\n{error}", words.concat()))
            }
            Err(_) => {}
        }
    }
    assert!(bugs.is_empty() && answered > 30, "{answered} answered\n{}", bugs.join("\n\n"));
}
