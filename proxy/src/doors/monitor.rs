//! The listener for metrics and probes. It asks for no token, and answers nothing else.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, StatusCode};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{sleep, timeout};

use super::http::{has_allowed_host, probe};
use crate::Gateway;
use crate::http::Peekable;
use crate::http::body::Body;
use crate::http::{Response, body};
use crate::telemetry::{Metrics, Snapshot};

const MAX_CONNECTIONS: usize = 64;
/// A connection serves one request, so that idle ones cannot keep a probe out for long.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

type Survey<T = Snapshot> = dyn Fn() -> BoxFuture<'static, T> + Send + Sync;

/// A survey reads the approval queue on a thread that approvals need too, and cannot be broken off. So one runs
/// at a time, however many scrapers ask and hang up.
struct Surveyor<T = Snapshot> {
    survey: Arc<Survey<T>>,
    turn: Arc<Mutex<()>>,
}

impl<T: Send + 'static> Surveyor<T> {
    async fn survey(&self) -> Option<T> {
        let turn = self.turn.clone().lock_owned().await;
        tokio::spawn((self.survey)().inspect(|_| drop(turn))).await.ok()
    }
}

/// Counting begins with the call, and serving when the future is polled. It goes on through a drain.
pub fn serve(gateway: Arc<Gateway>, listener: TcpListener, survey: Arc<Survey>) -> impl Future<Output = ()> {
    gateway.pipeline.telemetry.metrics.get_or_init(Metrics::new);
    let address = listener.local_addr().ok();
    address.inspect(|address| gateway.dialler().listeners.add(*address));
    let is_loopback = address.is_none_or(|address| address.ip().to_canonical().is_loopback());
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let surveyor = Arc::new(Surveyor { survey, turn: Arc::default() });
    async move {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (gateway, surveyor) = (gateway.clone(), surveyor.clone());
            let answer = move |request| answer(gateway.clone(), surveyor.clone(), is_loopback, request);
            tokio::spawn(async move {
                let _ = timeout(
                    CONNECTION_TIMEOUT,
                    crate::http::serve(
                        Peekable::new(Box::new(stream)),
                        false,
                        std::future::pending(),
                        answer,
                    ),
                )
                .await;
                drop(slot);
            });
        }
    }
}

async fn answer(
    gateway: Arc<Gateway>,
    surveyor: Arc<Surveyor>,
    is_loopback: bool,
    request: Request<Body>,
) -> Response {
    let is_scrape =
        request.uri().path() == "/metrics" && matches!(*request.method(), Method::GET | Method::HEAD);
    let (status, text) = match (probe(&gateway, &request), gateway.pipeline.telemetry.metrics.get()) {
        (Some((status, text)), _) => (status, text.into()),
        // A web page could otherwise read them, by rebinding its name.
        _ if is_loopback && !has_allowed_host(&request, &gateway.pipeline.settings().allowed_hosts) => {
            (StatusCode::FORBIDDEN, "the Host is neither loopback nor in `allowed_hosts`\n".into())
        }
        (None, Some(metrics)) if is_scrape => match surveyor.survey().await {
            Some(snapshot) => (StatusCode::OK, metrics.render(&gateway, &snapshot)),
            None => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n".into()),
        },
        _ => (StatusCode::NOT_FOUND, "there are only /metrics, /healthz and /readyz\n".into()),
    };
    let mut response = Response::new(body::full(text));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    headers.insert(http::header::CONNECTION, HeaderValue::from_static("close"));
    response
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn scrapers_that_hang_up_pile_no_surveys_up() {
        let begun = AtomicUsize::new(0);
        let survey = move || {
            let number = begun.fetch_add(1, Ordering::Relaxed) + 1;
            sleep(Duration::from_mins(1)).map(move |()| number).boxed()
        };
        let surveyor = Surveyor::<usize> { survey: Arc::new(survey), turn: Arc::default() };
        for _ in 0..10 {
            assert!(timeout(Duration::from_secs(1), surveyor.survey()).await.is_err());
        }
        assert_eq!(surveyor.survey().await, Some(2));
    }
}
