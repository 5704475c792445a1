//! HiveQL on DataFusion over Skep's tables.
