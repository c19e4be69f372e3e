//! Tunnels, framing, upstream TLS and a company's proxy.

use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::stage::{FULL, NAMES, READ_ONLY, Stage, api, ask, policy, rest};
use crate::support::origin::{Origin, echo};
use crate::support::{Rig, Wire, in_time};

const GET: &str = "GET / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n";

#[tokio::test]
async fn a_refusal_is_openshells_json_and_is_audited() {
    let stage = Stage::new(&api(READ_ONLY), json!({})).await;
    let got = stage.curl(&["-X", "DELETE", "https://api.test/a/../b?key=private"]).await;
    assert!(got.head.contains("x-openshell-policy: test"), "{got:?}");
    let body = stage.refused(&["-X", "DELETE", "https://api.test/a/../b"], 403, "policy_denied").await;
    let fields = ["policy", "rule", "layer", "method", "path", "host", "port"].map(|key| body[key].clone());
    assert_eq!(json!(fields), json!(["test", "DELETE /b", "l7", "DELETE", "/b", "api.test", 443]));
    assert_eq!((&body["rule_missing"]["type"], &body["next_steps"]), (&json!("rest_allow"), &json!([])));
    assert!(body["detail"].as_str().unwrap().contains("the method must be"), "{body}");

    let record = stage.rig.records().pop().unwrap();
    let fields = ["door", "host", "method", "target", "verdict", "protocol"].map(|key| record[key].clone());
    assert_eq!(json!(fields), json!(["proxy", "api.test", "DELETE", "/b", "deny", "rest"]));
    assert!(!stage.rig.audit_log().contains("private"));
    stage.refused(&["http://other.test/"], 403, "policy_denied").await;
}

#[tokio::test]
async fn the_target_the_handshake_and_the_host_header_must_agree() {
    let endpoints = ["api.test", "other.test"].map(|host| format!("host: {host}, port: 443, {FULL}"));
    let stage = Stage::new(&policy(&[&endpoints[0], &endpoints[1]]), json!({})).await;
    for version in ["--http1.1", "--http2"] {
        let args = [version, "-H", "Host: other.test", "https://api.test/"];
        stage.refused(&args, 403, "request_authority_mismatch").await;
    }
    let args = [
        "--insecure",
        "--connect-to",
        "other.test:443:api.test:443",
        "-H",
        "Host: api.test",
        "https://other.test/",
    ];
    stage.refused(&args, 403, "request_authority_mismatch").await;
    let args = ["--http1.1", "--request-target", "https://other.test/", "https://api.test/"];
    stage.refused(&args, 403, "request_authority_mismatch").await;
}

#[tokio::test]
async fn ambiguous_framing_is_refused() {
    let stage = Stage::new(&api(FULL), json!({})).await;
    for framing in [
        "Content-Length: 5\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 5",
        "Content-Length: 5\r\nContent-Length: 6",
        "Content-Length: +5",
        "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding : chunked",
        "X-Folded: a\r\n Transfer-Encoding: chunked",
    ] {
        let request = format!("POST / HTTP/1.1\r\nHost: api.test\r\n{framing}\r\n\r\n0\r\n\r\n");
        let head = ask(&mut stage.secure("api.test", "http/1.1").await, &request).await;
        assert!(head.starts_with("HTTP/1.1 400"), "{framing}: {head}");
    }
    let mut stream = stage.connect("api.test:443").await.unwrap();
    assert!(ask(&mut stream, "SSH-2.0-client\r\n").await.starts_with("HTTP/1.1 403"));
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn a_body_is_asked_for_only_once_its_request_is_allowed() {
    let rules = "protocol: rest, enforcement: enforce, rules: [{ allow: { method: PUT, path: /yes } }]";
    let stage = Stage::new(&api(rules), json!({})).await;
    let head = |path| {
        format!("PUT {path} HTTP/1.1\r\nHost: api.test\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
    };
    let mut stream = stage.secure("api.test", "http/1.1").await;
    assert!(ask(&mut stream, &head("/yes")).await.starts_with("HTTP/1.1 100"));
    assert!(ask(&mut stream, "hi").await.starts_with("HTTP/1.1 200"));
    assert_eq!(stage.origin.only().text(), "hi");
    assert!(
        ask(&mut stage.secure("api.test", "http/1.1").await, &head("/no")).await.starts_with("HTTP/1.1 403")
    );

    // A client that sends it all before it reads still gets to see why.
    let large = format!(
        "PUT /no HTTP/1.1\r\nHost: api.test\r\nContent-Length: 8000000\r\n\r\n{}",
        "x".repeat(8_000_000)
    );
    assert!(ask(&mut stage.secure("api.test", "http/1.1").await, &large).await.starts_with("HTTP/1.1 403"));
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn an_upstream_certificate_must_be_trusted_and_be_the_names_own() {
    let origin = Origin::start(&["other.test"], true, echo).await;
    let misnamed = Stage::before(origin, Rig::new(), &api(FULL), json!({})).await;
    let untrusted = Stage::new(&api(FULL), json!({"upstream_ca": misnamed.rig.path("ca.pem")})).await;
    for stage in [misnamed, untrusted] {
        let refusal = stage.refused(&["https://api.test/"], 502, "upstream_unreachable").await;
        assert!(refusal["detail"].as_str().unwrap().contains("certificate"), "{refusal}");
    }
}

#[tokio::test]
async fn tls_skip_relays_the_origins_own_handshake_for_that_name_alone() {
    let stage = Stage::new(&api("tls: skip"), json!({})).await;
    let open = async |name: &'static str| {
        let stream = stage.connect("api.test:443").await.unwrap();
        stage.tls(&["origin-ca.pem"], "http/1.1").connect(name.try_into().unwrap(), stream).await
    };
    assert!(ask(&mut open("api.test").await.unwrap(), GET).await.starts_with("HTTP/1.1 200"));
    assert!(open("other.test").await.unwrap_err().to_string().contains("AccessDenied"));
}

#[tokio::test]
async fn bytes_are_relayed_both_ways_to_a_server_that_speaks_first() {
    for keys in ["protocol: tcp", ""] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let hosts = json!({"hosts": {"api.test": listener.local_addr().unwrap().to_string()}});
        let stage = Stage::new(&api(keys), hosts).await;
        let mut client = stage.connect("api.test:443").await.unwrap();
        let (mut server, _) = in_time("a connection", listener.accept()).await.unwrap();
        server.write_u8(7).await.unwrap();
        assert_eq!(in_time("the greeting", client.read_u8()).await.unwrap(), 7);
        client.write_all(b"\0question").await.and(client.shutdown().await).unwrap();
        assert_eq!(rest(&mut server).await, "\0question");
        server.write_all(b"answer").await.and(server.shutdown().await).unwrap();
        assert_eq!(rest(&mut client).await, "answer");
    }
}

#[tokio::test]
async fn reeves_own_port_is_never_an_upstream() {
    let stage = Stage::new("", json!({})).await;
    let port = stage.reeve.origin.rsplit(':').next().unwrap();
    stage.rig.policy(&policy(&[&format!("host: host.reeve.internal, port: {port}")]));
    stage.reeve.logged("reloaded").await;
    stage.refused(&[&format!("http://host.reeve.internal:{port}/healthz")], 403, "ssrf_denied").await;
}

/// A CONNECT proxy that leads every tunnel to `target`. Returns its address, and the heads that it was sent.
async fn parent(target: String) -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, heads) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let found = (listener.local_addr().unwrap().to_string(), heads.clone());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let head = ask(&mut client, "").await;
            heads.lock().unwrap().push(head);
            let mut server = TcpStream::connect(&target).await.unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    found
}

#[tokio::test]
async fn a_company_proxy_carries_all_but_what_bypasses_it() {
    let (rig, origin) = (Rig::new(), Origin::start(&NAMES, true, echo).await);
    let (address, heads) = parent(origin.address.to_string()).await;
    // Nothing answers here, so the origin can be reached only through the parent.
    let dead_end = TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.write("password", "open-sesame");
    let config = json!({
        "hosts": {"api.test": dead_end.local_addr().unwrap().to_string(), "other.test": origin.address.to_string()},
        "upstream_proxy": {"url": format!("http://me:reeve:resolve:env:PASSWORD@{address}"), "bypass": [".other.test"]},
        "providers": {"corp": {"credentials": {"PASSWORD": {"file": "password"}}}},
    });
    let endpoints = ["api.test", "other.test"].map(|host| format!("host: {host}, port: 443, {FULL}"));
    let stage = Stage::before(origin, rig, &policy(&[&endpoints[0], &endpoints[1]]), config).await;
    for url in ["https://other.test/", "https://api.test/"] {
        assert_eq!(stage.curl(&[url]).await.status, 200);
        assert_eq!(stage.origin.only().header("proxy-authorization"), "");
    }
    let heads = heads.lock().unwrap();
    assert!(heads.len() == 1 && heads[0].starts_with("CONNECT "), "{heads:?}");
    assert!(heads[0].contains("proxy-authorization: Basic bWU6b3Blbi1zZXNhbWU="), "{heads:?}");
}

#[tokio::test]
async fn an_mcp_server_is_reached_through_the_company_proxy_too() {
    let rig = Rig::new();
    let server = rig.fixture("a").over(Wire::Https).await;
    let target = server.url().split('/').nth(2).unwrap().to_owned();
    let (address, heads) = parent(target.clone()).await;
    let config = json!({
        "servers": {"a": {"url": "https://mcp.test/mcp"}},
        "hosts": {"mcp.test": target},
        "upstream_ca": "ca.pem",
        "upstream_proxy": format!("http://{address}"),
    });
    rig.configure(&[], config);
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp/a").connect().await;
    assert_eq!(client.call("echo", json!({"text": "hi"})).await.text(), "hi");
    assert!(heads.lock().unwrap()[0].starts_with(&format!("CONNECT {target} ")));
}
