//! Reading: from the [`Tail`] to a [`Stripe`], and from its streams to Arrow arrays.

mod column;
mod convert;
mod decoder;
mod nested;
mod numbers;
mod projection;
mod reader;
mod selection;
mod strings;
mod stripe;
mod tail;
mod timestamps;

pub use column::ColumnReader;
pub use convert::can_convert;
pub use projection::{Column, Matching};
pub use reader::{Batch, Reader};
pub use stripe::Stripe;
pub use tail::{StripeInfo, Tail};
