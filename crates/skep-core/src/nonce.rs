//! The one source of unseeded randomness. It makes names unique, and decides nothing that a user can see.

use std::hash::{BuildHasher, RandomState};

/// A number that no other call, in this process or another, is likely to return. It is no secret.
pub fn nonce() -> u64 {
    RandomState::new().hash_one(std::process::id())
}
