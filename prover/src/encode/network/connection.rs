//! Hosts, ports, addresses and programs.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpAdd, IpNet, Ipv6Net};
use reeve_policies::Policy;
use reeve_policies::network::{AddressClass, Endpoint, Reach, Transport};
use reeve_policies::pattern::Pattern;

use crate::encode::Space;
use crate::encode::survey::Survey;
use crate::logic::{Bag, Field, Formula, Lang, Langs, Logic, Model, TRUE};
use crate::request::Request;

pub(in crate::encode) const DOTTED_QUAD: &str =
    r"((25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
const SOME_PUBLIC: &str = "public";
/// Longer than any address, so that a search comes to it last.
const MAPPED: &str = "whichever the config's `hosts` or `routes` names";
const IPV4_MAPPED: Ipv6Net = Ipv6Net::new_assert(Ipv4Addr::UNSPECIFIED.to_ipv6_mapped(), 96);

/// What an exact path in `binaries` matches.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Links {
    /// Itself.
    Resolved,
    /// Itself, and whichever program it may be a symbolic link to.
    Unknown,
}

pub(in crate::encode) struct Unknowns {
    identified: Formula,
    host: Field,
    port: Field,
    address: Field,
    /// The program and its ancestors, each a `program`.
    programs: Bag,
    program: Field,
    /// One of each run of addresses that no range divides.
    addresses: BTreeSet<IpAddr>,
    links: Links,
    /// Whether a program is what each exact path leads to.
    targets: RefCell<BTreeMap<String, Formula>>,
    reaches: RefCell<BTreeMap<String, Lang>>,
}

pub(super) struct Connection<'p> {
    pub(super) endpoints: Vec<Met<'p>>,
    pub(super) opens: Formula,
    pub(super) opaque: Formula,
    pub(super) inspected: Formula,
}

#[derive(Clone, Copy)]
pub(super) struct Met<'p> {
    pub(super) endpoint: &'p Endpoint,
    /// The program, host and port.
    pub(super) matches: Formula,
    /// And the address.
    pub(super) grants: Formula,
}

/// The last label is no number, which a resolver would read as an address.
pub(in crate::encode) fn host_names(langs: &Langs) -> Lang {
    langs.without(langs.regex(r"([a-z0-9_-]+\.)*[a-z0-9_-]+"), langs.regex(r"(.*\.)?([0-9]+|0x[0-9a-f]*)"))
}

impl Unknowns {
    pub(in crate::encode) fn new(logic: &Logic, survey: &Survey<'_>, links: Links) -> Self {
        let langs = &logic.langs;
        let own = survey.literal_hosts.iter().map(|ip| IpNet::from(*ip));
        let fixed =
            AddressClass::BLOCKED.into_iter().chain(AddressClass::PRIVATE).chain([IPV4_MAPPED.into()]);
        let edges = survey.ranges.iter().copied().chain(own).chain(fixed).flat_map(|range| {
            [range.network(), next(range.network()), next(range.broadcast())].map(|ip| ip.to_canonical())
        });
        let addresses: BTreeSet<IpAddr> = edges.chain([Ipv6Addr::UNSPECIFIED.into()]).collect();
        let spelled = addresses.iter().map(IpAddr::to_string).chain([SOME_PUBLIC, MAPPED].map(String::from));
        let literals = langs.one_of(survey.literal_hosts.iter().map(IpAddr::to_string));
        let hosts = langs.any([host_names(langs), langs.regex(DOTTED_QUAD), literals]);
        Unknowns {
            identified: logic.switch(),
            host: logic.field(hosts, &["example.com"]),
            port: logic.field(langs.regex("[1-9][0-9]*"), &["443"]),
            address: logic.field(langs.one_of(spelled), &[SOME_PUBLIC, "10.0.0.1", "127.0.0.1"]),
            programs: logic.bag(TRUE),
            program: logic.field(langs.all([langs.regex("/.*"), langs.unicode()]), &["/usr/bin/curl"]),
            addresses,
            links,
            targets: RefCell::default(),
            reaches: RefCell::default(),
        }
    }
}

fn next(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(ip) => ip.saturating_add(1).into(),
        IpAddr::V6(ip) => ip.saturating_add(1).into(),
    }
}

impl<'p> Space<'p> {
    pub(super) fn connection(&self, policy: &'p Policy) -> Connection<'p> {
        let mut endpoints = Vec::new();
        for run in policy.sections().endpoints.chunk_by(|a, b| std::ptr::eq(&*a.binaries, &*b.binaries)) {
            let admitted = self.admits(&run[0].binaries);
            endpoints.extend(run.iter().map(|endpoint| self.meet(endpoint, admitted)));
        }
        let some = |is_it: fn(&Endpoint) -> bool| {
            // Where the connection opens, some endpoint matches.
            match endpoints.iter().all(|it| is_it(it.endpoint)) {
                true => TRUE,
                false => self.any(endpoints.iter().filter(|it| is_it(it.endpoint)).map(|it| it.matches)),
            }
        };
        Connection {
            opens: self.any(endpoints.iter().map(|it| it.grants)),
            // Endpoints that overlap agree on their transport, or the policy does not load.
            opaque: some(|endpoint| match endpoint.transport {
                Transport::Terminated => false,
                Transport::SkipTls | Transport::Tcp => true,
            }),
            inspected: some(|endpoint| endpoint.inspection.is_some()),
            endpoints,
        }
    }

    fn meet(&self, endpoint: &'p Endpoint, admitted: Formula) -> Met<'p> {
        // The last five are for `connection`, `route` and `switches`.
        let Endpoint {
            origin: _,
            policy: _,
            binaries: _,
            host,
            ports,
            reach,
            transport: _,
            path: _,
            loose_path: _,
            specificity: _,
            settings: _,
            inspection: _,
        } = endpoint;
        let port_in = |ports: &mut dyn Iterator<Item = &u16>| {
            self.matches(self.connection.port, self.langs.one_of(ports.map(u16::to_string)))
        };
        let matches = self.all([self.host_in(self.lang(host)), port_in(&mut ports.iter()), admitted]);
        let is_refused = port_in(&mut ports.iter().filter(|port| reach.refuses_port(**port)));
        Met { endpoint, matches, grants: self.all([matches, !is_refused, self.reaches(reach)]) }
    }

    pub(super) fn host_in(&self, hosts: Lang) -> Formula {
        self.matches(self.connection.host, hosts)
    }

    fn admits(&self, binaries: &[Pattern]) -> Formula {
        let Unknowns { identified, programs, program, links, targets, .. } = &self.connection;
        let exact = binaries.iter().filter_map(Pattern::as_literal).filter(|_| *links == Links::Unknown);
        let linked =
            exact.map(|path| *targets.borrow_mut().entry(path.into()).or_insert_with(|| self.flag()));
        let is_listed = self.any(linked.chain([self.matches(*program, self.union(binaries))]));
        self.implies(*identified, self.some(*programs, is_listed))
    }

    fn reaches(&self, reach: &Reach) -> Formula {
        let Unknowns { address, addresses, reaches, .. } = &self.connection;
        let permitted = || {
            let listed =
                addresses.iter().filter(|ip| reach.permits(Some(**ip)).is_ok()).map(IpAddr::to_string);
            let unnamed = reach.permits(None).is_ok().then_some(SOME_PUBLIC);
            self.langs.one_of(listed.chain(unnamed.into_iter().chain([MAPPED]).map(String::from)))
        };
        self.matches(*address, *reaches.borrow_mut().entry(format!("{reach:?}")).or_insert_with(permitted))
    }

    /// A host that is an address has no other.
    pub(in crate::encode) fn possible_connection(&self) -> Formula {
        self.all(self.survey.literal_hosts.iter().map(IpAddr::to_string).map(|ip| {
            self.implies(
                self.is(self.connection.host, &ip),
                self.among(self.connection.address, &[&ip, MAPPED]),
            )
        }))
    }

    pub(super) fn is_usual_connection(&self) -> Formula {
        let Unknowns { address, programs, program, .. } = self.connection;
        let is_file = self.matches(program, self.langs.regex("(/[^/]+)+"));
        self.all([!self.is(address, MAPPED), !self.some(programs, !is_file)])
    }

    pub(super) fn is_plain_connection(&self) -> Formula {
        let named = self.langs.one_of(self.survey.literal_hosts.iter().map(IpAddr::to_string));
        self.host_in(self.langs.any([host_names(&self.langs), named]))
    }

    /// A request to open the connection.
    pub(super) fn write_connection(&self, model: &Model) -> Request {
        let Unknowns { identified, host, port, address, programs, program, .. } = self.connection;
        let [host, port, address] = [host, port, address].map(|field| self.text(model, field));
        let programs = self.elements(model, programs);
        let mut programs =
            programs.iter().filter(|_| self.holds(model, identified)).map(|it| self.text(it, program));
        Request {
            binary: programs.next(),
            ancestors: programs.collect(),
            ip: address.parse().ok().filter(|_| host.parse::<IpAddr>().is_err()),
            mapped: address == MAPPED,
            connect: Some(if host.contains(':') {
                format!("[{host}]:{port}")
            } else {
                format!("{host}:{port}")
            }),
            ..Request::default()
        }
    }
}
