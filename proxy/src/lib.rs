//! The data path: doors, the request pipeline, the MCP gateway, the egress proxy and credentials.
//!
//! A request enters at one of the [`doors`] and is routed by its session in `mcp::session`. `pipeline` judges it
//! and writes the audit record. Only then does `mcp::upstream` send it, and scrub what comes back. Network
//! traffic goes the same way through `http`, `pipeline::egress` and `dial`.

mod clock;
mod confinement;
pub mod credentials;
mod dial;
pub mod doors;
mod drain;
mod framing;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod gateway;
mod http;
mod http1;
mod lanes;
mod mcp;
pub mod oauth;
mod oidc;
mod pipeline;
mod route;
pub mod settings;
mod shares;
mod survey;
mod telemetry;
mod text;
mod tls;

pub use clock::clock_reaches;
pub use dial::{Bounds, Fetcher, NamedBy, crypto};
pub use gateway::Gateway;
pub use http::{Authority, AuthorityError};
pub use lanes::Lanes;
pub use survey::{Offer, Unlisted};
pub use telemetry::Snapshot;
