//! ORC to and from Arrow.
