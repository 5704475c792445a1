//! Hive's ACID tables, lock managers and compactor, with no JVM.
