//! An upstream that takes a request, and then hangs, resets the connection or answers without end.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::site::{Agent, Site, WAYS, Way};
use crate::support::{UNAVAILABLE, cap, in_time, until};

/// A flood ends here, so that a fault in Reeve cannot take the machine's memory.
const MAX_FLOOD_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
enum Fault {
    Hang,
    Reset,
    Flood,
}

/// Stands before both upstreams. While it has a fault, that takes the place of each answer.
#[derive(Default)]
struct Relay {
    fault: Mutex<Option<Fault>>,
    /// Connections that have met the fault, and that Reeve has not closed.
    afflicted: AtomicUsize,
    /// Floods that Reeve has stopped reading.
    stalled: AtomicUsize,
}

impl Relay {
    async fn before(self: &Arc<Self>, upstream: String) -> String {
        let (listener, relay) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), self.clone());
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            while let Ok((reeve, _)) = listener.accept().await {
                tokio::spawn(relay.clone().carry(reeve, TcpStream::connect(&upstream).await.unwrap()));
            }
        });
        address
    }

    async fn carry(self: Arc<Self>, mut reeve: TcpStream, mut upstream: TcpStream) -> Option<()> {
        let (mut request, mut answer) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        let fault = loop {
            tokio::select! {
                read = reeve.read(&mut request) => {
                    upstream.write_all(&request[..read.ok().filter(|read| *read > 0)?]).await.ok()?;
                }
                read = upstream.read(&mut answer) => {
                    let (read, fault) = (read.ok().filter(|read| *read > 0)?, *self.fault.lock().unwrap());
                    match fault {
                        Some(fault) => break fault,
                        None => reeve.write_all(&answer[..read]).await.ok()?,
                    }
                }
            }
        };
        self.afflicted.fetch_add(1, Ordering::SeqCst);
        match fault {
            Fault::Hang => drop(reeve.read_to_end(&mut request).await),
            Fault::Reset => rustix::net::sockopt::set_socket_linger(&reeve, Some(Duration::ZERO)).unwrap(),
            Fault::Flood => drop(self.flood(&mut reeve).await),
        }
        self.afflicted.fetch_sub(1, Ordering::SeqCst);
        None
    }

    /// It returns only once Reeve has closed the connection.
    async fn flood(&self, reeve: &mut TcpStream) -> std::io::Result<()> {
        reeve.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n[").await?;
        let (piece, mut sent) = (vec![b'1'; 1 << 16], 0);
        while sent < MAX_FLOOD_BYTES {
            match tokio::time::timeout(Duration::from_millis(500), reeve.write(&piece)).await {
                Ok(written) => sent += written?,
                Err(_) => drop(self.stalled.fetch_add(1, Ordering::SeqCst)),
            }
        }
        std::future::pending().await
    }

    fn set(&self, fault: Option<Fault>) {
        *self.fault.lock().unwrap() = fault;
    }

    async fn until_afflicted(&self, count: usize) {
        until("connections to begin or end", || self.afflicted.load(Ordering::SeqCst) == count).await;
    }
}

async fn start() -> (Site, Agent, Arc<Relay>) {
    let (site, relay) = (Site::new(json!({})).await, Arc::<Relay>::default());
    let server = relay.before(site.server.url().split('/').nth(2).unwrap().into()).await;
    site.configure(json!({
        "servers": {"main": {"url": format!("http://{server}/mcp")}},
        "hosts": {"api.test": relay.before(site.origin.address.to_string()).await},
        "limits": {"max_message_bytes": "1MiB"},
    }));
    let agent = site.start().await;
    agent.passes("/open/before").await;
    (site, agent, relay)
}

#[tokio::test]
async fn an_upstream_that_hangs_holds_up_no_other_request_and_is_let_go_with_its_client() {
    let (site, agent, relay) = start().await;
    for way in WAYS {
        relay.set(Some(Fault::Hang));
        let meanwhile = async {
            relay.until_afflicted(1).await;
            relay.set(None);
            agent.passes("/open/meanwhile").await;
            agent.is_refused("/closed").await;
        };
        tokio::select! {
            outcome = agent.send(way, "/open/hung") => panic!("{way:?} got {outcome:?}"),
            () = meanwhile => {}
        }
        relay.until_afflicted(0).await;
    }
    agent.passes("/open/after").await;
    site.assert_accounted_for(&["/open"]).await;
}

#[tokio::test]
async fn an_upstream_that_resets_fails_its_request_and_is_not_sent_it_again() {
    let (site, agent, relay) = start().await;
    relay.set(Some(Fault::Reset));
    assert!(agent.send(Way::Gateway, "/open/reset").await.unwrap_err().contains(&UNAVAILABLE.to_string()));
    let response =
        in_time("a response", agent.http.post("http://api.test/open/reset").body("once").send()).await;
    assert_eq!(response.unwrap().status(), 502);
    assert_eq!(site.arrivals(), [["/open/before", "/open/reset"]; 2]);

    relay.set(None);
    agent.until_passing("/open/after").await;
    site.assert_accounted_for(&["/open"]).await;
}

#[tokio::test]
async fn an_upstream_that_floods_is_cut_off_or_read_no_faster_than_its_client_reads() {
    cap::apply();
    let (site, agent, relay) = start().await;
    relay.set(Some(Fault::Flood));
    let failure = agent.send(Way::Gateway, "/open/flood").await.unwrap_err();
    assert!(failure.contains(&UNAVAILABLE.to_string()), "{failure:.300}");
    relay.until_afflicted(0).await;

    relay.stalled.store(0, Ordering::SeqCst);
    let unread = in_time("a response", agent.request(Way::Proxy, "/open/flood").send()).await.unwrap();
    until("the flood to be held back", || relay.stalled.load(Ordering::SeqCst) > 1).await;
    relay.set(None);
    agent.until_passing("/open/meanwhile").await;
    drop(unread);
    relay.until_afflicted(0).await;
    site.assert_accounted_for(&["/open"]).await;
}
