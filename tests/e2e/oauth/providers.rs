//! A provider's credential that is an OAuth token.

use std::fs;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::{SinkExt, StreamExt};
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::issuer::ISSUER;
use super::{Site, robot};
use crate::support::http::{self, Reply};
use crate::support::origin::write;
use crate::support::{Reeve, eventually, programs, until};

const PLACEHOLDER: &str = "reeve:resolve:env:TOKEN";

/// `TOKEN` is for reading `api.test`, which is the route `api`, and for the server.
fn provide(site: &Site, oauth: Value, server: Value) {
    let endpoints = json!([{"host": "api.test", "port": 443}]);
    let provider =
        json!({"credentials": {"TOKEN": {"oauth": oauth}}, "endpoints": endpoints, "servers": ["crm"]});
    site.configure(server, json!({"providers": {"p": provider}, "routes": {"api": "https://api.test"}}));
    site.rig.policy(
        "tool_policies: { crm: { access: full } }\nnetwork_policies: { api: { binaries: [{ path: '/**' }], endpoints: \
         [{ host: api.test, port: 443, protocol: rest, enforcement: enforce, access: read-only }] } }",
    );
}

async fn site(oauth: Value) -> Site {
    let site = Site::new(Value::Null).await;
    provide(&site, oauth, json!({}));
    site
}

async fn get(reeve: &Reeve) -> Reply {
    http::exchange(http::agent(None).get(reeve.url("/routes/api/api")).bearer_auth(PLACEHOLDER)).await
}

#[tokio::test]
async fn client_credentials_are_traded_only_for_a_request_that_is_allowed() {
    let site = site(robot(json!({"scopes": ["a", "b"], "audience": "api"}))).await;
    let reeve = site.serve().await;
    let post = http::agent(None).post(reeve.url("/routes/api/api")).bearer_auth(PLACEHOLDER);
    assert_eq!(http::exchange(post).await.status, 403);
    site.issuer.origin.assert_untouched();

    for reply in futures_util::future::join_all([(); 5].map(|()| get(&reeve))).await {
        assert!(
            reply.status == 200 && reply.body.raw.contains(&format!("Bearer {PLACEHOLDER}")),
            "{reply:?}"
        );
    }
    let asked = site.issuer.books().asked.clone();
    assert_eq!((asked.len(), &*asked[0]["scope"], &*asked[0]["audience"]), (1, "a b", "api"));
    assert!(
        site.rig.audit_log().contains("p/TOKEN")
            && !format!("{}{}", site.rig.audit_log(), reeve.stderr()).contains("minted")
    );

    // The agent's request is never sent twice, so it sees a 401, and more only if the renewal is slow.
    site.issuer.books().access.clear();
    assert_eq!(get(&reeve).await.status, 401);
    eventually("a new token", async || (get(&reeve).await.status == 200).then_some(())).await;
    reeve.signal(Signal::HUP);
    reeve.logged("reloaded").await;
    assert!(!get(&reeve).await.body.raw.contains("minted"));
    assert_eq!(site.issuer.grants().len(), 2);
}

#[tokio::test]
async fn a_websocket_message_gets_a_token_too() {
    let site = site(robot(json!({}))).await;
    site.rig.policy(
        "network_policies: { api: { binaries: [{ path: '/**' }], endpoints: [{ host: api.test, port: 443, \
         protocol: websocket, enforcement: enforce, access: full, websocket_credential_rewrite: true }] } }",
    );
    let reeve = site.serve().await;
    let stream = tokio::net::TcpStream::connect(reeve.address()).await.unwrap();
    let url = reeve.url("/routes/api/socket").replace("http://", "ws://");
    let (mut socket, _) = tokio_tungstenite::client_async(url, stream).await.unwrap();
    assert!(site.issuer.grants().is_empty());
    socket.send(PLACEHOLDER.into()).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), PLACEHOLDER.into());
    assert_eq!(site.issuer.origin.take().pop().unwrap().text(), "access-minted-0001");
}

#[tokio::test]
async fn a_chain_of_refresh_tokens_outlives_restarts_and_edits() {
    let oauth = |scope| {
        let token_url = "https://sso.test/token";
        robot(
            json!({"token_url": token_url, "client_secret_in": "body", "refresh_token": {"file": "first", "json": "/token"}, "scopes": [scope]}),
        )
    };
    let site = site(oauth("a")).await;
    site.rig.write("first", r#"{"token": "refresh-minted-first"}"#);
    site.issuer.books().refresh.insert("refresh-minted-first".into(), "a".into());
    assert_eq!(get(&site.serve().await).await.status, 200);
    provide(&site, oauth("b"), json!({}));
    let reeve = site.serve().await;
    assert_eq!((get(&reeve).await.status, site.issuer.grants().len()), (200, 2));
    assert!(site.issuer.books().asked.iter().all(|form| form.contains_key("client_secret")));

    site.rig.write("first", r#"{"token": "refresh-minted-unknown"}"#);
    reeve.logged("reloaded").await;
    site.issuer.origin.take();
    let refused = get(&reeve).await;
    assert_eq!((refused.status, &refused.body["error"]), (500, &json!("credential_unavailable")));
    assert!(refused.body.raw.contains("put a new token where `refresh_token` says"), "{refused:?}");
    assert!(!refused.body.raw.contains("minted") && site.issuer.origin.only().target == "/token");
}

#[tokio::test]
async fn a_renewal_is_stored_though_its_caller_leaves_and_the_instance_is_stopped() {
    let site =
        site(robot(json!({"token_url": "https://sso.test/stream", "refresh_token": {"file": "first"}})))
            .await;
    site.rig.write("first", "refresh-minted-first");
    let reeve = site.serve().await;
    tokio::select! {
        reply = get(&reeve) => panic!("{reply:?}"),
        () = until("the issuer to be asked", || !site.issuer.origin.take().is_empty()) => {}
    }
    reeve.signal(Signal::TERM);
    let port = reeve.address();
    eventually("the port to close", async || tokio::net::TcpStream::connect(port).await.err()).await;
    write(&site.issuer.origin.feed(), r#"{"access_token": "access-next", "refresh_token": "refresh-next"}"#);
    reeve.exited().await;
    assert!(fs::read_to_string(&site.token_files()[0]).unwrap().contains("refresh-next"));
}

#[tokio::test]
async fn a_server_can_have_a_provider_s_token() {
    let site = Site::new(Value::Null).await;
    provide(&site, robot(json!({})), json!({"headers": {"Authorization": format!("Bearer {PLACEHOLDER}")}}));
    let client = site.agent().await;
    for _ in 0..2 {
        assert_eq!(client.call("crm__read", json!({})).await.text(), format!("{PLACEHOLDER} after []"));
        site.issuer.books().access.clear();
    }
}

#[tokio::test]
async fn an_rsa_key_signs_for_the_issuer() {
    let oauth =
        json!({"issuer": ISSUER, "client_id": "robot", "private_key": {"file": "key.pem"}, "key_id": "k1"});
    let site = site(oauth).await;
    for args in ["genrsa -out key.pem 2048", "rsa -in key.pem -RSAPublicKey_out -outform DER -out public.der"]
    {
        let mut openssl = std::process::Command::new("openssl");
        openssl.args(args.split(' ')).current_dir(site.rig.path(""));
        assert!(programs::run(openssl).await.0);
    }
    get(&site.serve().await).await;
    let assertion = site.issuer.books().asked[0]["client_assertion"].clone();
    let parts: Vec<_> =
        assertion.split('.').map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).collect();
    let algorithm: &dyn VerificationAlgorithm = &signature::RSA_PKCS1_2048_8192_SHA256;
    let public = UnparsedPublicKey::new(algorithm, fs::read(site.rig.path("public.der")).unwrap());
    public.verify(assertion.rsplit_once('.').unwrap().0.as_bytes(), &parts[2]).unwrap();
    let [header, claims] = [0, 1].map(|at| serde_json::from_slice::<Value>(&parts[at]).unwrap());
    assert_eq!(
        [&header["alg"], &header["kid"], &claims["sub"], &claims["aud"]],
        ["RS256", "k1", "robot", ISSUER]
    );
}
