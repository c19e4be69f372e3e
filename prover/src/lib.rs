//! Proves that a policy stays inside a boundary, or finds a request that leaves it.
