//! The initiator, workers and cleaner.
