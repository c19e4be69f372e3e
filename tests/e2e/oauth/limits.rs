//! A login that nobody finishes, strangers at its listener, and a renewal that does not end.

use std::fs::File;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::{Site, cause};
use crate::egress::stage::ask;
use crate::support::{Clock, Rig};

#[tokio::test]
async fn a_logins_listener_and_its_wait_are_bounded() {
    let site = Site::in_rig(Rig::with_clock(), Value::Null).await;
    let (login, url) = site.begin(&mut site.command("login", &["crm"])).await;
    let mut clock = Clock::of(&site.rig, &login);
    let address = site.issuer.consent(&url).authority().to_owned();
    let mut streams = Vec::new();
    for _ in 0..=64 {
        streams.push(TcpStream::connect(&address).await.unwrap());
    }
    assert!(clock.times(10, ask(&mut streams[64], "GET / HTTP/1.1\r\n\r\n")).await.contains(" 400 "));

    let mut stream = TcpStream::connect(&address).await.unwrap();
    let head = format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(64 << 10));
    assert!(ask(&mut stream, &head[..64 << 10]).await.contains(" 431 "));

    assert_eq!(clock.times(15 * 60, login.exited()).await.code(), Some(1));
    login.logged("not finished within 15 min").await;
    assert!(site.token_files().is_empty());
}

#[tokio::test]
async fn a_renewal_that_hangs_holds_a_call_up_for_two_seconds_and_the_exit_for_five() {
    let site = Site::in_rig(Rig::with_clock(), Value::Null).await;
    site.issuer.books().lifetime = Some(600.0);
    site.log_in(&[]).await;
    let client = site.agent().await;
    client.call("crm__read", json!({})).await.text();
    // As another instance does while it renews.
    let lock = File::open(site.token_files()[0].with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let mut clock = Clock::of(&site.rig, client.process());
    // Into the last quarter of its life.
    clock.skip(Duration::from_secs(460));
    clock.times(2, client.call("crm__read", json!({}))).await.text();
    assert_eq!((site.issuer.grants().len(), site.issuer.books().calls.len()), (1, 2));
    client.close_stdin();
    assert!(clock.times(5, client.process().exited()).await.success());
}

#[tokio::test]
async fn a_device_login_ends_after_three_questions_with_no_answer() {
    let site = Site::new(Value::Null).await;
    site.issuer.books().rebuff = Some((503, Value::Null));
    let (login, _) = site.begin(&mut site.command("login", &["crm", "--device"])).await;
    assert_eq!((login.exited().await.code(), site.issuer.grants().len()), (Some(1), 3));
    assert!(site.token_files().is_empty());
}

#[tokio::test]
async fn a_file_of_tokens_is_read_only_up_to_its_limit() {
    let site = Site::new(Value::Null).await;
    site.log_in(&[]).await;
    let file = &site.token_files()[0];
    let record = std::fs::read_to_string(file).unwrap().trim_end().to_owned();
    let pad_to = |size: usize| std::fs::write(file, " ".repeat(size - record.len()) + &record).unwrap();
    pad_to(2 << 20);
    site.agent().await.call("crm__read", json!({})).await.text();
    pad_to((2 << 20) + 1);
    assert!(cause(&site.agent().await.call("crm__read", json!({})).await).contains("login needed"));
}
