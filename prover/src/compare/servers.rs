//! What a server may ask of the client, and which server a name must stand for.

use reeve_policies::ServerIdentity;
use reeve_policies::tools::{Pin, SERVER_METHODS, Server, TASK_METHODS};
use reeve_proof::Domain;
use serde_json::json;

use super::example::of_setting;
use super::search::unconfirmed;
use super::{Findings, Halt, Pair};
use crate::encode::Space;
use crate::request::{REPLY, Request, message};

impl<'p> Pair<'p> {
    pub(super) fn compare_servers(self, space: &Space<'p>, findings: &mut Findings) -> Result<(), Halt> {
        for (name, ours) in self.wider.sections().servers {
            // The first two are the scenes' business, and the evaluator itself is asked about `server_requests`.
            let Server {
                enforcement: _,
                rules: _,
                server_requests: _,
                origin,
                server_requests_origin: _,
                pin: _,
                sandboxed,
                pin_span: _,
                sandboxed_span: _,
            } = ours;
            let Some(theirs) = self.narrower.servers().get(name) else {
                // A reply needs no rule, even where every call is denied.
                let reply = Request::to_server(name, REPLY.into());
                let is_shown =
                    findings.changes.examples.iter().any(|it| it.details.get("server") == Some(&json!(name)));
                self.replay(&reply)
                    .filter(|_| !is_shown)
                    .into_iter()
                    .try_for_each(|it| findings.add(it.0))?;
                continue;
            };
            let asked = |method| {
                self.replay(&Request {
                    from: Some("server"),
                    ..Request::to_server(name, message(method, None))
                })
            };
            let mut own = SERVER_METHODS.into_iter().filter_map(|(method, _)| asked(method)).peekable();
            let other = own.peek().is_none().then(|| [TASK_METHODS[0], "other"].into_iter().find_map(asked));
            own.chain(other.flatten()).try_for_each(|(example, _)| findings.add(example))?;

            let mut show = |setting: &str, summary: String, why: &str| {
                let details = json!({ "server": name, "setting": setting });
                findings.add(of_setting(Domain::Tools, &summary, Some(origin), why, details))
            };
            if theirs.sandboxed && !sandboxed {
                show("sandboxed", format!("{name} may run outside a sandbox"), "it has `sandboxed: true`")?;
            }
            match self.impostor(space, name, ours, theirs)? {
                Impostor::Found(identity) => {
                    show(
                        "server",
                        format!("{name} may be {identity}"),
                        "its `server` pin does not fit that",
                    )?;
                }
                Impostor::Unconfirmed => findings.doubt(unconfirmed(space, &[], None)),
                Impostor::None => {}
            }
        }
        Ok(())
    }

    /// A server that the wider policy's pin accepts and the narrower's does not.
    fn impostor(
        self,
        space: &Space<'p>,
        name: &str,
        ours: &Server,
        theirs: &Server,
    ) -> Result<Impostor, Halt> {
        let Some(pinned) = &theirs.pin else { return Ok(Impostor::None) };
        let (url, command) = match (&ours.pin, pinned) {
            (Some(Pin::Command(command)), Pin::Command(same)) if command == same => {
                return Ok(Impostor::None);
            }
            (Some(Pin::Command(command)), _) => (None, command.clone()),
            (None, Pin::Command(command)) => (None, [&command[..], &["--other".into()]].concat()),
            (None, Pin::Url(_)) => (None, vec!["other".into()]),
            (Some(Pin::Url(ours)), pinned) => {
                let theirs = if let Pin::Url(theirs) = pinned { Some(&**theirs) } else { None };
                let Some(url) = space.url_outside(ours, theirs)? else { return Ok(Impostor::None) };
                (Some(url), Vec::new())
            }
        };
        let identity = url.as_deref().map_or(ServerIdentity::Command(&command), ServerIdentity::Url);
        Ok(match [self.wider, self.narrower].map(|policy| policy.check_pin(name, identity, true).is_ok()) {
            [true, false] => {
                Impostor::Found(url.clone().unwrap_or_else(|| format!("`{}`", command.join(" "))))
            }
            _ => Impostor::Unconfirmed,
        })
    }
}

enum Impostor {
    None,
    Found(String),
    Unconfirmed,
}
