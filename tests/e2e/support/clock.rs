//! Long waits in no time. libfaketime adds an offset to every clock of a process, and a test raises that.

use std::path::PathBuf;
use std::pin::pin;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::programs::LIBFAKETIME;
use super::{Process, Rig, eventually, is_at_rest};

/// A wait is gone through in tenths, and has this many to end in.
const STEPS: u32 = 13;

pub(crate) struct Clock {
    file: PathBuf,
    pid: Pid,
    offset: Duration,
    /// When the last wait ended, and the offset then.
    mark: (Instant, Duration),
}

impl Rig {
    /// One whose processes need a [`Clock`].
    pub(crate) fn with_clock() -> Self {
        let mut rig = Rig::new();
        rig.variables = vec![
            ("LD_PRELOAD", LIBFAKETIME.clone()),
            ("FAKETIME_TIMESTAMP_FILE", rig.write("clock", "+0").display().to_string()),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("NO_FAKE_STAT", "1".into()),
        ];
        rig
    }
}

impl Clock {
    /// Make it before the wait begins.
    pub(crate) fn of(rig: &Rig, process: &Process) -> Self {
        let pid = Pid::from_raw(process.pid().cast_signed()).unwrap();
        Clock { file: rig.path("clock"), pid, offset: Duration::ZERO, mark: (Instant::now(), Duration::ZERO) }
    }

    /// Checks that a wait, which has begun since the last one ended, lasts so many seconds.
    pub(crate) async fn times<T>(&mut self, seconds: u64, end: impl Future<Output = T>) -> T {
        let (limit, mut steps, end) = (Duration::from_secs(seconds), 0, pin!(end));
        let what = format!("the end of a wait of {seconds} s");
        let stepping = eventually(&what, async || {
            if steps < STEPS && is_at_rest(self.pid.as_raw_pid().cast_unsigned()) {
                self.advance(limit / 10);
                steps += 1;
            }
            None
        });
        let outcome = tokio::select! { biased; outcome = end => outcome, never = stepping => never };
        let (since, offset) = std::mem::replace(&mut self.mark, (Instant::now(), self.offset));
        let waited = since.elapsed() + self.offset - offset;
        // It may have begun a step before the last one's end was seen.
        assert!(waited + limit / 5 >= limit, "a wait of {seconds} s ended after {waited:?}");
        outcome
    }

    /// Lets time pass that is no part of the next wait.
    pub(crate) fn skip(&mut self, time: Duration) {
        self.advance(time);
        self.mark = (Instant::now(), self.offset);
    }

    fn advance(&mut self, time: Duration) {
        self.offset += time;
        let draft = self.file.with_extension("new");
        std::fs::write(&draft, format!("+{:.3}", self.offset.as_secs_f64())).unwrap();
        std::fs::rename(draft, &self.file).unwrap();
        // A stop breaks off every `epoll_wait`, after which the timers are looked at again.
        kill_process(self.pid, Signal::STOP).unwrap();
        waitid(WaitId::Pid(self.pid), WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
            .unwrap();
        kill_process(self.pid, Signal::CONT).unwrap();
    }
}

impl Drop for Clock {
    /// The library leaves these behind when its process is killed.
    fn drop(&mut self) {
        for name in ["faketime_shm", "sem.faketime_sem"] {
            std::fs::remove_file(format!("/dev/shm/{name}_{}", self.pid.as_raw_pid())).ok();
        }
    }
}
