//! A connection that stops being HTTP, after a `CONNECT` or a `101`. Its stream travels with the response.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Response;
use crate::dial::Stream;

/// An extension must be `Clone` and `Sync`, and these are neither.
type Parcel<T> = Arc<Mutex<Option<T>>>;

/// The client's stream, once it has been sent this response.
pub(crate) fn inherit(response: &mut Response) -> oneshot::Receiver<Stream> {
    let (heir, stream) = oneshot::channel();
    put(response, heir);
    stream
}

/// Who is to have the client's stream after this response.
pub(crate) fn heir(response: &mut Response) -> Option<oneshot::Sender<Stream>> {
    take(response)
}

/// Puts an upstream's stream in the response that gives it up.
pub(crate) fn attach(response: &mut Response, upstream: Stream) {
    put(response, upstream);
}

pub(crate) fn detach(response: &mut Response) -> Option<Stream> {
    take(response)
}

fn put<T: Send + 'static>(response: &mut Response, content: T) {
    response.extensions_mut().insert(Parcel::new(Mutex::new(Some(content))));
}

fn take<T: Send + 'static>(response: &mut Response) -> Option<T> {
    response.extensions_mut().remove::<Parcel<T>>()?.lock().take()
}
