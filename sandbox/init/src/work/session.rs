//! One command in the sandbox, from its start to the last byte of its output.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::atomic::Ordering;

use reeve_init::channel::{Channel, Incoming, Side, Stream};
use reeve_init::message::{self, Control, End, Launch, Report};
use rustix::process::{Pid, Signal, WaitStatus};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;

use super::Sandbox;
use super::streams::{self, Pipe, Streams};
use crate::sys::Group;

/// The most that a pipe holds. Output past it, after a command's end, is from something that it left running.
const MAX_LEFT_IN_PIPE: usize = 1 << 20;

pub(super) async fn serve(sandbox: &Sandbox, stream: Stream, is_main: bool) -> io::Result<()> {
    let (input, output) = tokio::io::split(stream);
    let (_, incoming, driver) = Channel::new(Side::Inside, input, output);
    // The driver goes on until the client hangs up, which it does once it has everything.
    tokio::join!(driver, attend(sandbox, incoming, is_main)).1
}

async fn attend(sandbox: &Sandbox, mut incoming: Incoming, is_main: bool) -> io::Result<()> {
    let mut next = async || incoming.recv().await.ok_or(io::ErrorKind::UnexpectedEof);
    let (mut control, mut input, output, errors) =
        (next().await?, next().await?, next().await?, next().await?);
    let launch: Launch = message::receive(&mut control).await?;
    let (controls, mut reports) = tokio::io::split(control);
    let group = match (launch.terminal, is_main) {
        (None, _) => Group::Detached,
        (Some(_), false) => Group::Leader,
        (Some(_), true) => Group::Foreground,
    };
    let started = async {
        let (streams, [input, output, errors]) = Streams::open(&launch, is_main)?;
        let processes = sandbox.processes.clone();
        let spawn = move |mut command: Command| {
            command.stdin(input).stdout(output).stderr(errors);
            processes.spawn(command)
        };
        io::Result::Ok((streams, sandbox.launcher.launch(launch, group, spawn).await?))
    };
    let (mut streams, (child, mut statuses)) = match started.await {
        Ok(started) => started,
        Err(error) => {
            if is_main {
                sandbox.processes.end_all();
            }
            let end = if error.kind() == io::ErrorKind::NotFound { End::NotFound } else { End::NotStarted };
            return message::send(&mut reports, &Report::Ended(end(error.to_string()))).await;
        }
    };
    let feeding = tokio::spawn(async move { tokio::io::copy(&mut input, &mut streams.input).await });
    let (ended, has_ended) = watch::channel(false);
    let living = async {
        let steering = steer(sandbox, child, controls, streams.terminal, is_main);
        let waiting = async {
            loop {
                match statuses.recv().await {
                    Some(status) if !status.stopped() => return Some(status),
                    Some(_) => drop(message::send(&mut reports, &Report::Suspended).await),
                    None => return None,
                }
            }
        };
        let status = tokio::select! { status = waiting => status, () = steering => None };
        if is_main {
            sandbox.processes.end_all();
        }
        ended.send_replace(true);
        if is_main {
            sandbox.watch.drain().await;
        }
        let end = if sandbox.timed_out.load(Ordering::Relaxed) { End::TimedOut } else { describe(status) };
        message::send(&mut reports, &Report::Ended(end)).await
    };
    let (reported, ..) = tokio::join!(
        living,
        pump(Some(streams.output), output, has_ended.clone()),
        pump(streams.errors, errors, has_ended.clone())
    );
    feeding.abort();
    reported
}

fn describe(status: Option<WaitStatus>) -> End {
    match status.and_then(WaitStatus::exit_status) {
        Some(code) => End::Exited(code as u8),
        None => End::Killed(status.and_then(WaitStatus::terminating_signal).unwrap_or(libc::SIGKILL) as u8),
    }
}

/// Passes on resizes and signals. Never returns.
async fn steer(
    sandbox: &Sandbox,
    child: Pid,
    mut controls: impl AsyncRead + Unpin,
    terminal: Option<OwnedFd>,
    is_main: bool,
) {
    let signal = |signal| sandbox.processes.signal(child, signal);
    let from_client = async {
        while let Ok(control) = message::receive(&mut controls).await {
            match control {
                Control::Resize(size) => {
                    drop(terminal.as_ref().map(|terminal| streams::resize(terminal, size)))
                }
                Control::Signal(number) => Signal::from_named_raw(number).into_iter().for_each(signal),
            }
        }
        [Signal::HUP, Signal::CONT].into_iter().for_each(signal);
    };
    let from_sandbox = async {
        if is_main {
            sandbox.stopping.notified().await;
            [Signal::TERM, Signal::CONT].into_iter().for_each(signal);
        }
    };
    tokio::join!(from_client, from_sandbox, std::future::pending::<()>());
}

/// If the client stops reading, the pipe closes and the command gets `SIGPIPE`.
async fn pump(
    pipe: Option<Pipe>,
    mut stream: Stream,
    mut has_ended: watch::Receiver<bool>,
) -> io::Result<()> {
    let Some(mut pipe) = pipe else { return Ok(()) };
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = tokio::select! {
            biased;
            _ = has_ended.changed() => break,
            count = pipe.read(&mut buffer) => count?,
        };
        if count == 0 {
            return Ok(());
        }
        stream.write_all(&buffer[..count]).await?;
    }
    let mut left = MAX_LEFT_IN_PIPE;
    while left > 0
        && let Ok(count @ 1..) = pipe.read_now(&mut buffer)
    {
        stream.write_all(&buffer[..count]).await?;
        left = left.saturating_sub(count);
    }
    Ok(())
}
