//! Finds the server behind a URI. URIs keep their spelling on the merged mount, because tools' results link to
//! them, so nothing in a URI says whose it is.

use std::sync::Arc;

use futures_util::stream::{FuturesOrdered, StreamExt};
use reeve_policies::jsonrpc::{Call, Reply};
use reeve_policies::mcp::{self, Subject};
use reeve_policies::{Request, Verdict, decide};

use super::parking::own_state;
use super::relay::Relay;
use super::turn::Turn;
use crate::mcp::protocol::List;
use crate::mcp::upstream::Link;
use crate::pipeline::Refusal;

/// How surely a server has a URI, the surest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Listed,
    FitsTemplate,
    None,
}

impl Turn {
    pub(super) async fn read(self: &Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        if let Some(server) = own_state(&call).and_then(|state| self.session.parked.server_of(&state)) {
            return self.work(&server, call).await;
        }
        let mut owners = self.owners(&call).await?.into_iter();
        let mut outcome = self.work(&owners.next().unwrap_or_default(), call.clone()).await;
        while !outcome.as_ref().is_ok_and(|reply| reply.outcome.is_ok())
            && let Some(server) = owners.next()
        {
            outcome = self.work(&server, call.clone()).await;
        }
        outcome
    }

    /// The servers to try for a call about a URI; at least one. A server that lists the URI, or a template for
    /// it, is the only one. Otherwise they are all those whose policy allows the call.
    pub(super) async fn owners(self: &Arc<Self>, call: &Call) -> Result<Vec<String>, Refusal> {
        if let Some(server) = self.session.mount.server() {
            return Ok(vec![server.into()]);
        }
        let request = mcp::Request { method: &call.method, subject: self.subject(call)? };
        let (Subject::Resource { uri } | Subject::CompleteResource { template: uri }) = &request.subject
        else {
            return Err(self.bad_params(call, "`uri` must be a string"));
        };
        let (policy, servers) = (self.session.policy(), self.session.servers());
        let verdict =
            |server: &str| decide(&policy, &Request::Client { server, request: &request }).verdict();
        let verdicts: Vec<_> = servers.iter().map(|server| verdict(&server.name)).collect();
        let is_hopeless = verdicts.iter().all(|verdict| *verdict == Verdict::Deny);
        if servers.len() != 1 && is_hopeless {
            let reason = format!("no server's rules allow {} of `{uri:.200}`", call.method);
            return Err(self.session.gateway.pipeline.refuse_target(
                &self.session.origin,
                None,
                &call.method,
                uri,
                Refusal::Denied(reason),
            ));
        }
        let mut servers: Vec<_> =
            verdicts.into_iter().zip(servers.iter().map(|server| server.name.clone())).collect();
        if let [(_, only)] = servers.as_slice() {
            return Ok(vec![only.clone()]);
        }
        servers.sort_by_key(|(verdict, _)| std::cmp::Reverse(*verdict));
        let mut claims: FuturesOrdered<_> =
            servers.iter().map(|(_, server)| self.claim(server, uri)).collect();
        let mut ranked = Vec::new();
        for (verdict, server) in &servers {
            match claims.next().await.unwrap_or(Claim::None) {
                // No later server can outrank it, so none is waited for.
                Claim::Listed => return Ok(vec![server.clone()]),
                claim => ranked.push((claim, *verdict, server)),
            }
        }
        ranked.sort_by_key(|(claim, ..)| *claim);
        let is_guess = |(claim, verdict, _): &&_| *claim == Claim::None && *verdict == Verdict::Allow;
        let count = ranked.iter().take_while(is_guess).count().max(1);
        Ok(ranked.into_iter().take(count).map(|(.., server)| server.clone()).collect())
    }

    async fn claim(self: &Arc<Self>, server: &str, uri: &str) -> Claim {
        let patience = self.session.gateway.pipeline.settings().limits.list_timeout;
        let Ok(relay) = Relay::new(self, server, List::Resources.method()) else { return Claim::None };
        match relay.seat.channel.link_within(patience).await {
            Ok(link) => claim(&link, uri).await,
            Err(_) => Claim::None,
        }
    }
}

async fn claim(link: &Link, uri: &str) -> Claim {
    if let Ok(Some(_)) = link.find(List::Resources, |listed| listed == uri).await {
        return Claim::Listed;
    }
    match link.find(List::Templates, |template| fits(template, uri)).await {
        Ok(Some(_)) => Claim::FitsTemplate,
        _ => Claim::None,
    }
}

/// Whether `uri` has the literal parts of `template`, in order, with anything for its `{expressions}`.
fn fits(template: &str, uri: &str) -> bool {
    let mut literals = template.split(['{', '}']).step_by(2);
    let Some(mut rest) = uri.strip_prefix(literals.next().unwrap_or_default()) else { return false };
    let mut literals = literals.peekable();
    while let Some(literal) = literals.next() {
        if literals.peek().is_none() {
            return rest.ends_with(literal);
        }
        let Some((_, after)) = rest.split_once(literal) else { return false };
        rest = after;
    }
    rest.is_empty()
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_uri_fits_a_template_by_its_literal_parts() {
        assert!(fits("db://{table}/rows/{id}", "db://users/rows/7"));
        assert!(fits("db://{table}/rows/{id}", "db://{table}/rows/{id}"));
        assert!(fits("file:///{+path}.md", "file:///a.md/b.md"));
        assert!(!fits("db://{table}/rows/{id}", "db://users/7"));
        assert!(!fits("db://users", "db://users/7"));
    }
}
