//! Serves an agent's requests on one connection, one after another.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::maybe_done;
use http::{Method, Request, Response, StatusCode, Version};
use tokio::time::{Instant, sleep, timeout};

use super::encode::{Outgoing, Terms};
use super::feed::Feed;
use super::head::{self, Head};
use super::{Connection, Fault};
use crate::http::body::Body;
use crate::http::{HEAD_TIMEOUT, switch};

/// How long a client that is being hung up on is still read, so that no reset takes its response away.
pub(crate) const LINGER: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
enum Parting {
    AtOnce,
    /// Closing a socket that has unread bytes resets it, and its client may then never see the last response.
    Lingering,
}

/// What the client sends while its request is being answered.
struct Intake {
    /// None once the body has ended, well or badly.
    feed: Option<Feed>,
    is_spoilt: bool,
    owes_continue: bool,
}

/// Once `closing` returns, the request under way is finished and no more are taken. A request whose client has gone
/// is dropped.
pub(crate) async fn serve<F: Future<Output = Response<Body>>>(
    mut client: Connection,
    closing: impl Future<Output = ()>,
    answer: impl Fn(Request<Body>) -> F,
) {
    let (mut closing, mut idle) = (pin!(maybe_done(closing)), pin!(sleep(HEAD_TIMEOUT)));
    let parting = loop {
        let next = poll_fn(|cx| match client.poll_head(cx, head::request) {
            Poll::Pending if idle.as_mut().poll(cx).is_ready() || closing.as_mut().poll(cx).is_ready() => {
                Poll::Ready(Err(Fault::Closed))
            }
            polled => polled,
        });
        let (mut intake, mut terms, request) = match next.await {
            Ok(head) => open(&mut client, head),
            Err(fault) => break refuse(&mut client, &fault),
        };
        let Some(mut response) = intake.until_answered(&mut client, pin!(answer(request))).await else {
            return;
        };
        let is_closing = poll_fn(|cx| Poll::Ready(closing.as_mut().poll(cx).is_ready())).await;
        terms.keeps_alive &= !is_closing && !intake.is_spoilt;
        let heir = switch::heir(&mut response).filter(|_| head::ends_http(&terms.method, response.status()));
        let mut outgoing = Outgoing::response(&mut client, &mut response, &mut terms);
        drop(response);
        if !poll_fn(|cx| intake.poll_sent(cx, &mut client, &mut outgoing)).await {
            return;
        }
        idle.as_mut().reset(Instant::now() + HEAD_TIMEOUT);
        let is_last = !terms.keeps_alive && heir.is_none();
        // The end of the stream may be what ends the response, and the client may be waiting for that.
        let mut owes_end = is_last && intake.feed.is_some();
        poll_fn(|cx| {
            owes_end = owes_end && client.poll_shutdown(cx).is_pending();
            if intake.poll_body(cx, &mut client).is_pending() {
                ready!(idle.as_mut().poll(cx));
                intake.is_spoilt = true;
            }
            Poll::Ready(())
        })
        .await;
        match heir {
            _ if intake.is_spoilt || is_last && client.has_input() => break Parting::Lingering,
            _ if is_last => break Parting::AtOnce,
            Some(heir) => return drop(heir.send(client.into_stream())),
            None => client.rest(),
        }
    };
    let closed = async {
        if poll_fn(|cx| client.poll_shutdown(cx)).await.is_ok() && parting == Parting::Lingering {
            let _ = timeout(LINGER, poll_fn(|cx| client.poll_discard(cx))).await;
        }
    };
    let _ = Box::pin(timeout(HEAD_TIMEOUT, closed)).await;
}

fn open(client: &mut Connection, head: Head<Request<Body>>) -> (Intake, Terms, Request<Body>) {
    let Head { message: mut request, decoder, keeps_alive, expects_continue, takes_trailers } = head;
    let mut intake = Intake { feed: None, is_spoilt: false, owes_continue: expects_continue };
    *request.body_mut() = client.take_whole(decoder).map(Body::Whole).unwrap_or_else(|| {
        let (feed, body) = Feed::new(decoder);
        intake.feed = Some(feed);
        body
    });
    let (method, version) = (request.method().clone(), request.version());
    (intake, Terms { method, version, takes_trailers, keeps_alive }, request)
}

/// Answers what could not be read as a request, if there is anyone to tell.
fn refuse(client: &mut Connection, fault: &Fault) -> Parting {
    let mut response = Response::default();
    *response.status_mut() = match fault {
        Fault::Closed | Fault::Io(_) => return Parting::AtOnce,
        Fault::Malformed(_) => StatusCode::BAD_REQUEST,
        Fault::HeadTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
        Fault::TargetTooLong => StatusCode::URI_TOO_LONG,
    };
    let (method, version) = (Method::GET, Version::HTTP_11);
    Outgoing::response(
        client,
        &mut response,
        &mut Terms { method, version, takes_trailers: false, keeps_alive: false },
    );
    Parting::Lingering
}

impl Intake {
    /// None if the client has gone.
    fn until_answered<F: Future>(
        &mut self,
        client: &mut Connection,
        mut answering: Pin<&mut F>,
    ) -> impl Future<Output = Option<F::Output>> {
        poll_fn(move |cx| {
            if let Poll::Ready(response) = answering.as_mut().poll(cx) {
                // To learn whether the body has been dropped.
                let _ = self.poll_body(cx, client);
                return Poll::Ready(Some(response));
            }
            let gone = self.poll_gone(cx, client);
            if self.owes_continue && self.feed.as_ref().is_some_and(Feed::is_starved) {
                self.owes_continue = false;
                client.output().extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
            }
            match client.poll_flush(cx) {
                Poll::Ready(Err(_)) => Poll::Ready(None),
                _ => gone.map(|()| None),
            }
        })
    }

    /// Whether all of the response was sent.
    fn poll_sent(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut Connection,
        response: &mut Outgoing,
    ) -> Poll<bool> {
        match response.poll_send(cx, client) {
            Poll::Ready(Ok(())) => Poll::Ready(true),
            Poll::Ready(Err(_)) => {
                // What came before the break is passed on, if that takes no wait.
                let _ = client.poll_flush(cx);
                Poll::Ready(false)
            }
            Poll::Pending => self.poll_gone(cx, client).map(|()| false),
        }
    }

    /// Feeds the request's body to its reader, until either is done.
    fn poll_body(&mut self, cx: &mut Context<'_>, client: &mut Connection) -> Poll<()> {
        if let Some(feed) = &mut self.feed {
            self.is_spoilt = !ready!(feed.poll(cx, client));
            self.feed = None;
        }
        Poll::Ready(())
    }

    /// The same, and then waits for the end of the stream. Once the next request has begun, nothing more is read.
    fn poll_gone(&mut self, cx: &mut Context<'_>, client: &mut Connection) -> Poll<()> {
        ready!(self.poll_body(cx, client));
        if self.is_spoilt || client.has_input() || ready!(client.poll_fill(cx)).unwrap_or(false) {
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}
