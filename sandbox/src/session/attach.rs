//! Runs a command in a sandbox as if it were this process: its streams, its terminal and its signals.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::time::Duration;

use reeve_init::channel::Stream;
use reeve_init::message::{self, Control, End, Launch, Report, Terminal};
use rustix::process::{Signal, getpid, kill_process};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::terminal::{self, Raw};
use super::{Life, Session};

const PASSED_ON: [Signal; 6] =
    [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2];
const BUFFER: usize = 64 << 10;
const FOREGROUND_POLL: Duration = Duration::from_millis(100);

enum Event {
    Signal(Signal),
    Report(io::Result<Report>),
}

/// `stream` leads to the init. Returns when the command has ended and all its output is written.
pub async fn attach(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    command: Vec<OsString>,
    env: Vec<(String, String)>,
    is_main: bool,
) -> io::Result<End> {
    let is_input = io::stdin().is_terminal() && !terminal::is_in_background();
    let terminal = terminal::size().map(|size| Terminal { size, is_input });
    let is_raw = terminal.is_some() && is_input;
    let (mut tasks, (events, mut queue)) = (JoinSet::new(), mpsc::channel(16));
    // A raw terminal sends Ctrl-Z as a byte, and the workload's own terminal makes a signal of it.
    for kind in PASSED_ON.into_iter().chain([Signal::WINCH]).chain((!is_raw).then_some(Signal::TSTP)) {
        let (mut signals, events) = (signal(SignalKind::from_raw(kind.as_raw()))?, events.clone());
        tasks.spawn(async move {
            while signals.recv().await.is_some() && events.send(Event::Signal(kind)).await.is_ok() {}
        });
    }
    let raw = is_raw.then(Raw::enter).transpose()?;
    let launch = Launch { command, env, folder: None, terminal, merge_errors: terminal::has_one_output() };
    let Session { input, output, errors, life } = Session::start(stream, &launch, is_main).await?;
    let Life { control, _driver } = life;
    let (mut reports, controls) = tokio::io::split(control);
    tasks.spawn(feed(input));
    tasks.spawn(async move {
        let mut goes_on = true;
        while goes_on {
            let report = message::receive(&mut reports).await;
            goes_on = matches!(report, Ok(Report::Suspended));
            let _ = events.send(Event::Report(report)).await;
        }
    });
    let showing =
        async { tokio::try_join!(show(output, tokio::io::stdout()), show(errors, tokio::io::stderr())) };
    let mut showing = JoinSet::from_iter([showing]);
    let mut steering = Steering { controls, raw, is_suspending: false };
    let end = steering.run(&mut queue).await?;
    // Whoever reads the output may never take the rest, so a signal still ends this.
    loop {
        tokio::select! {
            Some(shown) = showing.join_next() => return shown?.map(|_| end),
            Some(Event::Signal(signal)) = queue.recv() => if PASSED_ON.contains(&signal) {
                return Ok(End::Killed(signal.as_raw() as u8));
            }
        }
    }
}

async fn feed(mut input: Stream) {
    while terminal::is_in_background() {
        tokio::time::sleep(FOREGROUND_POLL).await;
    }
    let _ = tokio::io::copy_buf(&mut BufReader::with_capacity(BUFFER, tokio::io::stdin()), &mut input).await;
}

/// If nobody reads it any more, the stream is dropped and the command gets `SIGPIPE`.
async fn show(stream: Stream, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let copied = tokio::io::copy(&mut BufReader::with_capacity(BUFFER, stream), &mut to).await;
    match copied {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
        _ => Ok(()),
    }
}

struct Steering<W> {
    controls: W,
    raw: Option<Raw>,
    /// The operator has asked for it. A workload that stops itself must not stop a script's Reeve.
    is_suspending: bool,
}

impl<W: AsyncWrite + Unpin> Steering<W> {
    async fn run(&mut self, events: &mut mpsc::Receiver<Event>) -> io::Result<End> {
        loop {
            match events.recv().await.ok_or(io::ErrorKind::UnexpectedEof)? {
                Event::Signal(Signal::WINCH) => self.resize().await,
                Event::Signal(Signal::TSTP) => {
                    self.is_suspending = true;
                    self.signal(Signal::STOP).await;
                }
                Event::Signal(signal) => self.signal(signal).await,
                Event::Report(report) => match report? {
                    Report::Ended(end) => return Ok(end),
                    Report::Suspended if self.raw.is_some() || self.is_suspending => self.suspend().await?,
                    Report::Suspended => {}
                },
            }
        }
    }

    /// Gives the terminal back to the shell, until that says `fg`.
    async fn suspend(&mut self) -> io::Result<()> {
        let was_raw = self.raw.take().is_some();
        kill_process(getpid(), if was_raw { Signal::TSTP } else { Signal::STOP })?;
        (self.raw, self.is_suspending) = (was_raw.then(Raw::enter).transpose()?, false);
        self.resize().await;
        self.signal(Signal::CONT).await;
        Ok(())
    }

    async fn resize(&mut self) {
        if let Some(size) = terminal::size() {
            self.send(Control::Resize(size)).await;
        }
    }

    async fn signal(&mut self, signal: Signal) {
        self.send(Control::Signal(signal.as_raw())).await;
    }

    async fn send(&mut self, control: Control) {
        // If the command has just ended, its report is on the way.
        let _ = message::send(&mut self.controls, &control).await;
    }
}
