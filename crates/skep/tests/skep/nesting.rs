//! Deeply nested expressions give the right values. Were an operand copied at each level, none of them would end.

use crate::{ACID, Lab};

const LEVELS: i64 = 40;

/// An expression around `@`, in which `#` is the number of its level, and the same in Rust, of `@`, `#` and `id`.
type Shape = (&'static str, fn(Option<i64>, i64, Option<i64>) -> Option<i64>);

const SHAPES: &[Shape] = &[
    ("coalesce(nullif(@, #), -#)", |x, n, _| x.filter(|x| *x != n).or(Some(-n))),
    ("nvl(@, #)", |x, n, _| x.or(Some(n))),
    ("coalesce(nullif(@, #), id + #)", |x, n, id| x.filter(|x| *x != n).or(id.map(|id| id + n))),
    ("if(@ BETWEEN 2 AND #, 1, 3)", |x, n, _| {
        Some(if x.is_some_and(|x| (2..=n).contains(&x)) { 1 } else { 3 })
    }),
    ("pmod(100, @) + 7", |x, _, _| x.map(|x| 100 % x + 7)),
    ("CAST(pmod(100.0, @) + 7 AS INT)", |x, _, _| x.map(|x| 100 % x + 7)),
    ("CASE @ WHEN 1 THEN 2 WHEN 2 THEN 30 WHEN 30 THEN 1 END", |x, _, _| match x? {
        1 => Some(2),
        2 => Some(30),
        30 => Some(1),
        _ => None,
    }),
    ("CAST((@, 1) IN ((0, 1), (2, 1), (1, 2)) AS INT)", |x, _, _| x.map(|x| i64::from(x == 0 || x == 2))),
    ("abs(CASE WHEN id > 1 THEN @ - 1 ELSE 5 END)", |x, _, id| {
        if id > Some(1) { x.map(|x| (x - 1).abs()) } else { Some(5) }
    }),
    ("CAST(CASE WHEN @ = 1 THEN nvl(id, 0) < 0 ELSE true END AS INT)", |x, _, _| {
        Some(i64::from(x != Some(1)))
    }),
    ("CAST(if(@ = 1, 'a', 'b') = 'b' AS INT)", |x, _, _| Some(i64::from(x != Some(1)))),
];

#[test]
fn forty_levels_of_each_shape_give_the_right_values() {
    let mut lab = Lab::new();
    lab.run(&format!("CREATE TABLE t (id INT) {ACID}; INSERT INTO t VALUES (1), (2), (30), (NULL)"));
    for (shape, step) in SHAPES {
        let nested = (1..=LEVELS)
            .fold("id".to_owned(), |inner, n| shape.replace('#', &n.to_string()).replace('@', &inner));
        let expected = [Some(1), Some(2), Some(30), None].map(|id| {
            (1..=LEVELS).fold(id, |x, n| step(x, n, id)).map_or("NULL".to_owned(), |value| value.to_string())
        });
        assert_eq!(
            lab.try_rows(&format!("SELECT {nested} FROM t ORDER BY id")).unwrap(),
            expected,
            "{shape}"
        );
    }
}

#[test]
fn a_fallback_is_computed_only_for_the_rows_that_need_it() {
    let mut lab = Lab::new();
    let rows =
        lab.rows("SELECT coalesce(nullif(value, 0), CAST(assert_true(value = 0) AS INT), 7) FROM range(3)");
    assert_eq!(rows, ["1", "2", "7"]);
}
