//! Where each way to a token may go, and its limits, on a network that is not there.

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

fn robot() -> Terms {
    Terms {
        client: Some(Client { id: "robot".into(), secret: None, secret_in: None, key: None }),
        ..terms(SERVER)
    }
}

fn response(head: &str, body: &str) -> String {
    format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

fn network(answer: String) -> (Arc<Fake>, Fetcher) {
    let net = Arc::new(Fake { answer, dialled: Mutex::default() });
    let hosts = [("mcp.test".to_owned(), (PUBLIC.to_owned(), None))].into();
    let settings = DialSettings { hosts, ..DialSettings::default() };
    (net.clone(), Fetcher(Arc::new(Dialler::new(settings, net, Arc::default()))))
}

/// Tries a browser, a device and a client's own credentials. Returns their errors, and the addresses dialled.
async fn try_all(terms: Terms, head: &str, body: &str) -> (String, Vec<String>) {
    let (net, fetcher) = network(response(head, body));
    let account = Account::new(terms.clone(), &StateDir::new("/nonexistent"));
    let login = || Login::discover(&account, &fetcher, &[]);
    let errors = [
        async { login().await?.by_browser("http://127.0.0.1/").await }.await.err(),
        async { login().await?.by_device().await }.await.err(),
        Terms { client: robot().client, ..terms }.renew(&fetcher, None).await.err().map(String::from),
    ];
    let dialled = net.dialled.lock().clone();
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
            let stayed = !dialled.is_empty() && dialled.iter().all(|ip| ip == PUBLIC);
            assert!(errors.contains(said) && stayed, "{head} {body}: {errors} {dialled:?}");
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

#[tokio::test(start_paused = true)]
async fn a_document_is_bounded_in_size_time_and_redirects() {
    let padded = |bytes: usize| response("200 OK", &format!("{}1", " ".repeat(bytes - 1)));
    for (answer, outcome, requests, seconds) in [
        (padded(256 << 10), Some(Some(1)), 1, 0),
        (padded((256 << 10) + 1), None, 1, 0),
        (String::new(), None, 1, 20),
        (response("302 Found\r\nlocation: /again", ""), Some(None), 1 + 3, 0),
    ] {
        let ((net, fetcher), start) = (network(answer), tokio::time::Instant::now());
        let got = web::Web::of_server(&fetcher, &SERVER.parse().unwrap()).document::<u8>(SERVER).await;
        assert_eq!(
            (got.ok(), net.dialled.lock().len(), start.elapsed().as_secs()),
            (outcome, requests, seconds)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn another_instances_renewal_is_not_waited_for_without_end() {
    let (folder, start) = (tempfile::tempdir().unwrap(), tokio::time::Instant::now());
    let [ours, theirs] = [(); 2].map(|()| Account::new(terms(SERVER), &StateDir::new(folder.path())));
    let (_locked, (net, fetcher)) = (theirs.store.lock().await.unwrap(), network(String::new()));
    let trouble = ours.token(&fetcher).await.err().unwrap().to_string();
    assert!(trouble.contains("another instance holds it") && net.dialled.lock().is_empty(), "{trouble}");
    assert_eq!(start.elapsed().as_secs(), 45);
}

#[tokio::test(start_paused = true)]
async fn only_the_latest_tokens_are_remembered() {
    let folder = tempfile::tempdir().unwrap();
    let account = Account::new(
        Terms { token_url: SERVER.parse().ok(), server: None, ..robot() },
        &StateDir::new(folder.path()),
    );
    for number in 0..=64 {
        let (_, fetcher) = network(response("200 OK", &format!(r#"{{"access_token": "token-{number}"}}"#)));
        account.replace(account.last(), &fetcher).await.unwrap();
    }
    let known = account.known();
    assert_eq!((known.len(), known[0].expose(), known[63].expose()), (64, "token-64", "token-1"));
}

#[test]
fn a_flood_of_scopes_is_cut_short() {
    let words: String = (0..300).map(|number| format!(" s{number}")).collect();
    let header = format!(r#"Bearer scope="{}{words}""#, "x".repeat(201)).parse().unwrap();
    let challenge = Challenge::of(&HeaderMap::from_iter([(http::header::WWW_AUTHENTICATE, header)]));
    let said = Account::new(robot(), &StateDir::new("/nonexistent")).lacks(&challenge).to_string();
    assert!(challenge.scopes.len() == 256 && said.contains("[s0, ") && said.contains(", s15]"), "{said}");
}
