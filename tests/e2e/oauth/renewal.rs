//! A server's token runs out.

use std::fs::File;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::{join, join_all};
use serde_json::{Value, json};

use super::issuer::BASIC;
use super::{Site, cause, robot};
use crate::support::{eventually, until};

#[tokio::test]
async fn expiry_refreshes_and_retries_once_and_then_names_the_command() {
    let site = Site::new(Value::Null).await;
    site.log_in(&[]).await;
    let client = site.agent().await;
    client.call("crm__read", json!({})).await.text();

    site.issuer.books().access.clear();
    let renewed = client.call("crm__read", json!({})).await;
    assert_eq!(renewed.text(), r#"reeve:oauth:crm after ["reeve:oauth:crm"]"#);
    assert_eq!(site.issuer.grants(), ["authorization_code", "refresh_token"]);
    assert_eq!(site.issuer.books().asked[1]["resource"], super::SERVER);

    site.issuer.books().access.clear();
    site.issuer.books().refresh.clear();
    for client in [&client, &client, &site.agent().await] {
        let refused = client.call("crm__read", json!({})).await;
        assert!(cause(&refused).contains("login needed (the issuer refused: invalid_grant"), "{refused:?}");
        assert!(cause(&refused).contains(&format!("run `{}`", site.login_command())), "{refused:?}");
        assert!(!format!("{}{}", refused.raw, client.process().stderr()).contains("minted"));
    }
    assert_eq!((site.issuer.grants().len(), site.issuer.books().calls.len()), (3, 2));
    assert_eq!(site.standing().await["logged_in"], false);

    site.log_in(&[]).await;
    client.call("crm__read", json!({})).await.text();
}

#[tokio::test]
async fn a_token_is_renewed_before_the_server_has_to_turn_it_down() {
    let site = Site::new(Value::Null).await;
    site.issuer.books().lifetime = Some(0.001);
    site.log_in(&[]).await;
    {
        let mut books = site.issuer.books();
        (books.lifetime, books.turned_down, books.access) = (Some(3600.0), 0, Default::default());
    }
    site.agent().await.call("crm__read", json!({})).await.text();
    assert_eq!((site.issuer.grants().len(), site.issuer.books().turned_down), (2, 0));
}

#[tokio::test]
async fn instances_that_renew_at_once_spend_the_refresh_token_once() {
    let site = Site::new(Value::Null).await;
    site.log_in(&[]).await;
    let clients = join_all([(); 3].map(|()| site.agent())).await;
    join_all(clients.iter().map(|client| client.tools())).await;

    // Held until every call has been turned down, so that all of them want a new token at once.
    let lock = File::open(site.token_files()[0].with_extension("lock")).unwrap();
    lock.lock().unwrap();
    site.issuer.books().access.clear();
    site.issuer.books().turned_down = 0;
    let calls = clients.iter().cycle().take(12).map(|client| client.call("crm__read", json!({})));
    let release = async {
        until("every call to be turned down", || site.issuer.books().turned_down >= 12).await;
        lock.unlock().unwrap();
    };
    for reply in join(join_all(calls), release).await.0 {
        assert!(!reply.text().contains("minted"));
    }
    assert_eq!(site.issuer.grants(), ["authorization_code", "refresh_token"]);
}

#[tokio::test]
async fn an_issuer_that_is_down_does_not_end_the_login() {
    let site = Site::new(Value::Null).await;
    site.log_in(&[]).await;
    let client = site.agent().await;
    client.tools().await;
    site.issuer.books().access.clear();
    site.issuer.books().is_down = true;
    let refused = client.call("crm__read", json!({})).await;
    assert!(cause(&refused).contains("HTTP 503") && !cause(&refused).contains("login"), "{refused:?}");
    site.issuer.books().is_down = false;
    let works = async || client.call("crm__read", json!({})).await.get("result").map(drop);
    eventually("the pause to end", works).await;
    // However many calls were made meanwhile.
    assert_eq!(site.issuer.grants().len(), 3);
}

#[tokio::test]
async fn a_refusal_in_any_words_names_the_command_and_no_secret() {
    let site = Site::new(robot(json!({}))).await;
    site.log_in(&[]).await;
    site.issuer.books().access.clear();
    let quoted = format!("access-minted-0002 of Basic {}", BASE64_STANDARD.encode(BASIC));
    for (body, said) in [
        (json!({"message": "Unauthorized"}), "HTTP 401 Unauthorized"),
        (
            json!({"error": "revoked", "error_description": quoted}),
            "revoked, reeve:oauth:crm of Basic [hidden]",
        ),
    ] {
        site.issuer.books().rebuff = Some((401, body));
        let client = site.agent().await;
        let refused = client.call("crm__read", json!({})).await;
        let expected = format!("login needed (the issuer refused: {said}): run `{}`", site.login_command());
        assert!(cause(&refused).contains(&expected), "{refused:?}");
        client.process().logged(&expected).await;
        assert!(!client.process().stderr().contains("minted"));
    }
    // Only `invalid_grant` ends a login.
    site.issuer.books().rebuff = None;
    site.agent().await.call("crm__read", json!({})).await.text();
}

#[tokio::test]
async fn a_foreign_resource_is_taken_only_from_the_config_and_gives_no_token_away() {
    let site = Site::new(robot(json!({"grant": "client_credentials", "resource": "api://crm"}))).await;
    site.issuer.books().resource["resource"] = "api://crm".into();
    let client = site.agent().await;
    client.call("crm__read", json!({})).await.text();
    assert_eq!(site.issuer.books().asked[0]["resource"], "api://crm");

    site.issuer.books().resource["resource"] = "api://access-minted-0001".into();
    site.issuer.books().access.clear();
    let refused = client.call("crm__read", json!({})).await;
    assert!(cause(&refused).contains("another resource, api://reeve:oauth:crm"), "{refused:?}");
    client.process().logged("another resource").await;
    assert!(!client.process().stderr().contains("minted") && site.issuer.grants().len() == 1);
}

#[tokio::test]
async fn a_server_that_takes_no_token_gets_one_retry() {
    let site = Site::new(Value::Null).await;
    site.log_in(&[]).await;
    let client = site.agent().await;
    client.call("crm__read", json!({})).await.text();
    site.issuer.books().is_deaf = true;
    site.issuer.origin.take();
    assert!(cause(&client.call("crm__read", json!({})).await).contains("it turns down a new token too"));
    let seen = site.issuer.origin.take();
    let posted: Vec<_> = seen.iter().filter(|seen| seen.method == "POST").map(|seen| &seen.target).collect();
    assert_eq!(posted, ["/mcp", "/token", "/mcp"]);

    // Nor can an agent have a token made for each of its calls.
    let began = Instant::now();
    for _ in 0..10 {
        cause(&client.call("crm__read", json!({})).await);
    }
    assert!(site.issuer.grants().len() as u64 <= 3 + began.elapsed().as_secs() / 5);
}

#[tokio::test]
async fn client_credentials_need_no_login() {
    let site = Site::new(robot(json!({"grant": "client_credentials"}))).await;
    let client = site.agent().await;
    for round in 1..=2 {
        assert_eq!(client.call("crm__read", json!({})).await.text(), "reeve:oauth:crm after []");
        assert_eq!(site.issuer.grants(), vec!["client_credentials"; round]);
        site.issuer.books().access.clear();
    }
    let asked = site.issuer.books().asked[0].clone();
    assert_eq!([&asked["scope"], &asked["resource"]], ["read", super::SERVER]);
    assert!(
        cause(&client.call("crm__write", json!({})).await).contains("add them to `scopes`: [files:write")
    );
}
