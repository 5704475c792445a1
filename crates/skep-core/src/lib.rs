//! Ids, Hive types, settings, clock and storage for Skep.
