//! Where each way to a token may go, on a network that is not there.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reeve_control::StateDir;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::Fetcher;
use crate::dial::{Dialler, Net, Stream};
use crate::settings::DialSettings;

/// A name in `hosts`, which spares the fake TLS.
const SERVER: &str = "http://mcp.test";
const PUBLIC: &str = "93.184.216.34";

/// Gives every request the same answer.
struct Fake {
    answer: String,
    dialled: Mutex<Vec<String>>,
}

impl Net for Fake {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        let ip = if name == "inside.test" { "10.0.0.5" } else { "93.184.216.35" };
        Box::pin(async move { Ok(vec![ip.parse().unwrap()]) })
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Stream>> {
        self.dialled.lock().push(address.ip().to_string());
        let ((ours, mut theirs), answer) = (tokio::io::duplex(4096), self.answer.clone());
        tokio::spawn(async move {
            theirs.read_u8().await?;
            theirs.write_all(answer.as_bytes()).await?;
            theirs.read_to_end(&mut Vec::new()).await
        });
        Box::pin(async move { Ok(Box::new(ours) as Stream) })
    }
}

fn terms(server: &str) -> Terms {
    Terms {
        name: "crm".into(),
        label: "crm".into(),
        server: Some(Server { url: server.parse().unwrap(), headers: HeaderMap::new() }),
        grant: Grant::ClientCredentials,
        issuer: None,
        token_url: None,
        client: None,
        scopes: None,
        resource: None,
        audience: None,
    }
}

/// Tries a browser, a device and a client's own credentials. Returns their errors, and the addresses dialled.
async fn try_all(terms: Terms, head: &str, body: &str) -> (String, Vec<String>) {
    let answer =
        format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let net = Arc::new(Fake { answer, dialled: Mutex::default() });
    let hosts = [("mcp.test".to_owned(), (PUBLIC.to_owned(), None))].into();
    let settings = DialSettings { hosts, ..DialSettings::default() };
    let fetcher = Fetcher(Arc::new(Dialler::new(settings, net.clone(), Arc::default())));
    let account = Account::new(terms.clone(), &StateDir::new("/nonexistent"));
    let login = || Login::discover(&account, &fetcher, &[]);
    let client = Some(Client { id: "robot".into(), secret: None, secret_in: None, key: None });
    let errors = [
        async { login().await?.by_browser("http://127.0.0.1/").await }.await.err(),
        async { login().await?.by_device().await }.await.err(),
        Terms { client, ..terms }.renew(&fetcher, None).await.err().map(String::from),
    ];
    let mut dialled = net.dialled.lock().clone();
    dialled.dedup();
    (errors.map(Option::unwrap_or_default).join("\n"), dialled)
}

#[tokio::test(start_paused = true)]
async fn no_address_that_a_server_names_escapes_the_guards() {
    let document = json!({
        "resource": SERVER, "authorization_servers": [SERVER], "issuer": SERVER, "token_endpoint": SERVER,
        "authorization_endpoint": SERVER, "registration_endpoint": SERVER, "device_authorization_endpoint": SERVER,
        "code_challenge_methods_supported": ["S256"], "client_id": "c", "access_token": "abcdefgh",
        "device_code": "d", "user_code": "u", "verification_uri": SERVER,
    });
    assert_eq!(try_all(terms(SERVER), "200 OK", &document.to_string()).await.0, "\n\n");
    for (url, said) in [
        ("https://inside.test/", "a private address"),
        ("https://169.254.169.254/", "link-local"),
        ("https://0x7f.1/", "a loopback address"),
        ("http://other.test/", "not `https`"),
        ("wss://other.test/", "not a plain http or https URL"),
    ] {
        let mut answers = vec![
            (format!("401 No\r\nwww-authenticate: Bearer resource_metadata=\"{url}\""), json!({})),
            (format!("302 Found\r\nlocation: {url}"), json!({})),
        ];
        for (key, value) in [
            ("authorization_servers", json!([url])),
            ("authorization_endpoint", json!(url)),
            ("registration_endpoint", json!(url)),
            ("device_authorization_endpoint", json!(url)),
            ("verification_uri", json!(url)),
            ("token_endpoint", json!(url)),
        ] {
            let mut body = document.clone();
            body[key] = value;
            answers.push(("200 OK".into(), body));
        }
        for (head, body) in answers {
            let (errors, dialled) = try_all(terms(SERVER), &head, &body.to_string()).await;
            assert!(errors.contains(said) && dialled == [PUBLIC], "{head} {body}: {errors} {dialled:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_token_is_got_or_sent_in_clear_text() {
    let (plain, provider) = ("http://other.test/", Terms { server: None, ..terms(SERVER) });
    for terms in [
        terms(plain),
        Terms { token_url: SERVER.parse().ok(), ..terms(plain) },
        Terms { issuer: Some(plain.into()), ..provider.clone() },
        Terms { token_url: plain.parse().ok(), ..provider.clone() },
    ] {
        let (errors, dialled) = try_all(terms, "200 OK", r#"{"access_token": "abcdefgh"}"#).await;
        assert!(errors.contains("http://other.test is not `https`") && dialled.is_empty(), "{errors}");
    }
}
