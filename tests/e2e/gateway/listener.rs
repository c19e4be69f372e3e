//! Who may call: Origin and Host checks, named clients, TLS and rate limits.

use reqwest::Method;
use serde_json::json;

use crate::support::{ERAS, MODERN, Rig, cap, http, programs};

const READER: &str = "the-token-of-the-reader-0123456789";
const ADDER: &str = "the-token-of-the-adder-9876543210";

#[tokio::test]
async fn foreign_origins_and_hosts_are_refused() {
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    rig.configure(
        &[&server],
        json!({"allowed_hosts": ["reeve.test"], "allowed_origins": ["https://app.test"]}),
    );
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    let cases = [
        ("origin", "http://localhost:5173", 200),
        ("origin", "https://app.test", 200),
        ("origin", "http://app.test", 403),
        ("origin", "https://evil.test", 403),
        ("origin", "http://localhost.evil.test", 403),
        ("origin", "http://127.0.0.1@evil.test", 403),
        ("origin", "null", 403),
        ("host", "localhost:7411", 200),
        ("host", "[::1]:7411", 200),
        ("host", "REEVE.test", 200),
        ("host", "evil.test", 403),
        ("host", "127.0.0.1.evil.test", 403),
    ];
    for era in ERAS {
        let client = reeve.client("/mcp").revision(era).connect().await;
        for (header, value, status) in cases {
            let tool = if status == 200 { "a__echo" } else { "a__sum" };
            let request =
                client.post(client.compose("tools/call", json!({"name": tool}))).header(header, value);
            assert_eq!(http::exchange(request).await.status, status, "{header}: {value}");
        }
        let delete = client.http_request(Method::DELETE).header("origin", "https://evil.test");
        assert_eq!(http::exchange(delete).await.status, 403);
    }
    assert!(server.calls_of("sum").is_empty());
}

fn two_clients(rig: &Rig) -> serde_json::Value {
    let client = |name: &str, token, tool| {
        let policy =
            format!("version: 1\ntool_policies: {{ a: {{ rules: [{{ allow: {{ tool: {tool} }} }}] }} }}");
        json!({"token": {"file": rig.write(name, token)}, "policy": rig.write(&format!("{name}.yaml"), policy)})
    };
    json!({"reader": client("reader", READER, "echo"), "adder": client("adder", ADDER, "sum")})
}

#[tokio::test]
async fn each_named_client_needs_its_token_and_has_its_own_policy() {
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], json!({"clients": two_clients(&rig)}));
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;

    for era in ERAS {
        let stranger = reeve.client("/mcp/a").revision(era).build();
        let anonymous = || stranger.post(stranger.greeting());
        let wrong = [
            format!("Bearer {READER}x"),
            format!("Bearer {}", &READER[1..]),
            format!("Basic {READER}"),
            "Bearer".into(),
        ];
        for request in
            wrong.iter().map(|value| anonymous().header("authorization", value)).chain([anonymous()])
        {
            let reply = http::exchange(request).await;
            assert_eq!(reply.status, 401);
            assert!(reply.headers["www-authenticate"].as_bytes().starts_with(b"Bearer"));
        }
    }
    assert!(server.received().is_empty());

    for era in ERAS {
        for (token, allowed, forbidden) in [(READER, "a__echo", "a__sum"), (ADDER, "a__sum", "a__echo")] {
            let client = reeve.client("/mcp").bearer(token).revision(era).connect().await;
            assert_eq!(client.tools().await, [allowed]);
            client.call(allowed, json!({})).await.text();
            client.call(forbidden, json!({"text": "forbidden"})).await.assert_denied();
        }
    }
    assert!(!server.saw("forbidden") && !server.saw(READER));
    assert!(rig.audit_log().contains(r#""caller":"reader""#) && !rig.audit_log().contains(READER));
    assert_eq!(http::exchange(http::agent(None).get(reeve.url("/healthz"))).await.status, 200);
}

#[tokio::test]
async fn with_tls_the_listener_speaks_nothing_else() {
    let rig = Rig::new();
    rig.issue_certificate();
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], json!({"tls": {"cert": "cert.pem", "key": "key.pem"}}));
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    assert!(reeve.origin.starts_with("https://"));

    let plain = http::agent(None).get(reeve.url("/healthz").replace("https:", "http:")).send().await;
    assert!(!plain.is_ok_and(|response| response.status().is_success()));
    for era in ERAS {
        let client = reeve.client("/mcp").trusting(&rig.path("ca.pem")).revision(era).connect().await;
        assert_eq!(client.call("a__echo", json!({"text": "hi"})).await.text(), "hi");
    }
}

#[tokio::test]
async fn the_listener_takes_p384_only_from_a_client_that_has_nothing_else() {
    use rustls::NamedGroup::{X25519, secp384r1};
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    let rig = Rig::new();
    rig.issue_certificate();
    rig.configure(&[], json!({"tls": {"cert": "cert.pem", "key": "key.pem"}}));
    rig.allow_all(&[]);
    let reeve = rig.serve().await;
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(rig.path("ca.pem")).unwrap()).unwrap();
    for offered in [&[X25519, secp384r1][..], &[secp384r1]] {
        let mut provider = reeve_proxy::crypto();
        provider.kx_groups.retain(|group| offered.contains(&group.name()));
        let config = rustls::ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions();
        let config = config.unwrap().with_root_certificates(roots.clone()).with_no_client_auth();
        let socket =
            tokio::net::TcpStream::connect(reeve.origin.trim_start_matches("https://")).await.unwrap();
        let connector = tokio_rustls::TlsConnector::from(std::sync::Arc::new(config));
        let stream = connector.connect("localhost".try_into().unwrap(), socket).await.unwrap();
        assert_eq!(stream.get_ref().1.negotiated_key_exchange_group().unwrap().name(), offered[0]);
    }
}

#[tokio::test]
async fn a_stranger_that_is_still_sending_over_http2_is_told_why_it_is_refused() {
    let rig = Rig::new();
    rig.issue_certificate();
    let server = rig.fixture("a").stdio();
    let tls = json!({"cert": "cert.pem", "key": "key.pem"});
    rig.configure(&[&server], json!({"tls": tls, "clients": two_clients(&rig)}));
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    let body = rig.write("body", vec![b' '; 3 << 20]);
    for path in ["/mcp", "/routes/any"] {
        let mut curl = std::process::Command::new("curl");
        curl.args(["-sk", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_version} %{http_code}"]);
        curl.args(["--data-binary", &format!("@{}", body.display()), &reeve.url(path)]);
        assert_eq!(programs::run(curl).await.1, "2 401", "{path}");
    }
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn a_servers_rate_limit_outlasts_a_session_and_spares_other_servers() {
    cap::apply();
    let rig = Rig::new();
    let (limited, free) =
        (rig.fixture("limited").stdio().with("rate_limit", "2/hour"), rig.fixture("free").stdio());
    let reeve = rig.serve_all(&[&limited, &free]).await;
    let first = reeve.client("/mcp").connect().await;
    for _ in 0..2 {
        first.call("limited__echo", json!({})).await.text();
    }
    for era in ERAS {
        let client = reeve.client("/mcp").revision(era).connect().await;
        let refusal = client.call("limited__echo", json!({})).await;
        assert!(refusal.failure().to_lowercase().contains("rate limit"), "{refusal:?}");
        let prompt = client.request("prompts/get", json!({"name": "limited__test_simple_prompt"})).await;
        assert_eq!(prompt.error_code(), -31429);
        client.call("free__echo", json!({})).await.text();
    }
    assert_eq!((limited.calls_of("echo").len(), limited.requests("prompts/get").len()), (2, 0));
}

#[tokio::test]
async fn a_clients_rate_limit_spares_other_clients() {
    cap::apply();
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    let mut clients = two_clients(&rig);
    clients["reader"]["rate_limit"] = "1/hour".into();
    rig.configure(&[&server], json!({"clients": clients}));
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    let connect = |token| reeve.client("/mcp/a").bearer(token).revision(MODERN).connect();
    let (reader, adder) = (connect(READER).await, connect(ADDER).await);

    reader.call("echo", json!({})).await.text();
    reader.call("echo", json!({})).await.failure();
    for _ in 0..3 {
        adder.call("sum", json!({})).await.text();
    }
    assert_eq!(server.calls_of("echo").len(), 1);
}

#[tokio::test]
async fn past_the_limit_on_sessions_the_longest_idle_one_ends() {
    cap::apply();
    let rig = Rig::new();
    rig.configure(&[], json!({"limits": {"max_sessions": 2}}));
    rig.policy("");
    let reeve = rig.serve().await;
    let mut clients = Vec::new();
    for _ in 0..3 {
        let client = reeve.client("/mcp").build();
        client.send(client.greeting().to_string());
        client.response_to(&json!("hello")).await.result();
        clients.push(client);
    }
    for (client, status) in clients.iter().zip([404, 200, 200]) {
        assert_eq!(http::exchange(client.post(client.compose("ping", json!({})))).await.status, status);
    }
}
