use serde_json::json;

use super::{endpoints, inspected};
use crate::Host;
use crate::Verdict::{Allow, Deny};
use crate::network::{AddressClass, Scope};
use crate::pattern::Pattern;
use crate::testing::{ask, policy};

#[test]
fn an_address_is_judged_by_its_class() {
    let public = ["8.8.8.8", "2001:4860::1"];
    let private = ["10.0.0.5", "::ffff:10.0.0.5", "100.64.0.1", "fd00::1"];
    let blocked = ["127.0.0.2", "169.254.169.254", "::ffff:169.254.169.254", "0.0.0.0", "::1", "fe80::1"];
    let both = [&public[..], &private].concat();
    for (list, permitted) in [
        ("{ host: a.b.test, port: 1 }", &both[..]),
        ("{ host: a.b.test, port: 1, addresses: public }", &public),
        ("{ host: '*.b.test', port: 1 }", &public),
        ("{ host: '*.b.test', port: 1, addresses: private }", &both),
        ("{ host: '*.b.test', port: 1 }, { host: a.b.test, port: 1 }", &both),
        ("{ port: 1, allowed_ips: [10.0.0.9/24] }", &private[..2]),
        ("{ host: a.b.test, port: 1, allowed_ips: [10.0.0.0/8, 169.0.0.0/8] }", &[]),
    ] {
        let policy = endpoints(list);
        for ip in both.iter().chain(&blocked) {
            let decision = ask(&policy, &json!({ "connect": "A.b.test.:1", "ip": ip }));
            assert_eq!(decision.verdict() == Allow, permitted.contains(ip), "{list} at {ip}");
            assert_eq!(decision.code() == "ssrf_denied", !permitted.contains(ip));
        }
    }
}

#[test]
fn literals_control_ports_and_the_host_itself() {
    let policy = endpoints(
        "{ host: 10.0.0.1, port: 1 }, { host: 'FD00:0::1', port: 1 }, { host: 127.0.0.1, port: 1 }, { host: '**.*.*', ports: [2, 6443] },
         { host: k8s.test, port: 6443 }, { host: host.reeve.internal, port: 3 }",
    );
    for (connect, ip, verdict) in [
        ("10.0.0.1:1", None, Allow),
        ("10.0.0.1:1", Some("10.0.0.2"), Deny),
        ("[fd00::1]:1", None, Allow),
        ("127.0.0.1:1", None, Deny),
        ("10.0.0.1:2", None, Deny),
        ("8.8.8.8:2", None, Allow),
        ("0x7f.0.1:2", None, Deny),
        ("a..b.test:2", None, Deny),
        ("k8s.test:6443", None, Deny),
        ("a.b.test:6443", None, Allow),
        ("host.reeve.internal:3", Some("127.0.0.1"), Allow),
        ("host.reeve.internal:3", Some("169.254.169.254"), Deny),
        ("host.reeve.internal:2", Some("127.0.0.1"), Deny),
    ] {
        assert_eq!(
            ask(&policy, &json!({ "connect": connect, "ip": ip })).verdict(),
            verdict,
            "{connect} at {ip:?}"
        );
    }
}

#[test]
fn raw_bytes_flow_only_where_nothing_is_inspected() {
    let policy = endpoints(
        "{ host: a.test, ports: [1, 2] }, { host: a.test, port: 2, protocol: rest, access: full }, { host: a.test, port: 3, protocol: tcp }",
    );
    let verdict = |port| ask(&policy, &json!({ "connect": format!("a.test:{port}"), "raw": true })).verdict();
    assert_eq!([1, 2, 3].map(verdict), [Allow, Deny, Allow]);
}

#[test]
fn a_refused_connection_names_the_nearest_endpoint() {
    let policy = endpoints("{ host: b.test, port: 1 }, { host: a.test, port: 1 }");
    for request in [json!({ "connect": "a.test:2" }), json!({ "connect": "a.test:1", "binary": "/b" })] {
        assert_eq!(ask(&policy, &request).nearest().unwrap().id, "network_policies.n.endpoints[1]");
    }
}

#[test]
fn only_a_rule_that_spells_out_the_hosts_name_reaches_its_loopback() {
    let policy = endpoints("{ host: '**.*.*', ports: [1, 2] }, { host: host.reeve.internal, port: 1 }");
    let to = |port| json!({ "connect": format!("host.reeve.internal:{port}"), "ip": "127.0.0.1" });
    assert_eq!([1, 2].map(|port| ask(&policy, &to(port)).verdict()), [Allow, Deny]);
}

#[test]
fn a_class_of_addresses_ends_where_its_ranges_do() {
    let blocked = "127.0.0.0 127.255.255.255 169.254.0.0 169.254.255.255 :: fe80:: febf::1 ::ffff:0.0.0.0";
    let private =
        "10.255.255.255 172.16.0.0 172.31.255.255 192.168.255.255 100.127.255.255 192.0.0.192 192.0.2.1
                   198.19.255.255 198.51.100.1 203.0.113.1 255.255.255.255 fc00:: fdff::1";
    let public =
        "126.255.255.255 128.0.0.0 169.255.0.0 11.0.0.0 172.15.255.255 172.32.0.0 192.169.0.0 100.128.0.0
                  192.0.1.1 198.20.0.0 2001:4860::1";
    for (list, class) in
        [(blocked, AddressClass::Blocked), (private, AddressClass::Private), (public, AddressClass::Public)]
    {
        list.split_whitespace()
            .for_each(|ip| assert_eq!(AddressClass::of(ip.parse().unwrap()), class, "{ip}"));
    }
}

#[test]
fn a_listed_range_holds_no_address_that_is_unknown_and_none_that_is_blocked() {
    for (range, ip, verdict) in [
        ("8.8.8.0/24", Some("8.8.8.8"), Allow),
        ("8.8.8.0/24", Some("8.8.9.8"), Deny),
        ("8.8.8.0/24", None, Deny),
        ("'::ffff:10.0.0.0/120'", Some("10.0.0.255"), Allow),
        ("'::ffff:10.0.0.0/120'", Some("10.0.1.0"), Deny),
        ("10.0.0.1, 127.0.0.1", Some("10.0.0.1"), Deny),
    ] {
        let policy = endpoints(&format!("{{ host: a.test, port: 1, allowed_ips: [{range}] }}"));
        assert_eq!(
            ask(&policy, &json!({ "connect": "a.test:1", "ip": ip })).verdict(),
            verdict,
            "{range} {ip:?}"
        );
    }
}

#[test]
fn a_program_connects_by_its_own_path_or_an_ancestors() {
    let policy = policy(
        "network_policies:
          some: { binaries: [{ path: /bin/gh }, { path: '/opt/*' }], endpoints: [{ host: a.test, port: 1 }] }
          none: { binaries: [], endpoints: [{ host: a.test, port: 1 }] }",
    );
    for (binary, ancestors, verdict) in [
        (Some("/bin/gh"), vec![], Allow),
        (Some("/opt/a"), vec![], Allow),
        (Some("/opt/a/b"), vec![], Deny),
        (Some("/bin/curl"), vec!["/bin/sh"], Deny),
        (Some("/bin/curl"), vec!["/bin/sh", "/bin/gh"], Allow),
        (None, vec![], Allow),
    ] {
        let request = json!({ "connect": "a.test:1", "binary": binary, "ancestors": ancestors });
        assert_eq!(ask(&policy, &request).verdict(), verdict, "{request}");
    }
}

#[test]
fn a_secrets_scope_needs_the_host_the_port_and_the_path() {
    let scope = Scope::new("*.a.test", vec![443], Some("/v1/**")).unwrap();
    for (host, port, path, covered) in [
        ("x.a.test", 443, Some("/v1"), true),
        ("x.a.test", 443, Some("/v1/b/c"), true),
        ("x.a.test", 443, None, true),
        ("x.a.test", 443, Some("/v10"), false),
        ("x.a.test", 80, None, false),
        ("a.test", 443, None, false),
    ] {
        assert_eq!(scope.covers(&Host::parse(host).unwrap(), port, path), covered, "{host}:{port} {path:?}");
    }
    let policy = endpoints(&inspected("rest", "access: full"));
    let endpoint = &policy.network().endpoints[0];
    for (host, port, meets) in [("a.test", 443, true), ("a.test", 80, false), ("b.test", 443, false)] {
        assert_eq!(endpoint.may_meet(&Pattern::literal(host), &[port]), meets);
        assert_eq!(Scope::new(host, vec![port], None).unwrap().may_meet(endpoint), meets);
    }
}

#[test]
fn a_middleware_selects_what_it_includes_and_does_not_exclude() {
    let policy = policy(
        "network_middlewares:
          m: { middleware: openshell/regex, endpoints: { include: ['*.a.test'], exclude: [x.a.test] } }",
    );
    let selects = |host| policy.network().middlewares[0].selects(&Host::parse(host).unwrap());
    assert_eq!(["y.a.test", "x.a.test", "b.test"].map(selects), [true, false, false]);
}
