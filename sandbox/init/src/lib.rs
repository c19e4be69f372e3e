//! What a supervisor and the init inside its sandbox say to each other, and what the init says to a resolver.
//!
//! The two share one byte stream, the init's standard input and output. The supervisor sends a [`plan::Plan`], and the
//! init answers with a [`message::Started`]. From then on the stream is a [`channel::Channel`].

pub mod carry;
pub mod channel;
#[cfg(target_os = "linux")]
pub mod cores;
pub mod descriptors;
pub mod guest;
pub mod limits;
pub mod message;
pub mod names;
pub mod plan;

/// What a native init's parent writes to standard error once no process of the workload is left. The init itself has
/// closed that stream before it runs anything.
pub const WORKLOAD_GONE: u8 = 0;
