//! One thread for each core, each with a runtime of its own. A connection stays on the one that it is given, and so
//! do its upstreams' connections, so a request never has to wake another thread.
//!
//! A lane is filled before the next is used. Requests that share one share its audit writes, its upstream connections
//! and the processor's caches, which saves a sixth of their CPU.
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
/// With a small request on each of so many connections, the last waits about a millisecond for the others.
const SEATS: usize = 32;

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

    /// The first lane with room, or else the one with fewest connections. For those that are spread, only an empty
    /// lane has room.
    fn choose(&self, is_spread: bool) -> usize {
        let (room, taken) =
            (if is_spread { 1 } else { SEATS }, |at: &usize| Arc::strong_count(&self.0[*at].1) - 1);
        let lanes = 0..self.0.len();
        lanes.clone().find(|at| taken(at) < room).or_else(|| lanes.min_by_key(taken)).unwrap_or_default()
    }

    pub(crate) fn spawn<F>(
        &self,
        stream: TcpStream,
        is_spread: bool,
        serve: impl FnOnce(TcpStream, Seat) -> F,
    ) -> io::Result<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let number = self.choose(is_spread);
        let (lane, seats) = &self.0[number];
        let _inside = lane.enter();
        let stream = if number == current() { stream } else { TcpStream::from_std(stream.into_std()?)? };
        lane.spawn(serve(stream, Seat(seats.clone())));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_lane_is_filled_before_the_next_and_full_ones_share_the_rest() {
        let lanes = Lanes((0..3).map(|_| (Handle::current(), Arc::default())).collect());
        let seat = |is_spread| {
            let number = lanes.choose(is_spread);
            (number, Seat(lanes.0[number].1.clone()))
        };
        let numbers = |seats: &[(usize, Seat)]| seats.iter().map(|it| it.0).collect::<Vec<_>>();
        assert_eq!(numbers(&[true; 5].map(seat)), [0, 1, 2, 0, 1]);

        let mut seats = Vec::from([false; 100].map(seat));
        assert_eq!(numbers(&seats), [&[0; 32][..], &[1; 32], &[2; 32], &[0, 1, 2, 0]].concat());
        seats.drain(32..34);
        assert_eq!(numbers(&[false; 4].map(seat)), [1, 1, 1, 2]);
    }
}
