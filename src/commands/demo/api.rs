//! The notes service's web API, on loopback. It agrees to everything, and notes each request that reaches it.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;

pub(super) struct Api {
    /// The `Authorization` of each request.
    arrivals: Arc<Mutex<Vec<String>>>,
}

impl Api {
    /// It serves for as long as the runtime lasts.
    pub(super) fn start(listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let (listener, arrivals) = (TcpListener::from_std(listener)?, Arc::<Mutex<Vec<_>>>::default());
        let noted = arrivals.clone();
        let answer = move |request: Request<Incoming>| {
            let login = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
            noted.lock().push(login.unwrap_or_default().to_owned());
            std::future::ready(Ok::<_, Infallible>(Response::new("{}".to_owned())))
        };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let service = service_fn(answer.clone());
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(Api { arrivals })
    }

    /// The `Authorization` of the last request, if one has arrived since the last call.
    pub(super) fn arrival(&self) -> Option<String> {
        self.arrivals.lock().drain(..).next_back()
    }
}
