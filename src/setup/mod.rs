//! Taking over from the MCP clients on this machine: what `init`, `connect` and `disconnect` are made of.
//!
//! A client's file may hold a secret in any value, and anyone's text in any name. So no message repeats a value from
//! one, and a name is shown only through `printable`.

pub(crate) mod client;
pub(crate) mod connection;
pub(crate) mod disk;
mod document;
pub(crate) mod import;
pub(crate) mod records;
pub(crate) mod starter;
pub(crate) mod survey;
mod switches;
