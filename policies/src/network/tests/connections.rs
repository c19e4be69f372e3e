use serde_json::json;

use super::endpoints;
use crate::Host;
use crate::Verdict::{Allow, Deny};
use crate::network::{Address, Destination};
use crate::testing::ask;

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
    let host = &Host::parse("host.reeve.internal").unwrap();
    let to = |port| Destination { host, port, address: Address::Unchecked, caller: None };
    assert_eq!([1, 2].map(|port| policy.connection(&to(port)).unwrap().is_to_host()), [true, false]);
}
