//! Slow and obvious readers, written from the standards and the manual. They share no code with Reeve's.

pub mod challenge;
pub mod glob;
pub mod graphql;
pub mod json;
pub mod sse;
