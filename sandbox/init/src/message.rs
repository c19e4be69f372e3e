//! The messages that begin a stream. Each is JSON, after its length as four big-endian bytes.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Above the longest command line that Linux takes, as JSON.
const MAX_MESSAGE_BYTES: u32 = 16 << 20;
const MAX_CALL_BYTES: u32 = 64 << 10;
/// Of one sandbox. Past it, callers wait their turn.
pub const MAX_CALLS: usize = 256;
/// Of one sandbox, to the outside. Past it, `connect` fails with `ENOBUFS`.
pub const MAX_CONNECTIONS: u32 = 4096;
/// How long what a workload sent just before its end may take to leave.
pub const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

/// The first words of an init that has come in an image, and so may be of another build than its supervisor.
pub fn greeting() -> String {
    const PROTOCOL: u64 =
        fingerprint(&[include_bytes!("message.rs"), include_bytes!("plan.rs"), include_bytes!("carry.rs")]);
    format!("reeve-init {} {PROTOCOL:016x}", env!("CARGO_PKG_VERSION"))
}

/// FNV-1a.
const fn fingerprint(mut sources: &[&[u8]]) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    while let [source, later @ ..] = sources {
        let mut at = 0;
        while at < source.len() {
            (hash, at) = ((hash ^ source[at] as u64).wrapping_mul(0x100_0000_01b3), at + 1);
        }
        sources = later;
    }
    hash
}

/// The init's answer to its plan.
#[derive(Debug, Serialize, Deserialize)]
pub enum Started {
    Ready(Found),
    /// The host refuses namespaces, or what must be done in them. A plan with no view may still work.
    NoNamespaces(String),
    Failed(String),
}

/// What the init finds around itself. An engine may accept a setting, and not apply it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Found {
    /// 0 when there is no Landlock.
    pub landlock_abi: u32,
    /// The grants that lead nowhere.
    pub missing: Vec<PathBuf>,
    /// In an image, the limits of its control group.
    pub memory_bytes: Option<u64>,
    pub processes: Option<u64>,
    /// In an image, whether its users are others on the host.
    pub has_user_namespace: bool,
}

/// Begins a stream that the supervisor opens.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The stream is a channel of its own, on which the client opens four streams. The first takes a [`Launch`]
    /// and [`Control`]s, and gives [`Report`]s. The others are standard input, output and error.
    Session {
        /// The sandbox ends with its main session.
        is_main: bool,
    },
    /// The stream is joined to this port of the sandbox's loopback.
    Dial(u16),
    /// Asks every process to end, and ends them after this many milliseconds.
    Stop { grace_millis: u64 },
    /// Ends every process, and sends what they changed in their copy of the working folder. See [`crate::carry`].
    Collect,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<OsString>,
    /// On top of the plan's.
    pub env: Vec<(String, String)>,
    /// Where it starts, if not in the working folder.
    pub folder: Option<PathBuf>,
    /// With one, standard output is a terminal.
    pub terminal: Option<Terminal>,
    /// Errors go where the output goes, so that the two stay in order.
    pub merge_errors: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Terminal {
    pub size: Size,
    /// Standard input is the terminal too.
    pub is_input: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Control {
    Resize(Size),
    /// By Linux's number.
    Signal(i32),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// By job control. It goes on at `SIGCONT`.
    Suspended,
    /// Its output may still be on the way. The stream of reports ends after that.
    Ended(End),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exited(u8),
    Killed(u8),
    TimedOut,
    NotFound(String),
    NotStarted(String),
}

/// Begins a stream that the init opens. The answer is a `Result<(), Refused>`, and after `Ok` come the connection's bytes.
///
/// On a line, which only a plan that `hands_over` has, its socket comes instead, and then the next call.
#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    Connect {
        host: String,
        port: u16,
        program: Result<Program, String>,
    },
    Gateway {
        program: Result<Program, String>,
    },
    /// Only tells of a refusal, and its answer is not waited for.
    RefusedSocket {
        path: String,
    },
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Refused {
    ByPolicy,
    /// It is allowed, and the server does not answer.
    Unreachable,
    TooMany,
}

/// Who is connecting, as the kernel has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub binary: String,
    /// Nearest first.
    pub ancestors: Vec<String>,
}

pub async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode(message)?).await
}

pub async fn receive<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let length = checked(stream.read_u32().await?, MAX_MESSAGE_BYTES)?;
    read(stream, length).await
}

/// An init can begin thousands of these at once, so they are held to a lower limit.
pub async fn receive_call(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Call> {
    let length = checked(stream.read_u32().await?, MAX_CALL_BYTES)?;
    read(stream, length).await
}

async fn read<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin), length: u64) -> io::Result<T> {
    // Grown as the bytes come, so that a length alone takes no memory.
    let mut json = Vec::with_capacity(length.min(1024) as usize);
    stream.take(length).read_to_end(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}

pub fn send_blocking(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode(message)?)
}

pub fn receive_blocking<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut json = vec![0; checked(u32::from_be_bytes(length), MAX_MESSAGE_BYTES)? as usize];
    stream.read_exact(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(message)?;
    let length = checked(json.len().try_into().unwrap_or(u32::MAX), MAX_MESSAGE_BYTES)? as u32;
    Ok([&length.to_be_bytes(), &json[..]].concat())
}

fn checked(length: u32, limit: u32) -> io::Result<u64> {
    match length <= limit {
        true => Ok(length.into()),
        false => {
            Err(io::Error::new(io::ErrorKind::InvalidData, format!("a message is over {} KiB", limit >> 10)))
        }
    }
}
