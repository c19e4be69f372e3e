//! A login that nobody finishes, and strangers at its listener.

use serde_json::Value;
use tokio::net::TcpStream;

use super::Site;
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
