//! The files in which logins are kept.

use std::fs;

use serde_json::{Value, json};

use super::issuer::{CLIENT_SECRET, ISSUER, SERVER};
use super::{Site, cause};
use crate::support::{Process, programs, until};

/// The hashes are part of the format: a change in either would log everyone out.
#[tokio::test]
async fn a_login_of_version_1_is_used_while_it_lasts_and_renewed_when_due() {
    let site = Site::new(Value::Null).await;
    let (past, future) = ("2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z");
    let record = json!({
        "version": 1,
        "asked": "e90e56ed6e48d750ef9e748e6d7db0e4b9f350cbc44328e085af65f81eb18fc2",
        "access": {"token": "access-stored", "obtained": past, "due": past, "expires": future},
        "refresh_token": "refresh-stored",
        "login": {
            "began": past, "issuer": ISSUER, "token_endpoint": "https://sso.test/token", "revocation_endpoint": null,
            "client": {"id": "robot", "secret": CLIENT_SECRET, "secret_in": "header"},
            "resource": SERVER, "scopes": ["read"], "ended": null,
        },
    });
    let name = "state/tokens/0362281d3f098038fc0acfee472fd733b478fd3de675dbb2c53185f0d0ba1d52.json";
    let file = site.rig.write(name, record.to_string());
    {
        let mut books = site.issuer.books();
        books.access.insert("access-stored".into(), "read".into());
        books.refresh.insert("refresh-stored".into(), "read".into());
        books.is_down = true;
    }
    let client = site.agent().await;
    assert_eq!(client.call("crm__read", json!({})).await.text(), "reeve:oauth:crm after []");
    client.process().logged("HTTP 503").await;
    drop(client);

    site.issuer.books().is_down = false;
    let client = site.agent().await;
    client.call("crm__read", json!({})).await.text();
    until("the renewal", || fs::read_to_string(&file).unwrap().contains("refresh-minted")).await;
    assert_eq!(site.issuer.books().turned_down, 0);
}

#[tokio::test]
async fn a_newer_store_is_left_untouched_and_a_damaged_one_is_replaced() {
    let site = Site::new(Value::Null).await;
    site.log_in(&[]).await;
    let (file, newer) = (&site.token_files()[0], r#"{"version": 2, "unknown": true}"#);
    fs::write(file, newer).unwrap();
    for subcommand in ["login", "logout"] {
        let command = Process::spawn(&mut site.command(subcommand, &["crm"]));
        command.logged("is of version 2").await;
        assert_eq!(command.exited().await.code(), Some(1));
    }
    assert!(cause(&site.agent().await.call("crm__read", json!({})).await).contains("upgrade Reeve"));
    assert_eq!(fs::read_to_string(file).unwrap(), newer);
    fs::write(file, r#"{"version": 1, "acc"#).unwrap();
    assert!(cause(&site.agent().await.call("crm__read", json!({})).await).contains("login needed"));
    site.log_in(&[]).await;
    site.agent().await.call("crm__read", json!({})).await.text();
    fs::write(file, r#"{"version": 1, "refresh_token": "left-behind"#).unwrap();
    assert!(programs::run(site.command("logout", &["crm"])).await.0 && !file.exists());
}

#[tokio::test]
async fn a_renewal_that_could_not_be_stored_is_stored_once_it_can_be() {
    let site = Site::new(Value::Null).await;
    site.log_in(&[]).await;
    let (client, file) = (site.agent().await, &site.token_files()[0]);
    let spent = fs::read(file).unwrap();
    let in_the_way = file.with_added_extension(format!("{}.tmp", client.process().pid()));
    fs::create_dir(&in_the_way).unwrap();
    site.issuer.books().access.clear();
    client.call("crm__read", json!({})).await.text();
    client.process().logged("cannot write").await;

    fs::remove_dir(in_the_way).unwrap();
    until("the new tokens on disk", || fs::read(file).unwrap() != spent).await;
    drop(client);
    site.issuer.books().access.clear();
    site.agent().await.call("crm__read", json!({})).await.text();
}
