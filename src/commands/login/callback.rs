//! The two ways by which the browser's answer gets here: a listener on loopback, and a line that is pasted.

use std::convert::Infallible;
use std::io::{self, BufRead, Read};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{CACHE_CONTROL, CONTENT_TYPE, REFERRER_POLICY};
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use reeve_proxy::oauth::{Answer, Authorization};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, watch};
use url::Url;

use crate::ask::note;
use crate::config::loopback_of;

/// Of a request's head, and of a pasted line.
const MAX_BYTES: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 64;
/// Browsers open connections that they never use.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// A query, and for one from the listener, where to say whether it was the answer.
type Arrival = (String, Option<Verdict>);
/// It closes with the browser's connection.
type Verdict = watch::Sender<Option<bool>>;

pub(super) struct Callback {
    pub(super) redirect_uri: String,
    listeners: Vec<TcpListener>,
}

impl Callback {
    pub(super) async fn open(written: Option<&str>) -> Result<Self, String> {
        let Some(written) = written else {
            let failed = |error| format!("cannot listen on loopback: {error}");
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
            let redirect_uri = format!("http://{}/callback", listener.local_addr().map_err(failed)?);
            return Ok(Callback { redirect_uri, listeners: vec![listener] });
        };
        let url = Url::parse(written).map_err(|error| error.to_string())?;
        let (port, mut listeners) = (url.port_or_known_default().unwrap_or_default(), Vec::new());
        for ip in loopback_of(&url).unwrap_or_default() {
            match TcpListener::bind((ip, port)).await {
                Ok(listener) => listeners.push(listener),
                // There may be no IPv6. But whoever has the port there would be sent the code.
                Err(error) if !listeners.is_empty() && error.kind() != io::ErrorKind::AddrInUse => {}
                Err(error) => {
                    return Err(format!("cannot listen on port {port}, which `redirect_uri` names: {error}"));
                }
            }
        }
        Ok(Callback { redirect_uri: written.into(), listeners })
    }

    pub(super) async fn answer(self, to: &Authorization<'_>) -> Result<Answer, String> {
        let (arrive, mut arrivals) = mpsc::channel(1);
        for listener in self.listeners {
            tokio::spawn(listen(listener, arrive.clone()));
        }
        // A read of stdin cannot be cancelled, so it gets a thread that nothing waits for.
        std::thread::Builder::new().spawn(move || read_pasted(&arrive)).map_err(|error| error.to_string())?;
        while let Some((query, verdict)) = arrivals.recv().await {
            let answer = to.recognise(&query);
            match verdict {
                Some(verdict) => {
                    verdict.send_replace(Some(answer.is_some()));
                    // The browser gets its page before the command can end.
                    if answer.is_some() {
                        verdict.closed().await;
                    }
                }
                None if answer.is_none() => note("That is not this login's answer. Paste the whole address."),
                None => {}
            }
            if let Some(answer) = answer {
                return Ok(answer);
            }
        }
        Err("the input ended before the address was pasted".into())
    }
}

fn read_pasted(arrive: &mpsc::Sender<Arrival>) {
    let mut line = Vec::new();
    while io::stdin().lock().take(MAX_BYTES as u64).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
        let text = String::from_utf8_lossy(&line);
        let address = text.trim().trim_matches(['"', '\'']).split('#').next().unwrap_or_default();
        let query = address.split_once('?').map_or(address, |(_, query)| query);
        if !address.is_empty() && arrive.blocking_send((query.into(), None)).is_err() {
            return;
        }
        line.clear();
    }
}

async fn listen(listener: TcpListener, arrive: mpsc::Sender<Arrival>) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let (Ok(place), Ok((stream, _))) = (room.clone().acquire_owned().await, listener.accept().await) {
        let arrive = arrive.clone();
        tokio::spawn(async move {
            let (verdict, _open) = watch::channel(None);
            let service = service_fn(|request| page(request, &arrive, &verdict));
            let mut builder = http1::Builder::new();
            let served = builder
                .keep_alive(false)
                .max_buf_size(MAX_BYTES)
                .serve_connection(TokioIo::new(stream), service);
            let _ = tokio::time::timeout(CONNECTION_TIMEOUT, served).await;
            drop(place);
        });
    }
}

/// It repeats nothing of the request.
async fn page(
    request: Request<Incoming>,
    arrive: &mpsc::Sender<Arrival>,
    verdict: &Verdict,
) -> Result<Response<String>, Infallible> {
    let _ = arrive.send((request.uri().query().unwrap_or_default().into(), Some(verdict.clone()))).await;
    let (status, text) = match verdict.subscribe().wait_for(Option::is_some).await.as_deref() {
        Ok(Some(true)) => {
            (StatusCode::OK, "Reeve has the answer. Close this tab, and see the terminal for the result.\n")
        }
        _ => (StatusCode::BAD_REQUEST, "This is not the answer that `reeve login` is waiting for.\n"),
    };
    let mut response = Response::new(text.to_owned());
    *response.status_mut() = status;
    let headers =
        [(CONTENT_TYPE, "text/plain"), (CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "no-referrer")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}
