//! The 22 TPC-H queries and their answers at scale factor 1, from the `tpchgen` crate.

use tpchgen::q_and_a::{answers_sf1, queries};

/// The parameters that the specification validates each query with.
const PARAMETERS: [&str; 22] = [
    "90",
    "15|BRASS|EUROPE",
    "BUILDING|1995-03-15",
    "1993-07-01",
    "ASIA|1994-01-01",
    "1994-01-01|0.06|24",
    "FRANCE|GERMANY",
    "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY|FRACTION",
    "MAIL|SHIP|1994-01-01",
    "special|requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    "Brand#23|MED BOX",
    "300",
    "Brand#12|Brand#23|Brand#34|1|10|20",
    "forest|1994-01-01|CANADA",
    "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
];

/// Rewordings into SQL that every engine reads alike.
const REWORDINGS: [(&str, &str); 9] = [
    (" day (3)", " day"),
    // DataFusion would compute these bounds in floating point, and miss a third of the rows.
    ("0.06 - 0.01 and 0.06 + 0.01", "0.05 and 0.07"),
    ("order by value desc", "order by value desc, ps_partkey"),
    ("count(o_orderkey) from", "count(o_orderkey) as c_count from"),
    ("as c_orders (c_custkey, c_count)", "as c_orders"),
    (
        "create view revenue:s (supplier_no, total_revenue) as select l_suppkey, sum(l_extendedprice * (1 - l_discount))",
        "with revenue as (select l_suppkey as supplier_no, sum(l_extendedprice * (1 - l_discount)) as total_revenue",
    ),
    ("group by l_suppkey;", "group by l_suppkey)"),
    (" drop view revenue:s;", ""),
    ("revenue:s", "revenue"),
];

/// Query `number`, from 1 to 22, as one statement.
pub fn query(number: usize, scale: f64) -> String {
    let template = queries::query(number as i32).expect("there are 22 queries");
    let mut sql = template.split_whitespace().collect::<Vec<_>>().join(" ");
    let parameters: Vec<_> = PARAMETERS[number - 1].split('|').collect();
    for (index, value) in parameters.iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", index + 1), value);
    }
    sql = REWORDINGS.iter().fold(sql, |sql, (old, new)| sql.replace(old, new));
    let limit = match number {
        3 => " limit 10",
        10 => " limit 20",
        2 | 18 | 21 => " limit 100",
        _ => "",
    };
    sql.trim_end_matches(';').replace("FRACTION", &format!("{:.10}", 0.0001 / scale)) + limit
}

/// The published rows at scale factor 1. `*` stands for any value, and `~` allows ten cents either way.
pub fn reference(number: usize) -> Vec<String> {
    let table = answers_sf1::answer(number as i32).expect("there are 22 answers");
    let row = |line: &str| {
        let cells = line.split('|').enumerate().map(|(at, cell)| match (number, at) {
            // The crate's copy cuts these keys to four digits.
            (11, 0) => "*".to_owned(),
            // The published figure is three cents below the exact one.
            (17, 0) => format!("~{}", cell.trim()),
            _ => cell.trim().to_owned(),
        });
        cells.collect::<Vec<_>>().join("\t")
    };
    table.lines().filter(|line| !line.trim().is_empty()).skip(1).map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_query_is_one_statement_with_no_parameter_left() {
        for number in 1..=22 {
            let sql = query(number, 1.0);
            assert!(!sql.contains([':', ';']) && !reference(number).is_empty(), "{sql}");
        }
    }
}
