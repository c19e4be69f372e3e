//! What a supervisor and the init inside its sandbox say to each other.
//!
//! They share one byte stream, the init's standard input and output. The supervisor sends a [`plan::Plan`], and the
//! init answers with a [`message::Started`]. From then on the stream is a [`channel::Channel`].

pub mod carry;
pub mod channel;
pub mod descriptors;
pub mod guest;
pub mod limits;
pub mod message;
pub mod plan;
