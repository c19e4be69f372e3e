//! Secrets: where they come from, where they may go, and how they are kept from coming back.

mod fill;
mod placeholder;
mod scrub;
mod source;

pub use fill::{Credential, Credentials, FillError, Filled, Place};
pub use placeholder::{is_key, mentions_placeholder, placeholder_for};
pub use scrub::{MIN_SECRET_BYTES, Scrubber};
pub use source::{Secret, Source, SourceError};
