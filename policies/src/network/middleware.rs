//! `network_middlewares`: what reads and rewrites the traffic to some hosts, once it is allowed.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::pattern::Pattern;
use crate::schema::OnError;
use crate::{Host, Origin};

#[derive(Debug, Serialize)]
pub struct Middleware {
    #[serde(skip)]
    pub origin: Origin,
    pub name: String,
    pub middleware: String,
    pub order: i32,
    pub include: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    /// Each value is JSON text.
    pub config: BTreeMap<String, String>,
    pub on_error: OnError,
}

impl Middleware {
    pub fn selects(&self, host: &Host) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(host.as_str()));
        any(&self.include) && !any(&self.exclude)
    }
}
