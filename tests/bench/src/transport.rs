//! Blocking transports that do as little as they can, so that the client adds little to what is measured.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdin, ChildStdout};

use anyhow::{Context, ensure};

const BUFFER: usize = 256 << 10;

pub(crate) trait Transport {
    /// The bytes that carry a message. `headers` are whole lines, which only HTTP sends.
    fn frame(&self, message: &str, headers: &str) -> String;

    /// Sends a framed message and, if it is a request, puts the whole reply in `reply`.
    fn exchange(&mut self, frame: &str, is_request: bool, reply: &mut Vec<u8>) -> anyhow::Result<()>;
}

pub(crate) struct Stdio {
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
}

impl Stdio {
    pub(crate) fn of(child: &mut Child) -> anyhow::Result<Self> {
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
    socket: BufReader<TcpStream>,
    /// The session's header line, once there is one.
    session: String,
}

impl Http {
    pub(crate) fn connect(address: &str) -> anyhow::Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        Ok(Http {
            address: address.to_owned(),
            socket: BufReader::with_capacity(BUFFER, socket),
            session: String::new(),
        })
    }

    fn line(&mut self) -> anyhow::Result<String> {
        let mut line = String::new();
        ensure!(self.socket.read_line(&mut line)? > 0, "the connection closed");
        line.truncate(line.trim_end().len());
        Ok(line)
    }

    fn append(&mut self, length: u64, body: &mut Vec<u8>) -> anyhow::Result<()> {
        ensure!(
            self.socket.by_ref().take(length).read_to_end(body)? as u64 == length,
            "the body was cut short"
        );
        Ok(())
    }

    fn append_chunks(&mut self, body: &mut Vec<u8>) -> anyhow::Result<()> {
        loop {
            let length = u64::from_str_radix(&self.line()?, 16)?;
            self.append(length, body)?;
            self.line()?;
            if length == 0 {
                return Ok(());
            }
        }
    }
}

impl Transport for Http {
    fn frame(&self, message: &str, headers: &str) -> String {
        let (Http { address, session, .. }, length) = (self, message.len());
        format!(
            "POST /mcp HTTP/1.1\r\nhost: {address}\r\naccept: application/json, text/event-stream\r\n\
             content-type: application/json\r\ncontent-length: {length}\r\n{session}{headers}\r\n{message}"
        )
    }

    fn exchange(&mut self, frame: &str, _: bool, reply: &mut Vec<u8>) -> anyhow::Result<()> {
        self.socket.get_mut().write_all(frame.as_bytes())?;
        let status = self.line()?;
        ensure!(status.starts_with("HTTP/1.1 20"), "the reply was {status}");
        let mut length = None;
        while let Some((name, value)) = self.line()?.split_once(": ") {
            if name.eq_ignore_ascii_case("content-length") {
                length = Some(value.parse()?);
            } else if name.eq_ignore_ascii_case("mcp-session-id") {
                self.session = format!("{name}: {value}\r\n");
            }
        }
        match length {
            Some(length) => self.append(length, reply),
            None => self.append_chunks(reply),
        }
    }
}
