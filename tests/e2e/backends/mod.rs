//! What only some backends have. `make test-backends` runs these, and each test of `on_every_backend!`.

mod containers;
mod kubernetes;
mod microvm;
