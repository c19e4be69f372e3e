//! Input past each limit is refused under a cap on memory and CPU, and a noisy caller leaves room for a quiet one.

mod approvals;
mod backends;
mod http2;
mod messages;
mod operator;
mod policies;
mod proofs;
mod queues;
mod requests;
mod servers;
mod shares;
mod telemetry;
mod waits;

use std::process::{Command, Stdio};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::egress::stage::ask;
use crate::support::{Process, in_time, words};

const TOO_MANY: i64 = -31429;

/// The same command, after the shell's `ulimit` with these words.
fn under_ulimit(limit: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit {limit} && exec \"$@\""), "sh"]).args(words(command));
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))).env_remove("REEVE_LOG");
    shell.current_dir(command.get_current_dir().unwrap()).stdin(Stdio::null());
    shell
}

/// The soft limit that is in force, by its name in `/proc`.
fn limit_of(process: &Process, name: &str) -> String {
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", process.pid())).unwrap();
    limits.split_once(name).unwrap().1.split_whitespace().next().unwrap().into()
}

/// A server that takes connections and never answers, and its URL.
async fn silent_server() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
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
