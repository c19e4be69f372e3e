//! Callers that show a JWT.

use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::issuer::{AUDIENCE, Issuer, in_seconds, jwk, sign};
use super::{POLICY, get, hi, lines, parsed, start, sum};
use crate::egress::stage::{FULL, Stage, api, ask, merged, policy, rest};
use crate::support::http::{Reply, exchange};
use crate::support::{Client, ERAS, MODERN, Reeve, Rig, eventually};

const METADATA: &str = "/.well-known/oauth-protected-resource";

/// A call of `echo` with no session.
pub(super) async fn knock(reeve: &Reeve, path: &str, token: &str) -> Reply {
    let client = reeve.client(path).revision(MODERN).bearer(token).build();
    let name = if path == "/mcp" { "main__echo" } else { "echo" };
    exchange(client.post(client.compose("tools/call", json!({"name": name, "arguments": hi()})))).await
}

/// Gives `attempt` the claims of a token that is about to expire, and longer-lived ones while it comes too late.
async fn briefly(attempt: impl AsyncFn(Value) -> bool) {
    for seconds in [2, 6, 20] {
        if attempt(json!({"exp": in_seconds(seconds)})).await {
            return;
        }
    }
    panic!("no token got in");
}

async fn connect(reeve: &Reeve, token: &str) -> Client {
    reeve.client("/mcp/main").bearer(token).connect().await
}

#[tokio::test]
async fn the_subject_or_else_the_first_group_chooses_the_policy() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    rig.write("all.yaml", "version: 1\ntool_policies: { main: { access: full } }");
    rig.write("sum.yaml", "version: 1\ntool_policies: { main: { rules: [{ allow: { tool: sum } }] } }");
    rig.write("token", "a-token-of-the-config");
    let clients = "{ admins: { groups: [ops], policy: all.yaml }, dev: { groups: [dev], policy: sum.yaml }, \
                   intern: { subjects: [ivy] }, bot: { token: { file: token } } }";
    let (server, reeve) = start(&rig, issuer.for_anyone()).await;
    let config = std::fs::read_to_string(rig.path("reeve.yaml")).unwrap();
    rig.write("reeve.yaml", config.replace(&issuer.for_anyone()["clients"].to_string(), clients));
    reeve.logged("reloaded").await;
    for (claims, caller, tools) in [
        (json!({"sub": "ada", "groups": ["dev", "ops"]}), "admins", None),
        (json!({"sub": "bob", "groups": ["dev", "other"]}), "dev", Some(vec!["sum"])),
        (json!({"sub": "ivy", "groups": ["ops"]}), "intern", Some(vec!["echo", "sum", "wait"])),
    ] {
        let client = connect(&reeve, &issuer.token(claims.clone())).await;
        let mut listed = client.tools().await;
        listed.sort();
        assert!(tools.map_or(listed.len() > 3, |tools| listed == tools), "{caller}: {listed:?}");
        let record = lines(&rig.audit_log()).pop().unwrap();
        assert_eq!((&record["caller"], &record["subject"]), (&json!(caller), &claims["sub"]));
    }
    connect(&reeve, &issuer.token(json!({"groups": ["dev"]}))).await.call("echo", hi()).await.assert_denied();
    let stranger = knock(&reeve, "/mcp", &issuer.token(json!({"sub": "admins", "groups": ["admins"]}))).await;
    assert!(stranger.status == 403 && stranger.body.raw.contains("no client"), "{stranger:?}");
    reeve.logged("has its subject `admins`").await;
    assert!(server.calls_of("echo").is_empty());
    assert_eq!(knock(&reeve, "/mcp", "a-token-of-the-config").await.body.text(), "hi");
    assert!(!server.saw("eyJ") && !(rig.audit_log() + &reeve.stderr()).contains("eyJ"));
}

#[tokio::test]
async fn a_token_whose_groups_are_left_out_does_not_pass_for_anyones() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    let clients = json!({"guests": {"groups": ["guests"]}, "staff": {"subjects": ["*", "ivy"]}});
    let (server, reeve) = start(&rig, issuer.config(clients)).await;
    for claims in [json!({"_claim_names": {"groups": "src1"}}), json!({"hasgroups": true})] {
        let refused = knock(&reeve, "/mcp", &issuer.token(claims)).await;
        assert!(refused.status == 403 && refused.body.raw.contains("left out the groups"), "{refused:?}");
    }
    assert!(server.pids().is_empty());
    for claims in [json!({}), json!({"sub": "ivy", "hasgroups": true})] {
        assert_eq!(knock(&reeve, "/mcp", &issuer.token(claims)).await.body.text(), "hi");
    }
}

#[tokio::test]
async fn a_bad_token_is_refused_with_its_cause() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    let (server, reeve) = start(&rig, issuer.for_anyone()).await;
    let good = issuer.claims(json!({}));
    for (token, why) in [
        (issuer.token(json!({"exp": in_seconds(-1)})), "has expired"),
        (issuer.token(json!({"exp": null})), "has no expiry"),
        (issuer.token(json!({"nbf": in_seconds(300)})), "is not valid yet"),
        (issuer.token(json!({"aud": "https://other.test"})), "another audience"),
        (issuer.token(json!({"aud": format!("{AUDIENCE}/mcp/other")})), "another audience"),
        (issuer.token(json!({"iss": "https://other.test"})), "another issuer"),
        (sign("own", json!({"kid": "first", "jwk": jwk("own")}), &good), "bad signature"),
        (sign("own", json!({"jku": format!("{}/other", issuer.url)}), &good), "not signed by a key"),
        (sign("first", json!({"alg": "none"}), &good), "algorithm"),
        (sign("first", json!({"alg": "HS256"}), &good), "algorithm"),
        (sign("first", json!({"typ": "logout+jwt"}), &good), "not an access token"),
        ("a.b.c".into(), "nor a JWT"),
    ] {
        let refused = knock(&reeve, "/mcp/main", &token).await;
        let challenge = refused.headers["www-authenticate"].to_str().unwrap();
        assert!(refused.status == 401 && refused.body.raw.contains(why), "{why}: {refused:?}");
        assert!(challenge.contains(r#"error="invalid_token""#) && challenge.contains(why), "{challenge}");
    }
    assert!(
        server.pids().is_empty() && issuer.origin.take().iter().all(|seen| !seen.target.ends_with("/other"))
    );
    assert_eq!(knock(&reeve, "/mcp/main", &issuer.token(json!({}))).await.body.text(), "hi");
}

#[tokio::test]
async fn the_challenge_leads_to_the_metadata() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    let mut config = issuer.for_anyone();
    config["oidc"]["scopes"] = json!(["mcp", "tools"]);
    let (_, reeve) = start(&rig, config).await;
    for path in ["", "/mcp", "/mcp/main", "/mcp/unknown"] {
        let refused = exchange(reeve.client(path).build().post("{}")).await;
        let challenge = format!(
            r#"Bearer realm="reeve", resource_metadata="{AUDIENCE}{METADATA}{path}", scope="mcp tools""#
        );
        assert_eq!(
            (refused.status, refused.headers["www-authenticate"].to_str().unwrap()),
            (401, &*challenge)
        );
        let metadata: Value = get(&reeve.url(&format!("{METADATA}{path}"))).await.1.parse().unwrap();
        assert_eq!(metadata["resource"], format!("{AUDIENCE}{path}"));
        assert_eq!(metadata["authorization_servers"], json!([issuer.url]));
        assert_eq!(metadata["scopes_supported"], json!(["mcp", "tools"]));
    }
    let short = knock(&reeve, "/mcp", &issuer.token(json!({"scope": "mcp"}))).await;
    assert!(
        short.status == 403
            && short.headers["www-authenticate"].to_str().unwrap().contains("insufficient_scope")
    );
    let forged = sign("own", json!({"kid": "first"}), &issuer.claims(json!({"scope": "mcp"})));
    assert_eq!(knock(&reeve, "/mcp", &forged).await.status, 401);
}

#[tokio::test]
async fn the_python_sdk_finds_the_issuer_and_gets_in() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    let (server, reeve) = start(&rig, issuer.for_anyone()).await;
    let oidc = json!({"oidc": {"issuer": issuer.url, "resource": reeve.origin, "scopes": ["mcp"]}});
    rig.configure(&[&server], merged(issuer.for_anyone(), oidc));
    reeve.logged("reloaded").await;
    assert_eq!(parsed(&rig, "login", json!([reeve.url("/mcp/main"), issuer.url])).await, "hi");
    assert_eq!(lines(&rig.audit_log()).pop().unwrap()["subject"], "robot");
}

#[tokio::test]
async fn a_session_outlasts_its_token_and_is_no_other_subjects() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    let (server, reeve) = start(&rig, issuer.for_anyone()).await;
    let opener = reeve.client("/mcp/main").bearer(&issuer.token(json!({}))).build();
    let opened = exchange(opener.post(opener.greeting())).await;
    let session = opened.headers["mcp-session-id"].to_str().unwrap();
    let with = |claims| {
        reeve.client("/mcp/main").bearer(&issuer.token(claims)).header("mcp-session-id", session).build()
    };
    let call = async |claims| {
        let client = with(claims);
        exchange(client.post(client.compose("tools/call", json!({"name": "echo", "arguments": hi()})))).await
    };
    assert_eq!(call(json!({"sub": "bob"})).await.status, 404);
    assert!(server.calls_of("echo").is_empty());

    // Each of these streams would otherwise never end.
    briefly(async |brief| {
        let listener =
            reeve.client("/mcp/main").revision(MODERN).bearer(&issuer.token(brief.clone())).build();
        let listen =
            listener.compose("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
        let (standing, listening) =
            tokio::join!(exchange(with(brief).http_request(Method::GET)), exchange(listener.post(listen)));
        standing.status == 200 && listening.status == 200
    })
    .await;
    assert_eq!(call(json!({"jti": "renewed"})).await.body.text(), "hi");

    rig.configure(&[&server], issuer.config(json!({"staff": {"subjects": ["bob"]}})));
    reeve.logged("reloaded").await;
    assert_eq!((call(json!({})).await.status, server.calls_of("echo").len()), (403, 1));
}

#[tokio::test]
async fn subjects_share_no_rate_approval_proposal_or_child() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    let config = issuer.config(json!({"staff": {"subjects": ["*"], "rate_limit": "2/h"}}));
    let (server, reeve) = start(&rig, merged(config, json!({"advisor": {"enabled": true}}))).await;
    let [ada, bob] = ["ada", "bob"].map(|sub| {
        reeve.client("/mcp/main").revision(ERAS[1]).bearer(&issuer.token(json!({"sub": sub}))).build()
    });

    let call = ada.start("tools/call", json!({"name": "sum", "arguments": sum()}));
    let held = rig.held().await;
    assert_eq!((&held["caller"], &held["subject"]), (&json!("staff"), &json!("ada")));
    ada.cancel(&call).await;
    rig.says(&["approve", rig.abandoned().await["id"].as_str().unwrap()]).await;
    tokio::join!(bob.call("sum", sum()), rig.answer_held(&["reject"])).0.assert_denied();
    assert!(server.calls_of("sum").is_empty());
    assert_eq!(ada.call("sum", sum()).await.text(), "3");

    assert_eq!(ada.call("echo", hi()).await.text(), "hi");
    assert!(ada.call("echo", hi()).await.assert_denied().contains("rate limit"));
    assert_eq!(bob.call("echo", hi()).await.text(), "hi");
    let calls = server.calls_of("echo");
    assert!(calls.len() == 2 && calls[0].pid != calls[1].pid);

    rig.policy(&POLICY.replace("echo, ", ""));
    reeve.logged("reloaded").await;
    let proposal = ada.ask_to_echo("mine").await;
    assert!(bob.answer_to(&proposal).await.failure().contains("no proposal"));
}

#[tokio::test]
async fn a_draft_holds_only_the_refusals_of_the_subject_that_it_names() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    let (_, reeve) = start(&rig, merged(issuer.for_anyone(), json!({"advisor": {"enabled": true}}))).await;
    for (sub, other) in [("ada", "bob"), ("bob", "ada")] {
        let client = connect(&reeve, &issuer.token(json!({"sub": sub}))).await;
        client.call("leak", json!({"text": format!("by {sub}")})).await.assert_denied();
        let draft = rig.waiting(|item| item["subject"] == sub).await;
        assert!(draft["count"] == 1 && !draft.to_string().contains(&format!("by {other}")), "{draft}");
    }
    assert_eq!(rig.queue().await.len(), 2);
}

#[tokio::test]
async fn the_proxy_and_routes_take_a_jwt_and_pass_it_no_further() {
    let issuer = Issuer::start().await;
    let config = merged(issuer.for_anyone(), json!({"routes": {"api": "https://api.test"}}));
    let stage = Stage::new(&api(FULL), config).await;
    let (token, route) = (issuer.token(json!({})), stage.reeve.url("/routes/api/a"));
    let bearer = |token: &str| format!("Authorization: Bearer {token}");
    for args in [
        &["-U", &format!("x:{token}"), "https://api.test/a"][..],
        &["--noproxy", "*", "-H", &bearer(&token), &route],
    ] {
        assert_eq!(stage.curl(args).await.status, 200);
        assert!(!format!("{:?}", stage.origin.only()).contains("eyJ"));
        assert_eq!(stage.rig.records().pop().unwrap()["subject"], "ada");
    }
    let for_mcp = issuer.token(json!({"aud": format!("{AUDIENCE}/mcp")}));
    assert_eq!(stage.curl(&["-U", &format!("x:{for_mcp}"), "https://api.test/a"]).await.status, 407);
    assert_eq!(stage.curl(&["--noproxy", "*", "-H", &bearer(&for_mcp), &route]).await.status, 401);
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn a_tunnel_ends_with_its_token() {
    let issuer = Issuer::start().await;
    let endpoints =
        policy(&[&format!("host: api.test, port: 80, {FULL}"), "host: other.test, port: 80, protocol: tcp"]);
    let stage = Stage::new(&endpoints, issuer.for_anyone()).await;
    eventually("the keys", async || (get(&stage.reeve.url("/readyz")).await.0 == 200).then_some(())).await;
    let tunnel = async |host: &str| {
        briefly(async |brief| {
            let (mut stream, token) = (stage.port().await, issuer.token(brief));
            let connect =
                format!("CONNECT {host}:80 HTTP/1.1\r\nProxy-Authorization: Bearer {token}\r\n\r\n");
            if !ask(&mut stream, &connect).await.contains(" 200 ") {
                return false;
            }
            // Only the token's end closes it.
            stream.write_all(format!("GET /a HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes()).await.ok();
            rest(&mut stream).await.contains(" 200 ")
        })
        .await;
    };
    tokio::join!(tunnel("api.test"), tunnel("other.test"));
}
