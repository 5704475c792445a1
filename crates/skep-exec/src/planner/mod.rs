//! Optimises logical plans, in two steps.
//!
//! [`optimize`] needs only the tables' definitions. It comes before the locks, which depend on the filters that it gives
//! each scan. [`order_joins`] comes after the snapshot, and goes by what the files hold.

mod facts;
mod filters;
mod join_graph;
mod join_order;
mod ordering;
mod outer_joins;
mod rules;
mod sharing;

pub(crate) use self::ordering::order_joins;
pub(crate) use self::rules::optimize;
pub(crate) use self::sharing::unshared;
pub use self::sharing::{for_each_node, map_scans};
