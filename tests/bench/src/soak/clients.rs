//! The soak's clients. Each connects, makes a few requests with a pause between them, leaves, and comes back.

use std::iter::Sum;
use std::thread;
use std::time::Instant;

use anyhow::ensure;
use serde_json::json;

use super::Soak;
use crate::http::Connection;
use crate::mcp::client::Client;
use crate::mcp::transport::Http;
use crate::mcp::{LEGACY, MODERN};
use crate::web::load::ask;
use crate::web::origin::document;
use crate::web::proxy::Way;
use crate::web::rules::PATH;

/// One of them is denied.
const REQUESTS_A_VISIT: u32 = 5;

#[derive(Default)]
pub(super) struct Tally {
    pub(super) fetches: usize,
    pub(super) calls: usize,
    pub(super) denials: usize,
    pub(super) connections: usize,
    pub(super) sessions: usize,
}

enum Visit<'a> {
    Mcp(Client),
    Rest(Connection, &'a Way),
}

pub(super) fn run(soak: &Soak, number: u32, of: u32, goes_on: &dyn Fn() -> bool) -> anyhow::Result<Tally> {
    let mut tally = Tally::default();
    thread::sleep(soak.pause * number / of);
    for visits in (0..).take_while(|visits| *visits == 0 || goes_on()) {
        let mut visit = Visit::begin(soak, number, &mut tally)?;
        let mut used = Instant::now();
        // A first visit is cut short by a different amount for each, so that they do not all come back at once.
        let first = if visits == 0 { number / 50 % REQUESTS_A_VISIT } else { 0 };
        for request in first..REQUESTS_A_VISIT {
            // A machine that stalls must not look like a session that was lost.
            if used.elapsed() > soak.idle_timeout() / 2 {
                break;
            }
            visit.request(soak, (number + request) % REQUESTS_A_VISIT != 1, &mut tally)?;
            used = Instant::now();
            thread::sleep(soak.pause);
            if !goes_on() {
                break;
            }
        }
        // One session in four is left to expire.
        let says_goodbye = (number / 50 + visits) % 4 != 3 && used.elapsed() < soak.idle_timeout() / 2;
        if let (Visit::Mcp(client), true) = (visit, says_goodbye) {
            client.leave()?;
        }
    }
    Ok(tally)
}

impl<'a> Visit<'a> {
    fn begin(soak: &'a Soak, number: u32, tally: &mut Tally) -> anyhow::Result<Self> {
        tally.connections += 1;
        let rest = |way: &'a Way| Ok(Visit::Rest(way.connect(&soak.address)?, way));
        let (path, revision) = match number % 50 {
            0 => ("/mcp/own", LEGACY),
            1..10 => ("/mcp/remote", LEGACY),
            10..15 => ("/mcp/shared", LEGACY),
            15..20 => ("/mcp/shared", MODERN),
            20..35 => return rest(&Way::Route),
            _ => return rest(&soak.tunnel),
        };
        tally.sessions += usize::from(revision == LEGACY);
        Ok(Visit::Mcp(Client::connect(Box::new(Http::at(soak.address.clone(), path)?), revision, "")?))
    }

    fn request(&mut self, soak: &Soak, is_allowed: bool, tally: &mut Tally) -> anyhow::Result<()> {
        match (self, is_allowed) {
            (Visit::Mcp(client), true) => {
                let text = format!("call {} ", tally.calls).repeat(100);
                ensure!(client.call("echo", json!({"text": text}))?.0 == text, "a wrong answer");
                tally.calls += 1;
            }
            (Visit::Mcp(client), false) => {
                ensure!(
                    client.call("sum", json!({}))?.0.starts_with("Denied by policy:"),
                    "a call was not denied"
                );
            }
            (Visit::Rest(connection, way), true) => {
                ask(connection, &way.head(&soak.address, "GET", PATH, 0), &document())?;
                tally.fetches += 1;
            }
            (Visit::Rest(connection, way), false) => {
                connection.send(way.head(&soak.address, "DELETE", PATH, 0).as_bytes())?;
                let head = connection.head()?;
                connection.body(&head, &mut std::io::sink())?;
                ensure!(head.start.starts_with("HTTP/1.1 403"), "a request was not denied: {}", head.start);
            }
        }
        tally.denials += usize::from(!is_allowed);
        Ok(())
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Tally>>(tallies: I) -> Tally {
        tallies.fold(Tally::default(), |all, one| Tally {
            fetches: all.fetches + one.fetches,
            calls: all.calls + one.calls,
            denials: all.denials + one.denials,
            connections: all.connections + one.connections,
            sessions: all.sessions + one.sessions,
        })
    }
}
