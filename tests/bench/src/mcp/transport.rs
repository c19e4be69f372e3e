//! Blocking transports that do as little as they can, so that the client adds little to what is measured.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout};

use anyhow::{Context, ensure};

use crate::http::{BUFFER, Connection, dial};

pub(crate) trait Transport {
    /// The bytes that carry a message. `headers` are whole lines, which only HTTP sends.
    fn frame(&self, message: &str, headers: &str) -> String;

    /// Sends a framed message and, if it is a request, puts the whole reply in `reply`.
    fn exchange(&mut self, frame: &str, is_request: bool, reply: &mut Vec<u8>) -> anyhow::Result<()>;

    fn end_session(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}

pub(super) struct Stdio {
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
}

impl Stdio {
    pub(super) fn of(child: &mut Child) -> anyhow::Result<Self> {
        let (stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).context("the child has no pipes")?;
        Ok(Stdio { stdin, stdout: BufReader::with_capacity(BUFFER, stdout) })
    }
}

impl Transport for Stdio {
    fn frame(&self, message: &str, _: &str) -> String {
        format!("{message}\n")
    }

    fn exchange(&mut self, frame: &str, is_request: bool, reply: &mut Vec<u8>) -> anyhow::Result<()> {
        self.stdin.write_all(frame.as_bytes())?;
        ensure!(!is_request || self.stdout.read_until(b'\n', reply)? > 0, "the child closed its stdout");
        Ok(())
    }
}

/// HTTP/1.1 on one connection that is kept alive.
pub(crate) struct Http {
    address: String,
    path: &'static str,
    connection: Connection,
    /// The session's header line, once there is one.
    session: String,
}

impl Http {
    pub(crate) fn connect(address: String) -> anyhow::Result<Self> {
        Http::at(address, "/mcp")
    }

    pub(crate) fn at(address: String, path: &'static str) -> anyhow::Result<Self> {
        Ok(Http { connection: Connection::over(dial(&address)?), address, path, session: String::new() })
    }
}

impl Transport for Http {
    fn frame(&self, message: &str, headers: &str) -> String {
        let (Http { address, path, session, .. }, length) = (self, message.len());
        format!(
            "POST {path} HTTP/1.1\r\nhost: {address}\r\naccept: application/json, text/event-stream\r\n\
             content-type: application/json\r\ncontent-length: {length}\r\n{session}{headers}\r\n{message}"
        )
    }

    fn exchange(&mut self, frame: &str, _: bool, reply: &mut Vec<u8>) -> anyhow::Result<()> {
        self.connection.send(frame.as_bytes())?;
        let head = self.connection.head()?;
        ensure!(head.is_success(), "the reply was {}", head.start);
        if let Some(id) = head.header("mcp-session-id") {
            self.session = format!("mcp-session-id: {id}\r\n");
        }
        self.connection.body(&head, reply).map(drop)
    }

    fn end_session(&mut self) -> anyhow::Result<()> {
        let Http { address, path, session, .. } = self;
        if session.is_empty() {
            return Ok(());
        }
        let request = format!("DELETE {path} HTTP/1.1\r\nhost: {address}\r\n{session}\r\n");
        self.exchange(&request, true, &mut Vec::new())
    }
}
