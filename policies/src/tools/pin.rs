//! Whether the server in the config is the one that the policy pins.

use super::Pin;
use super::uri::Uri;
use crate::rules::Side;
use crate::text::Quoted;
use crate::{Diagnostic, Policy};

/// What the config says that a server is.
#[derive(Debug, Clone, Copy)]
pub enum ServerIdentity<'a> {
    Url(&'a str),
    Command(&'a [String]),
}

impl Policy {
    /// Checks a server against its entry's `server` and `sandboxed`. The error repeats nothing of `actual`.
    pub fn check_pin(
        &self,
        server: &str,
        actual: ServerIdentity<'_>,
        sandboxed: bool,
    ) -> Result<(), Diagnostic> {
        let Some(entry) = self.servers().get(server) else { return Ok(()) };
        let fault = match (&entry.pin, actual) {
            (None, _) => None,
            (Some(Pin::Url(glob)), ServerIdentity::Url(url)) => match Uri::parse(url) {
                Ok(url) => (!glob.matches(&url, Side::Allow)).then(|| "its URL does not match".to_owned()),
                Err(why) => Some(format!("its URL {why}")),
            },
            (Some(Pin::Command(pinned)), ServerIdentity::Command(command)) => {
                (pinned != command).then(|| "its command differs".to_owned())
            }
            (Some(Pin::Url(_)), ServerIdentity::Command(_)) => Some("it is a command, not a URL".into()),
            (Some(Pin::Command(_)), ServerIdentity::Url(_)) => Some("it is a URL, not a command".into()),
        };
        if let Some(fault) = fault {
            let message =
                format!("the server {} is not the one that the policy pins: {fault}", Quoted(server));
            return Err(Diagnostic::error(message)
                .label(&entry.pin_span, "pinned here")
                .help("correct the server in the config, or the pin"));
        }
        if entry.sandboxed && !sandboxed {
            return Err(Diagnostic::error(format!("the server {} must run in a sandbox", Quoted(server)))
                .label(&entry.sandboxed_span, "required here")
                .help("give it a `sandbox` policy in the config"));
        }
        Ok(())
    }
}
