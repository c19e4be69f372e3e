//! One thread for each core, each with a runtime of its own. A connection stays on the one that it is given, and so
//! do its upstreams' connections, so a request never has to wake another thread.
//!
//! Each runtime is tokio's threaded kind with one worker, which can hand its work to a spare thread while a large
//! body is judged.

use std::cell::Cell;
use std::io;
use std::sync::{Arc, LazyLock};

use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::task::block_in_place;

pub(crate) const MAX_LANES: usize = 64;

static WANTED: LazyLock<usize> = LazyLock::new(|| {
    let asked = std::env::var("TOKIO_WORKER_THREADS").ok().and_then(|count| count.parse().ok());
    asked.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from).min(MAX_LANES)
});

thread_local!(static CURRENT: Cell<usize> = const { Cell::new(0) });

/// Each lane's runtime, and what its connections hold.
pub struct Lanes(Vec<(Handle, Arc<()>)>);

/// A connection's place on a lane, for as long as it lasts.
pub(crate) struct Seat(#[expect(dead_code, reason = "it is counted")] Arc<()>);

/// The number of this thread's lane. Zero for any other thread.
pub(crate) fn current() -> usize {
    CURRENT.get()
}

/// How many threads serve requests.
pub(crate) fn count() -> usize {
    if is_threaded() { *WANTED } else { 1 }
}

/// For what blocks, such as a write to disk. The lane's other tasks go on meanwhile, on a spare thread.
pub(crate) fn apart<T>(work: impl FnOnce() -> T) -> T {
    if is_threaded() { block_in_place(work) } else { work() }
}

/// Only `reeve serve` has lanes. Other commands serve one client on one thread.
pub(crate) fn is_threaded() -> bool {
    Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
}

fn runtime(number: usize) -> io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(1)
        .on_thread_start(move || CURRENT.set(number))
        .enable_all()
        .build()
}

impl Lanes {
    /// The first lane's runtime is also for all the instance's other work. The rest last as long as the process.
    pub fn start() -> io::Result<(Runtime, Lanes)> {
        let first = runtime(0)?;
        let mut lanes = vec![(first.handle().clone(), Arc::default())];
        for number in 1..*WANTED {
            lanes.push((Box::leak(Box::new(runtime(number)?)).handle().clone(), Arc::default()));
        }
        Ok((first, Lanes(lanes)))
    }

    /// Serves a connection on the lane that has fewest.
    pub(crate) fn spawn<F>(
        &self,
        stream: TcpStream,
        serve: impl FnOnce(TcpStream, Seat) -> F,
    ) -> io::Result<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let lanes = self.0.iter().enumerate();
        let (number, (lane, seats)) =
            lanes.min_by_key(|(_, (_, seats))| Arc::strong_count(seats)).expect("there is a first lane");
        let _inside = lane.enter();
        let stream = if number == current() { stream } else { TcpStream::from_std(stream.into_std()?)? };
        lane.spawn(serve(stream, Seat(seats.clone())));
        Ok(())
    }
}
