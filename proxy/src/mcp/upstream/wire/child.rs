//! A server that runs as a child process and speaks on its standard streams.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use reeve_policies::jsonrpc::Message;
use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::process::{self, Command};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::framing::{Lines, Piece};
use crate::mcp::upstream::inbox::Inbox;
use crate::mcp::upstream::{Failure, Room};
use crate::settings::{Confinement, Launched, Pending, Process, Program};

/// How long a child gets to exit after its input is closed, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
/// How long output is still read after the child has exited. A grandchild may hold the pipe open for ever.
const LAST_WORDS: Duration = Duration::from_millis(200);
const MAX_STDERR_LINE: usize = 64 << 10;

/// Leads the child's process group, and ends the whole group when its input closes. Only Reeve holds the other
/// end of that pipe, so this works after `kill -9` too, and reaches the grandchildren that `npx` and `uvx`
/// start, which a parent-death signal would not.
const WARDEN: &str = "trap '' TERM; read -r _; kill -TERM 0; sleep 1; kill -KILL 0";

pub(in crate::mcp::upstream) struct Child {
    input: mpsc::Sender<Vec<u8>>,
}

impl Child {
    pub(super) async fn start(program: &Program, inbox: &Arc<Inbox>) -> Result<Child, Failure> {
        inbox.upstream.children.admit(inbox, inbox.upstream.setup().limits.max_children)?;
        let launched = match &program.confinement {
            Confinement::None => Group::start(program, &[])?,
            Confinement::Shield(prefix) => Group::start(program, prefix)?,
            Confinement::Sandbox(launcher) => launcher.launch(program).await.map_err(Failure::new)?,
        };
        let (input, lines) = mpsc::channel(16);
        inbox.upstream.cleanup.spawn(run(launched, lines, inbox.clone()));
        Ok(Child { input })
    }

    pub(super) async fn send(&self, message: &Message) -> Result<(), Failure> {
        let mut line = message.to_line();
        line.push(b'\n');
        // If the child is gone, the inbox is about to say how it ended.
        let _ = self.input.send(line).await;
        Ok(())
    }
}

struct Group {
    id: Pid,
    warden: process::Child,
    server: process::Child,
}

impl Group {
    fn start(program: &Program, prefix: &[OsString]) -> Result<Launched, Failure> {
        let name = program.command.first().ok_or_else(|| Failure::new("it has no command"))?;
        let unstarted = |error: io::Error| Failure::Unstarted(format!("cannot start `{name}`: {error}"));
        // Behind a prefix, a missing program would only show as an exit status.
        find(name, program).map_err(unstarted)?;
        let words: Vec<OsString> =
            prefix.iter().cloned().chain(program.command.iter().map(Into::into)).collect();
        let warden = Command::new("/bin/sh")
            .args(["-c", WARDEN, "reeve-warden"])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(|error| Failure::new(format!("cannot start /bin/sh to watch over it: {error}")))?;
        let id = warden.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or_else(|| Failure::new("/bin/sh exited at once"))?;
        let mut server = Command::new(&words[0])
            .args(&words[1..])
            .env_clear()
            .envs(program.env.iter().map(|(key, value)| (key, value.expose())))
            .current_dir(&program.cwd)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(id.as_raw_pid())
            .spawn()
            .map_err(unstarted)?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (server.stdin.take(), server.stdout.take(), server.stderr.take())
        else {
            return Err(Failure::new("it has no pipes"));
        };
        let process = Box::new(Group { id, warden, server });
        Ok(Launched { stdin: Box::new(stdin), stdout: Box::new(stdout), stderr: Box::new(stderr), process })
    }
}

impl Process for Group {
    fn wait(&mut self) -> Pending<'_, String> {
        Box::pin(async {
            match self.server.wait().await {
                Ok(status) => match status.code() {
                    Some(code) => format!("it exited with status {code}"),
                    None => format!("it was ended by {status}"),
                },
                Err(error) => format!("it was lost: {error}"),
            }
        })
    }

    /// The warden is reaped last, so until then the group's id cannot be reused.
    fn stop(mut self: Box<Self>) -> Pending<'static, ()> {
        Box::pin(async move {
            for signal in [Signal::TERM, Signal::KILL] {
                let _ = timeout(GRACE, self.server.wait()).await;
                let _ = kill_process_group(self.id, signal);
            }
            // The server itself may have left the group.
            let _ = timeout(GRACE, self.server.kill()).await;
            let _ = self.warden.wait().await;
        })
    }
}

/// Whether there is such a program, in the places where `execvp` looks.
fn find(name: &str, program: &Program) -> io::Result<()> {
    let is_there = |folder: &str| access(program.cwd.join(folder).join(name), Access::EXEC_OK);
    if name.contains('/') {
        return Ok(is_there("")?);
    }
    let path =
        program.env.iter().find(|(key, _)| key == "PATH").map_or("/bin:/usr/bin", |(_, path)| path.expose());
    path.split(':').find_map(|folder| is_there(folder).ok()).ok_or(rustix::io::Errno::NOENT.into())
}

async fn run(launched: Launched, lines: mpsc::Receiver<Vec<u8>>, inbox: Arc<Inbox>) {
    let Launched { stdin, stdout, stderr, mut process } = launched;
    let limit = inbox.setup.limits.max_message_bytes;
    let logger = inbox.clone();
    let mut logs = tokio::spawn(read(stderr, MAX_STDERR_LINE, move |line| {
        match line {
            Piece::Whole(line) => logger.log("says", &String::from_utf8_lossy(&line)),
            Piece::TooLong(_) => logger.log("wrote a line to stderr that is too long to log", ""),
        }
        None
    }));
    let mut output = Box::pin(read(stdout, limit, |line| inbox.receive(line, None)));
    let how = tokio::select! {
        biased;
        () = inbox.stopped.cancelled() => None,
        () = write(stdin, lines) => None,
        () = &mut output => timeout(GRACE, process.wait()).await.ok(),
        how = process.wait() => {
            let _ = timeout(LAST_WORDS, &mut output).await;
            Some(how)
        }
    };
    inbox.fail(Failure::new(how.unwrap_or_else(|| "it closed its input or output".into())));
    process.stop().await;
    let _ = timeout(LAST_WORDS, &mut logs).await;
    logs.abort();
}

async fn read(stream: impl AsyncRead + Unpin, limit: usize, mut each: impl FnMut(Piece) -> Option<Room>) {
    let mut lines = Lines::new(stream, limit);
    while let Ok(Some(line)) = lines.next().await {
        OptionFuture::from(each(line)).await;
        // A buffer full of short lines must not keep other calls from running.
        tokio::task::coop::consume_budget().await;
    }
}

async fn write(mut stdin: impl AsyncWrite + Unpin, mut lines: mpsc::Receiver<Vec<u8>>) {
    while let Some(line) = lines.recv().await
        && stdin.write_all(&line).await.is_ok()
    {}
    // The child is most likely on its way out. Its last replies and its exit status say more than this does.
    tokio::time::sleep(GRACE).await;
}
