//! Secrets: where they come from, where they may go, and how they are kept from coming back.

mod fill;
mod inject;
mod placeholder;
mod provider;
mod scrub;
mod source;

pub(crate) use fill::IN_QUERY;
pub use fill::{Credential, Credentials, FillError, Filled, Place};
pub(crate) use inject::{
    Injection, MAX_REWRITTEN_BYTES, Site, is_credential_header, is_rewritable, signs_body,
};
pub use placeholder::{is_key, mentions_placeholder, placeholder_for};
pub use provider::{Key, PathPlace, Places, Provider, Supply};
pub(crate) use scrub::{Cover, StreamScrubber};
pub use scrub::{MIN_SECRET_BYTES, Scrubber};
pub use source::{Secret, Source, SourceError};
