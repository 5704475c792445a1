//! Transaction managers, lock managers, heartbeats and the housekeeper.
