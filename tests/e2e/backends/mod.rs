//! What only some backends have. `make test-backends` runs these, and each test of `on_every_backend!`.

mod appliance;
mod containers;
mod fleet;
mod kubernetes;
mod microvm;
