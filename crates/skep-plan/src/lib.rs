//! Binds HiveQL syntax trees to DataFusion logical plans.
//!
//! Hive and DataFusion disagree on names, implicit casts, result types and much else, so the binder
//! resolves all of that itself. Every expression carries its Hive type, every cast is spelled out, and
//! every column gets a name that is unique within the statement. DataFusion is left to optimise and run.
//!
//! Invariant: the binder reads no file and no metastore; tables come from a [`Catalog`].

mod binder;
mod change;
mod conventions;
mod correlation;
mod error;
mod expr;
mod functions;
mod insert;
mod kernel;
mod query;
mod recipe;
mod scope;
mod typed;

pub use binder::{Binder, Catalog, Env, Resolved, Source, SourceColumn, Version};
pub use change::ROW_ID;
pub use conventions::Conventions;
pub use correlation::tie_subqueries;
pub use error::{PlanError, suggestion};
pub use expr::coerce::common_type;
pub use functions::{names as function_names, window_collector, window_function};
pub use insert::{Target, TargetColumn, Write, WriteRows};
pub use query::Bound;
pub use recipe::KernelSpec;
pub use typed::Typed;

/// The result of binding.
pub type Result<T> = std::result::Result<T, PlanError>;
