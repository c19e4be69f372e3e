//! Blocking HTTP/1.1 that does as little as it can, for the clients and for the origin.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};

use anyhow::ensure;

pub(crate) const BUFFER: usize = 256 << 10;

pub(crate) trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub(crate) struct Connection(BufReader<Box<dyn Stream>>);

pub(crate) struct Head {
    /// The request line, or the status line.
    pub(crate) start: String,
    headers: Vec<String>,
}

pub(crate) fn dial(address: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

impl Head {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub(crate) fn is_success(&self) -> bool {
        self.start.starts_with("HTTP/1.1 20")
    }
}

impl Connection {
    pub(crate) fn over(stream: impl Stream + 'static) -> Self {
        Connection(BufReader::with_capacity(BUFFER, Box::new(stream)))
    }

    /// Call it before anything is read.
    pub(crate) fn with_buffer(self, bytes: usize) -> Self {
        Connection(BufReader::with_capacity(bytes, self.0.into_inner()))
    }

    pub(crate) fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)?;
        self.0.get_mut().flush()
    }

    /// Sends `length` bytes that repeat `block`.
    pub(crate) fn send_repeated(&mut self, block: &[u8], length: usize) -> io::Result<()> {
        (0..length).step_by(block.len()).try_for_each(|at| self.send(&block[..block.len().min(length - at)]))
    }

    pub(crate) fn head(&mut self) -> anyhow::Result<Head> {
        let mut head = Head { start: self.line()?, headers: Vec::new() };
        loop {
            match self.line()? {
                line if line.is_empty() => return Ok(head),
                line => head.headers.push(line),
            }
        }
    }

    /// Copies the body that follows `head`, and returns its length.
    pub(crate) fn body(&mut self, head: &Head, sink: &mut impl Write) -> anyhow::Result<u64> {
        if head.header("transfer-encoding").is_none() {
            return self.copy(head.header("content-length").map_or(Ok(0), str::parse)?, sink);
        }
        let mut total = 0;
        loop {
            let length = u64::from_str_radix(&self.line()?, 16)?;
            total += self.copy(length, sink)?;
            self.line()?;
            if length == 0 {
                return Ok(total);
            }
        }
    }

    fn line(&mut self) -> anyhow::Result<String> {
        let mut line = String::new();
        ensure!(self.0.read_line(&mut line)? > 0, "the connection closed");
        line.truncate(line.trim_end().len());
        Ok(line)
    }

    fn copy(&mut self, length: u64, sink: &mut impl Write) -> anyhow::Result<u64> {
        ensure!(io::copy(&mut self.0.by_ref().take(length), sink)? == length, "the body was cut short");
        Ok(length)
    }
}
