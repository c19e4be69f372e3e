//! An entry of `routes`: a base URL that the operator wrote, below which an agent's requests go.

use reeve_policies::Host;
use reeve_policies::network::Pairs;

use crate::credentials::Filled;

#[derive(Debug, PartialEq)]
pub struct Route {
    pub name: String,
    pub host: Host,
    pub port: u16,
    pub is_secure: bool,
    /// Canonical as written, and with no `/` at its end.
    pub path: Filled,
    /// Whether a `/` followed it.
    pub ends_in_slash: bool,
    pub query: Option<Filled>,
    /// The provider and key of each placeholder in the path and query.
    pub credentials: Vec<(String, String)>,
}

impl Route {
    /// The path and query to judge, with the operator's placeholders still in them.
    pub(crate) fn target(&self, rest: &str, query: Option<&str>) -> String {
        let rest = if rest.is_empty() && self.ends_in_slash { "/" } else { rest };
        let mut target = [self.path.written(), rest].concat();
        for (query, joint) in
            self.query.as_ref().map(Filled::written).into_iter().chain(query).zip(["?", "&"])
        {
            target.extend([joint, query]);
        }
        target
    }

    /// The agent's share of a target's query, if the agent has kept within the route. `path` is canonical.
    pub(crate) fn agents_part<'q>(
        &self,
        path: &str,
        query: Option<&'q str>,
    ) -> Result<Option<&'q str>, &'static str> {
        if !path
            .strip_prefix(self.path.written())
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        {
            return Err("the path climbs out of the route");
        }
        let Some(own) = self.query.as_ref().map(Filled::written) else { return Ok(query) };
        let agents = query.and_then(|query| query.strip_prefix(own)?.strip_prefix('&'));
        let [own, more] = [own, agents.unwrap_or_default()].map(|query| Pairs::parse(query.as_bytes()));
        match own.zip(more).is_none_or(|(own, more)| own.iter().any(|(key, _)| more.may_hold(key))) {
            true => Err("the query repeats a key that the route sets"),
            false => Ok(agents),
        }
    }

    /// Whether both lead to the same place, though a secret may have been rotated.
    pub(crate) fn is_same_target(&self, other: &Route) -> bool {
        (&self.host, self.port, self.is_secure, self.path.written())
            == (&other.host, other.port, other.is_secure, other.path.written())
    }
}
