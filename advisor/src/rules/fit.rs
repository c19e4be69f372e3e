//! From a wish, which nobody trusts, to a fragment that only adds allow rules to the policy as it is.
//!
//! The fragment is built anew from the few keys that a wish may have, so no other key can get through.

use reeve_control::Event;
use reeve_control::counsel::MAX_PROPOSAL_BYTES;
use reeve_policies::network::{AddressClass, Endpoint, HOST_NAMES, Transport};
use reeve_policies::pattern::{Dialect, Pattern};
use reeve_policies::schema::{self, Access, Document, Protocol};
use reeve_policies::text::Quoted;
use reeve_policies::yaml::{self, Tree};
use reeve_policies::{Enforcement, Policy, Source};

use super::document::{key_for, program_glob};
use super::{NETWORK, Need, Owner, TOOLS, add_apart, document, empty, only, sections, within};
use crate::{Error, Result};

const ENDPOINT_KEYS: [&str; 8] =
    ["host", "port", "ports", "path", "protocol", "enforcement", "access", "rules"];

/// The program that a rule is for, where the wish names none.
#[derive(Clone)]
pub(crate) struct Program {
    glob: String,
    /// Whether an endpoint may admit it already, if only for the sake of a program that started it.
    may_be_admitted: bool,
}

impl Program {
    pub(crate) fn at(path: &str, may_be_admitted: bool) -> Self {
        Program { glob: program_glob(path), may_be_admitted }
    }

    pub(crate) fn any() -> Self {
        Program { glob: "/**".into(), may_be_admitted: true }
    }

    /// A record has a `protocol` only if its connection was allowed.
    pub(crate) fn of(refusal: &Event) -> Option<Self> {
        refusal.binary.as_deref().map(|path| Program::at(path, refusal.protocol.is_some()))
    }
}

/// `rule` is what goes under `allow`. A TCP endpoint needs none.
pub(crate) fn fit_need(need: &Need, rule: Option<Tree>, refusal: &Event, policy: &Policy) -> Result<Tree> {
    let mut owner = need.owner.clone();
    match &mut owner {
        Owner::Endpoint { binary, protocol, .. } if rule.is_some() || protocol == "tcp" => *binary = None,
        Owner::Server(_) if rule.is_some() => {}
        _ => return Err(Error::refused("no rule can be made from this request")),
    }
    let wish = document([(owner, rule.into_iter().collect())].into(), None, |_, _| ());
    fit(&wish.to_string(), policy, &|_| Program::of(refusal))
}

/// `program` is asked with the host of each endpoint whose rule names no `binaries`.
pub(crate) fn fit(wish: &str, policy: &Policy, program: &dyn Fn(&str) -> Option<Program>) -> Result<Tree> {
    let mut tree = sections("a proposal", wish, MAX_PROPOSAL_BYTES)?;
    let typed: Document = yaml::parse(&Source::new("proposal", &tree.to_string()))
        .map_err(|error| Error::refused(error.message()))?;
    let mut fragment = empty();
    for ((key, mut rule), (_, written)) in
        tree.take(NETWORK).into_entries().into_iter().zip(typed.network_policies.iter())
    {
        only(&rule, "a proposed network rule", &["name", "endpoints", "binaries"])?;
        let binaries: Vec<&str> = written.binaries.iter().map(|binary| binary.path.as_str()).collect();
        for (endpoint, written) in rule.take("endpoints").into_items().into_iter().zip(&written.endpoints) {
            let wish = Wish::read(endpoint, written, policy)?;
            let fitted = match program(&wish.host).filter(|_| binaries.is_empty()) {
                Some(Program { glob, may_be_admitted: false }) => wish.fit(&[&glob], None)?,
                asker => wish.fit(&binaries, asker.as_ref().map(|it| it.glob.as_str()))?,
            };
            within(&mut fragment, NETWORK, |section| add_apart(section, &key_for(&key), fitted));
        }
    }
    for (server, mut entry) in tree.take(TOOLS).into_entries() {
        only(&entry, "a proposed tool policy", &["rules"])?;
        let rules = allows(entry.take("rules"))?;
        if !rules.is_empty() {
            within(&mut fragment, TOOLS, |section| {
                section.add(&server, Tree::map([("rules", Tree::List(rules))]))
            });
        }
    }
    if fragment == empty() { Err(Error::refused("the proposal holds no rule")) } else { Ok(fragment) }
}

fn allows(rules: Tree) -> Result<Vec<Tree>> {
    let rules = rules.into_items();
    rules.iter().try_for_each(|rule| only(rule, "a proposed rule", &["allow"]))?;
    Ok(rules)
}

/// One endpoint of a wish.
struct Wish<'a> {
    written: &'a schema::Endpoint,
    host: String,
    ports: Vec<u16>,
    protocol: Option<Protocol>,
    rules: Vec<Tree>,
    /// The policy's endpoints that one of its connections could match.
    near: Vec<&'a Endpoint>,
}

impl<'a> Wish<'a> {
    fn read(mut tree: Tree, written: &'a schema::Endpoint, policy: &'a Policy) -> Result<Self> {
        only(&tree, "a proposed endpoint", &ENDPOINT_KEYS)?;
        if written.enforcement.as_deref() == Some(&Enforcement::Audit) {
            return Err(Error::refused(
                "a proposal cannot set `enforcement`: what it adds is always enforced",
            ));
        }
        let host =
            written.host.as_ref().ok_or_else(|| Error::refused("a proposed endpoint needs a `host`"))?;
        let host = host.to_ascii_lowercase().trim_end_matches('.').to_owned();
        if host == "localhost" || host.parse().map(AddressClass::of) == Ok(AddressClass::Blocked) {
            return Err(Error::Refused(format!("{} is an address that no rule can open", Quoted(&host))));
        }
        let pattern = Pattern::glob(&host, Dialect::Dotted)
            .map_err(|why| Error::Refused(format!("the host: {why}")))?;
        let given = if written.ports.is_empty() { written.port.as_slice() } else { &written.ports };
        let ports: Vec<u16> = given.iter().map(|port| port.value).collect();
        let near = policy.network().endpoints.iter().filter(|it| it.may_meet(&pattern, &ports)).collect();

        let mut rules = allows(tree.take("rules"))?;
        let has_rules = !rules.is_empty() || written.access.is_some();
        let protocol = written.protocol.as_deref().copied().or(has_rules.then_some(Protocol::Rest));
        if let Some((access, protocol)) = written.access.as_deref().zip(protocol) {
            rules.extend(spell_out(*access, protocol)?);
        }
        match (protocol, rules.is_empty()) {
            (Some(Protocol::Sql), _) => {
                Err(Error::refused("Reeve does not read SQL: propose `protocol: tcp`"))
            }
            (Some(Protocol::Tcp), false) => Err(Error::refused("`protocol: tcp` takes no rules")),
            (Some(protocol), true) if protocol != Protocol::Tcp => {
                Err(Error::refused("an endpoint with a `protocol` needs `rules`"))
            }
            _ => Ok(Wish { written, host, ports, protocol, rules, near }),
        }
    }

    /// The whole network rule.
    fn fit(self, binaries: &[&str], asker: Option<&str>) -> Result<Tree> {
        let inspected: Vec<&Endpoint> =
            self.near.iter().copied().filter(|it| it.inspection.is_some()).collect();
        if self.rules.is_empty() && !inspected.is_empty() {
            return Err(Error::refused(
                "requests to this host are inspected: propose a `protocol` and `rules`",
            ));
        }
        let joined = self.joined(&inspected)?;
        // Each GraphQL endpoint vetoes what it does not allow, so the rules must become that endpoint's own.
        let graphql = joined.filter(|it| it.inspection.as_ref().is_some_and(|it| it.reads_graphql));
        let (host, ports) =
            graphql.map_or((self.host.as_str(), &self.ports), |it| (it.host.written(), &it.ports));
        let programs =
            self.programs(binaries, asker, joined.or(self.near.first().copied()), graphql.is_some())?;

        let mut endpoint = Tree::map([("host", Tree::text(host))]);
        let numbers: Vec<_> = ports.iter().map(|port| Tree::plain(&port.to_string())).collect();
        match numbers.as_slice() {
            [] => return Err(Error::refused("a proposed endpoint needs a `port`")),
            [port] => endpoint.add("port", port.clone()),
            _ => endpoint.add("ports", Tree::List(numbers)),
        }
        let own_path = self.written.path.as_ref().map(|path| path.as_str());
        let path = joined.map_or(own_path, |it| Some(it.path.written()).filter(|_| it.specificity > 0));
        if !HOST_NAMES.contains(&host) {
            endpoint.add("addresses", Tree::text("public"));
        }
        // Inspecting a host that the policy leaves uninspected would refuse what passes now.
        match (self.near.first().filter(|_| inspected.is_empty()).map(|it| it.transport), self.protocol) {
            (Some(Transport::Tcp), _) | (None, Some(Protocol::Tcp)) => {
                endpoint.add("protocol", Tree::text("tcp"))
            }
            (Some(Transport::SkipTls), _) => endpoint.add("tls", Tree::text("skip")),
            (Some(Transport::Terminated), _) | (None, None) => {}
            (None, Some(protocol)) => {
                path.into_iter().for_each(|path| endpoint.add("path", Tree::text(path)));
                endpoint
                    .add("protocol", Tree::text(serde_json::json!(protocol).as_str().unwrap_or_default()));
                endpoint.add("enforcement", Tree::text("enforce"));
                endpoint.add("rules", Tree::List(self.rules));
            }
        }
        let mut rule = Tree::map([("endpoints", Tree::List(vec![endpoint]))]);
        if !programs.is_empty() {
            rule.add(
                "binaries",
                Tree::List(programs.iter().map(|path| Tree::map([("path", Tree::text(path))])).collect()),
            );
        }
        Ok(rule)
    }

    /// The endpoint that reads the wish's requests now. The most specific one picks the parser, so a wish may not
    /// bring a path of its own where the policy has one.
    fn joined(&self, inspected: &[&'a Endpoint]) -> Result<Option<&'a Endpoint>> {
        let mut rule_paths = self
            .written
            .rules
            .iter()
            .flat_map(|rules| rules.iter())
            .filter_map(|rule| rule.allow.path.as_ref());
        let own = self.written.path.as_ref();
        let speaks_it = |it: &&Endpoint| it.inspection.as_ref().map(|it| it.protocol) == self.protocol;
        let covering = |path: &str| {
            let covers = |it: &&Endpoint| it.path.written() == path || it.path.matches(path);
            inspected.iter().copied().filter(covers).max_by_key(|it| (it.specificity, speaks_it(it)))
        };
        let found = match own.or(rule_paths.next()) {
            Some(path) => covering(path),
            None if self.protocol == Some(Protocol::Rest) => covering("/"),
            None => inspected.iter().copied().find(speaks_it),
        };
        let own =
            own.map(|path| Pattern::glob(path, Dialect::Endpoint).map_err(Error::refused)).transpose()?;
        // A REST endpoint's rules are tried on every request, whichever endpoint reads its body.
        let stands_aside = |it: &Endpoint| own.is_some() && !speaks_it(&it) && is_rest(it);
        let crosses =
            |it: &&Endpoint| own.as_ref().is_some_and(|own| it.path.may_overlap(own)) && !stands_aside(it);
        let (found, crossed) =
            (found.filter(|it| !stands_aside(it)), inspected.iter().copied().find(crosses));
        match (found, crossed) {
            (Some(found), _) if speaks_it(&found) => Ok(Some(found)),
            (Some(other), _) | (None, Some(other)) => Err(Error::Refused(format!(
                "{} reads these requests, and a proposal must use its `protocol` and `path`",
                other.origin.id
            ))),
            (None, None) => Ok(None),
        }
    }

    /// Those that the wish names, or else the one that asks, or else those of the endpoint that it joins.
    fn programs(
        &self,
        named: &[&str],
        asker: Option<&str>,
        joined: Option<&Endpoint>,
        must_share: bool,
    ) -> Result<Vec<String>> {
        let admits = |it: &Endpoint, path: &str| {
            it.binaries.iter().any(|own| {
                own.written() == path || own.written() == "/**" || !path.contains('*') && own.matches(path)
            })
        };
        let theirs = |it: &Endpoint| it.binaries.iter().map(|own| own.written().to_owned()).collect();
        let programs: Vec<String> = match (joined, named, asker) {
            (Some(it), _, _) if must_share && named.iter().all(|path| admits(it, path)) => theirs(it),
            (Some(it), _, _) if must_share => {
                return Err(Error::Refused(format!(
                    "{} is a GraphQL endpoint, and a proposal cannot add a program to it",
                    it.origin.id
                )));
            }
            (Some(it), [], Some(asker)) if admits(it, asker) => vec![asker.into()],
            (Some(it), [], _) if !it.binaries.is_empty() => theirs(it),
            (_, [], _) => asker.into_iter().map(Into::into).collect(),
            _ => named.iter().map(|path| (*path).to_owned()).collect(),
        };
        Ok(programs)
    }
}

fn is_rest(endpoint: &Endpoint) -> bool {
    endpoint.inspection.as_ref().is_some_and(|it| it.protocol == Protocol::Rest)
}

/// `access` as rules, which can be given an end.
fn spell_out(access: Access, protocol: Protocol) -> Result<Vec<Tree>> {
    let names: &[&str] = match (protocol, access) {
        (Protocol::Graphql, Access::ReadOnly) => &["query"],
        (Protocol::Graphql, Access::ReadWrite) => &["query", "mutation"],
        (Protocol::Graphql | Protocol::Rest, Access::Full) => &["*"],
        (Protocol::Websocket, Access::ReadOnly) => &["GET"],
        (Protocol::Websocket, _) => &["GET", "WEBSOCKET_TEXT"],
        (Protocol::Rest, Access::ReadOnly) => &["GET", "OPTIONS"],
        (Protocol::Rest, Access::ReadWrite) => &["GET", "OPTIONS", "POST", "PUT", "PATCH"],
        _ => return Err(Error::refused("`access` has no meaning for this protocol: propose `rules`")),
    };
    let rule = |name: &&str| match protocol {
        Protocol::Graphql => Tree::map([("operation_type", Tree::text(name))]),
        _ => Tree::map([("method", Tree::text(name)), ("path", Tree::text("**"))]),
    };
    Ok(names.iter().map(|name| Tree::map([("allow", rule(name))])).collect())
}
