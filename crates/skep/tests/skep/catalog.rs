//! A warehouse inside another program's DataFusion.

use skep::datafusion::prelude::{SessionContext, col, lit};

use crate::{ACID, Lab};

#[tokio::test]
async fn datafusion_reads_the_live_rows() {
    let mut lab = Lab::new();
    lab.run(&format!(
        "CREATE TABLE t (n INT) PARTITIONED BY (p STRING) {ACID};
         INSERT INTO t VALUES (1, 'it\\'s'), (2, 'it\\'s'), (3, 'other'); UPDATE t SET n = 20 WHERE n = 2"
    ));
    let context = SessionContext::new();
    context.register_catalog("skep", lab.warehouse.datafusion_catalog());
    let table = context.table("skep.default.t").await.unwrap();
    assert_eq!(table.clone().count().await.unwrap(), 3);

    // A pruned partition is not read, so its damage goes unnoticed.
    std::fs::remove_dir_all(lab.path("warehouse/t/p=other")).unwrap();
    let chosen = table.clone().filter(col("p").eq(lit("it's")).and(col("n").gt(lit(1)))).unwrap();
    assert_eq!(chosen.to_string().await.unwrap().lines().nth(3), Some("| 20 | it's |"));
    assert!(table.count().await.unwrap_err().to_string().contains("p=other"));
    assert!(context.table("skep.default.absent").await.is_err());
}
