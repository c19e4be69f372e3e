//! What a supervisor and a MicroVM's first process agree on.
//!
//! The guest speaks first, with `()`, and is sent a [`Boot`]. From then on the stream is the init's, as anywhere else.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// In the initramfs: the kernel's modules, to be loaded in the order of their names.
pub const MODULES: &str = "modules";
/// A share that the guest does not cache, so that each side sees the other's changes at once.
pub const LIVE: &str = "live";
/// A read-only share that the guest caches: the system's programs, or an image.
pub const STEADY: &str = "steady";
/// The steady share, under a layer in memory that takes every change.
pub const LAYERED: &str = "/layered";
/// The workload's control group.
pub const CGROUP: &str = "/cgroup/workload";

#[derive(Debug, Serialize, Deserialize)]
pub struct Boot {
    /// Since 1970.
    pub time: Duration,
    pub hostname: String,
    pub has_image: bool,
    pub memory_bytes: Option<u64>,
    pub processes: Option<u64>,
}
