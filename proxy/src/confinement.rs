//! How a stdio server is kept from what is not its own. The sandbox itself is another crate's job.

use std::ffi::OsString;
use std::fmt::Debug;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};

use crate::settings::Program;

pub type Pending<'a, T> = futures_util::future::BoxFuture<'a, T>;

#[derive(Debug, Clone)]
pub enum Confinement {
    None,
    /// Words to put before the command, which hide Reeve's own files from it.
    Shield(Vec<OsString>),
    Sandbox(Arc<dyn Launcher>),
}

pub trait Launcher: Debug + Send + Sync {
    /// Changes when a running server would have to start again.
    fn fingerprint(&self) -> String;

    fn launch<'a>(&'a self, program: &'a Program) -> Pending<'a, Result<Launched, String>>;
}

pub struct Launched {
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    pub process: Box<dyn Process>,
}

pub trait Process: Send {
    /// Says how it ended. It may be cancelled, and called again.
    fn wait(&mut self) -> Pending<'_, String>;

    /// Its input is closed by now. Returns when it is gone, with all that it started.
    fn stop(self: Box<Self>) -> Pending<'static, ()>;
}

impl PartialEq for Confinement {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Confinement::None, Confinement::None) => true,
            (Confinement::Shield(one), Confinement::Shield(other)) => one == other,
            (Confinement::Sandbox(one), Confinement::Sandbox(other)) => {
                one.fingerprint() == other.fingerprint()
            }
            _ => false,
        }
    }
}
