//! Skep's catalog, transactions, locks and compaction queue on SQLite or PostgreSQL.
