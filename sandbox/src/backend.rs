//! The seam between a way of fencing a workload in and all that every way shares.

use std::pin::Pin;

use tokio::io::{AsyncRead, AsyncWrite};

use crate::{Layout, Refusal, Spec, native};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Backend {
    #[default]
    Native,
}

/// One promise, and whether this sandbox keeps it.
#[derive(Debug, Clone)]
pub struct Protection {
    pub name: &'static str,
    pub applied: bool,
    pub detail: String,
}

/// A fence whose init has taken its plan and said that it is ready.
pub(crate) struct Fence {
    /// The init's standard output and input. When the input closes, the init ends the workload.
    pub(crate) from_init: Box<dyn AsyncRead + Send + Unpin>,
    pub(crate) to_init: Box<dyn AsyncWrite + Send + Unpin>,
    pub(crate) protections: Vec<Protection>,
    /// Run once the streams are closed: waits for the workload to be gone, and removes what was made for it.
    /// Returns what the operator should be told.
    pub(crate) removal: Pin<Box<dyn Future<Output = Option<String>> + Send>>,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Backend::Native => "native",
        }
    }

    pub(crate) async fn build(self, spec: &Spec, layout: &Layout) -> Result<Fence, Refusal> {
        match self {
            Backend::Native => native::build(spec, layout).await,
        }
    }
}

impl Protection {
    pub(crate) fn applied(name: &'static str, detail: impl Into<String>) -> Self {
        Protection { name, applied: true, detail: detail.into() }
    }

    pub(crate) fn missing(name: &'static str, detail: impl Into<String>) -> Self {
        Protection { name, applied: false, detail: detail.into() }
    }
}
