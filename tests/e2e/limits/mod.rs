//! Input past each limit is refused under a cap on memory and CPU, and a noisy caller leaves room for a quiet one.

mod approvals;
mod http2;
mod messages;
mod operator;
mod policies;
mod requests;
mod servers;
mod shares;
mod waits;

use std::process::{Command, Stdio};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::egress::stage::ask;
use crate::support::{Process, Reeve, in_time, words};

/// What a process may add to its data, and the CPU time that it gets. Past either, it dies.
const MEMORY_BYTES: u64 = 192 << 20;
const CPU_SECONDS: u64 = 30;

const TOO_MANY: i64 = -31429;

fn cap(process: &Process) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
    let data = status.lines().find_map(|line| line.strip_prefix("VmData:")).unwrap();
    let data = data.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10;
    for (resource, most) in
        [(Resource::Data, data + MEMORY_BYTES), (Resource::Cpu, CPU_SECONDS), (Resource::Core, 0)]
    {
        let limit = Rlimit { current: Some(most), maximum: Some(most) };
        prlimit(Pid::from_raw(process.pid().cast_signed()), resource, limit).unwrap();
    }
}

/// The same command, after the shell's `ulimit` with each of these.
fn under_ulimit(limits: &[String], command: &Command) -> Command {
    let script: String = limits.iter().map(|limit| format!("ulimit {limit} && ")).collect();
    let mut shell = Command::new("sh");
    shell.args(["-c", &(script + "exec \"$@\""), "sh"]).args(words(&command));
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))).env_remove("REEVE_LOG");
    shell.current_dir(command.get_current_dir().unwrap()).stdin(Stdio::null());
    shell
}

/// The status and body of the response, which may come before all of the request is sent.
async fn exchange(stream: impl AsyncRead + AsyncWrite + Unpin, request: &[u8]) -> (u16, String) {
    let (reader, mut writer) = tokio::io::split(stream);
    let sending = async {
        writer.write_all(request).await.ok();
        writer.flush().await.ok();
        std::future::pending().await
    };
    let reading = async {
        let mut reader = tokio::io::join(reader, tokio::io::sink());
        let head = ask(&mut reader, "").await;
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        in_time("the body", reader.read_exact(&mut body)).await.unwrap();
        (head[9..12].parse().unwrap(), String::from_utf8(body).unwrap())
    };
    tokio::select! { response = reading => response, never = sending => never }
}

/// `headers` are whole lines.
fn post(path: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let length = body.as_ref().len();
    let head =
        format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{headers}");
    [format!("{head}Content-Length: {length}\r\n\r\n").as_bytes(), body.as_ref()].concat()
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    format!("[{}]", (0..count).map(item).collect::<Vec<_>>().join(","))
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}
