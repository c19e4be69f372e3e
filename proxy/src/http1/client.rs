//! Sends one request on a connection to an upstream.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use hyper::body::{Frame, SizeHint};
use tokio::time::timeout;

use super::decode::Decoder;
use super::encode::{Outgoing, Unsent};
use super::feed::Feed;
use super::head::{self, Head};
use super::{Connection, Fault};
use crate::http::body::{self, Body, Error};
use crate::http::switch;

/// For the rest of a request whose response has ended.
const LATE_UPLOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// A request on its way out, which its server may answer before it has all.
enum Upload {
    Sending(Outgoing),
    Sent,
    /// The server has stopped reading. It may have said why.
    Refused(std::io::Error),
}

/// A response's body, which is read as it is polled.
struct Download<K: FnOnce(Box<Connection>)> {
    /// None once the body has ended.
    server: Option<Box<Connection>>,
    decoder: Decoder,
    keep: Option<K>,
}

/// `keep` gets the connection back when the response has been read, if it is fit for another request.
pub(crate) async fn send(
    mut server: Box<Connection>,
    request: &mut Request<Body>,
    keep: impl FnOnce(Box<Connection>) + Send + Unpin + 'static,
) -> Result<Response<Body>, Error> {
    let method = request.method().clone();
    let mut upload = Upload::Sending(Outgoing::request(&mut server, request));
    let Head { message: mut response, decoder, keeps_alive, .. } =
        poll_fn(|cx| upload.poll_response(cx, &mut server, &method)).await?;
    if head::ends_http(&method, response.status()) {
        poll_fn(|cx| upload.poll(cx, &mut server)).await?;
        switch::attach(&mut response, server.into_stream());
        return Ok(response);
    }
    let keep = keeps_alive.then_some(|mut server: Box<Connection>| {
        server.rest();
        keep(server);
    });
    *response.body_mut() = if !matches!(upload, Upload::Sent) {
        both_ways(server, upload, decoder, keep)
    } else if let Some(whole) = server.take_whole(decoder) {
        if let Some(keep) = keep {
            keep(server);
        }
        Body::Whole(whole)
    } else {
        body::boxed(Download { server: Some(server), decoder, keep })
    };
    Ok(response)
}

/// The rest of the request must not wait for whoever reads the response, so the connection gets a task of its own.
fn both_ways(
    mut server: Box<Connection>,
    mut upload: Upload,
    decoder: Decoder,
    keep: Option<impl FnOnce(Box<Connection>) + Send + 'static>,
) -> Body {
    let (mut feed, body) = Feed::new(decoder);
    tokio::spawn(async move {
        let is_read = poll_fn(|cx| match upload.poll(cx, &mut server) {
            Poll::Ready(Err(_)) => Poll::Ready(false),
            _ => feed.poll(cx, &mut server),
        });
        if is_read.await
            && timeout(LATE_UPLOAD_TIMEOUT, poll_fn(|cx| upload.poll_while_heard(cx, &mut server)))
                .await
                .is_ok()
            && let (Upload::Sent, Some(keep)) = (upload, keep)
        {
            keep(server);
        }
    });
    body
}

impl Upload {
    /// An error if the request's own body has broken.
    fn poll(&mut self, cx: &mut Context<'_>, server: &mut Connection) -> Poll<Result<(), Error>> {
        if let Upload::Sending(request) = self {
            *self = match ready!(request.poll_send(cx, server)) {
                Ok(()) => Upload::Sent,
                Err(Unsent::Stream(error)) => Upload::Refused(error),
                Err(Unsent::Body(error)) => return Poll::Ready(Err(error)),
            };
        }
        Poll::Ready(Ok(()))
    }

    /// After the response. A server that then closes its side, or says more, is no longer listening.
    fn poll_while_heard(&mut self, cx: &mut Context<'_>, server: &mut Connection) -> Poll<()> {
        match self.poll(cx, server) {
            Poll::Pending if !server.has_input() => server.poll_fill(cx).map(drop),
            _ => Poll::Ready(()),
        }
    }

    /// Goes on sending until there is a final response. Interim ones are dropped.
    fn poll_response(
        &mut self,
        cx: &mut Context<'_>,
        server: &mut Connection,
        method: &Method,
    ) -> Poll<Result<Head<Response<Body>>, Error>> {
        let _ = self.poll(cx, server)?;
        loop {
            let head = match (ready!(server.poll_head(cx, |bytes| head::response(bytes, method))), &*self) {
                (Err(Fault::Closed), Upload::Refused(error)) => Err(error.to_string())?,
                (head, _) => head?,
            };
            let status = head.message.status();
            if !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS {
                return Poll::Ready(Ok(head));
            }
        }
    }
}

impl<K: FnOnce(Box<Connection>)> Download<K> {
    fn release_if_done(&mut self) {
        let server = self.server.take_if(|_| self.decoder == Decoder::Done);
        if let Some((server, keep)) = server.and_then(|server| Some((server, self.keep.take()?))) {
            keep(server);
        }
    }
}

/// If the rest has come already, the connection need not be lost with it.
impl<K: FnOnce(Box<Connection>)> Drop for Download<K> {
    fn drop(&mut self) {
        if let Some(server) = &mut self.server {
            while let Ok(Some(_)) = server.take_frame(&mut self.decoder) {}
        }
        self.release_if_done();
    }
}

impl<K: FnOnce(Box<Connection>) + Unpin> hyper::body::Body for Download<K> {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let this = self.get_mut();
        let Some(server) = &mut this.server else { return Poll::Ready(None) };
        let frame = ready!(server.poll_frame(cx, &mut this.decoder)).inspect_err(|_| this.keep = None)?;
        this.release_if_done();
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.decoder == Decoder::Done
    }

    fn size_hint(&self) -> SizeHint {
        self.decoder.size_hint()
    }
}
