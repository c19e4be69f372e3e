//! The data path: doors, the request pipeline, the MCP gateway and credentials.

pub mod credentials;
pub mod settings;
