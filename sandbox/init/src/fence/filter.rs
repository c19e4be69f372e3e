//! The system call filter, which the build has compiled from `filter/table.rs`.

use std::io;

use reeve_init::plan::Around;

use crate::Doing;
use crate::sys::Listener;

/// Filters the calling thread and all that it starts.
pub(crate) fn install(around: &Around) -> io::Result<Listener> {
    let program: &[u8] = match around {
        Around::Namespaces(_) => include_bytes!(concat!(env!("OUT_DIR"), "/namespaces.bpf")),
        Around::Container => include_bytes!(concat!(env!("OUT_DIR"), "/container.bpf")),
        Around::Pod => include_bytes!(concat!(env!("OUT_DIR"), "/pod.bpf")),
        Around::Host => include_bytes!(concat!(env!("OUT_DIR"), "/host.bpf")),
    };
    Listener::install(program).doing("install a seccomp filter with notifications")
}
