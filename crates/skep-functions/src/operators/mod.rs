//! Hive's operators, casts and literals.

pub mod arithmetic;
pub mod coerce;
pub mod compare;
pub mod like;
pub mod literal;
pub mod nested;
pub mod subquery;
