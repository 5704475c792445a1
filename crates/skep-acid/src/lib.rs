//! Hive's ACID layout: directories, row ids, events and their rewriting.
