//! A parser for HiveQL.
