//! Slips in the sections for a team.

use serde_json::json;

use super::{monitored, start};
use crate::support::{Rig, programs};

const ISSUER: &str = "issuer: 'https://sso.test'";
const ANYONE: &str = "clients: { a: { subjects: ['*'] } }";

#[tokio::test]
async fn each_slip_is_told_with_its_line() {
    let rig = Rig::new();
    rig.write("short", "whsec_c2hvcnQ=");
    let oidc = |keys: &str| format!("oidc: {{ {keys} }}\n{ANYONE}");
    let clients = |clients: &str| format!("oidc: {{ {ISSUER}, audience: x }}\nclients: {{ {clients} }}");
    let webhook = |keys: &str| {
        format!(
            "providers: {{ p: {{ credentials: {{ KEY: {{ file: short }} }} }} }}\napprovals: {{ webhook: {{ {keys} }} }}"
        )
    };
    for (config, why) in [
        (oidc(ISSUER), "needs `resource` or `audience`"),
        (oidc(&format!("{ISSUER}, audience: []")), "names no audience"),
        (oidc(&format!("{ISSUER}, audience: ''")), "cannot be empty"),
        (oidc("issuer: 'http://sso.test', audience: x"), "must be https"),
        (oidc(&format!("{ISSUER}, audience: x, jwks_uri: 'http://sso.test/keys'")), "must be https"),
        (oidc(&format!("{ISSUER}, resource: 'https://reeve.test/mcp'")), "with no path"),
        (oidc(&format!("{ISSUER}, audience: x, scopes: ['a b']")), "cannot be a scope"),
        (format!("oidc: {{ {ISSUER}, audience: x }}"), "no client has"),
        (ANYONE.into(), "need an issuer"),
        (clients("a: { groups: [x] }, b: { groups: [x] }"), "listed twice"),
        (clients("a: { groups: ['*'] }"), "no wildcard"),
        (clients("a: { groups: [x] }, b: {}"), "nobody could call"),
        ("traces: { endpoint: 'collector:4318' }".into(), "http or https"),
        ("traces: { endpoint: 'http://127.0.0.1:1', sample: 1.5 }".into(), "from 0 to 1"),
        ("metrics: { listen: nowhere }".into(), "an IP address and a port"),
        ("shutdown: { delay: 5 }".into(), "with its unit"),
        (webhook("url: 'reeve:resolve:env:OTHER'"), "no provider has"),
        (webhook("url: 'http://127.0.0.1:1', secret: whsec_hunter2"), "not written in the config"),
        (webhook("url: 'http://127.0.0.1:1', secret: 'reeve:resolve:env:KEY'"), "24 bytes"),
        (webhook("url: 'http://127.0.0.1:1', headers: { Content-Length: '1' }"), "sets this header"),
    ] {
        rig.write("reeve.yaml", format!("version: 1\n{config}\n"));
        let (succeeded, _, stderr) = programs::run(rig.instance("mcp")).await;
        assert!(!succeeded && stderr.contains(why) && stderr.contains("reeve.yaml:"), "{config}: {stderr}");
        assert!(!stderr.contains("hunter2"));
    }
}

#[tokio::test]
async fn the_metrics_listener_moves_only_with_a_restart() {
    let rig = Rig::new();
    let (server, reeve) = start(&rig, monitored()).await;
    rig.configure(&[&server], json!({}));
    reeve.logged("changing `metrics` takes a restart").await;
}
