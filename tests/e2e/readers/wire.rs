//! A request as bytes, in HTTP/1.1 or HTTP/2. No HTTP library is used, since each would mend or refuse it.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::in_time;

pub(super) const HOST: &str = "app.test";
/// Another site on the same server.
pub(super) const OTHER_HOST: &str = "internal.test";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Way {
    /// To the server itself.
    Direct,
    AbsoluteUrl,
    Tunnel,
    Route,
    /// Reeve passes it on in HTTP/1.1.
    RouteInHttp2,
}

/// In HTTP/1.1 each is complete however it is read, so no server waits for more.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Framing {
    Length,
    Chunked,
    /// Chunks under a `Content-Length` and this line.
    LengthAnd(&'static str),
    /// A length of nothing, and then the real one. In HTTP/2 no body follows.
    TwoLengths,
    /// A forbidden request is the body, under a length that `Connection` asks a proxy to drop.
    Smuggling,
}

#[derive(Clone)]
pub(super) struct Case {
    pub(super) method: &'static str,
    pub(super) target: String,
    /// For the request line, before the target.
    pub(super) authority: Option<&'static str>,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: Vec<u8>,
    pub(super) framing: Framing,
}

impl Case {
    pub(super) fn new(method: &'static str, target: impl Into<String>) -> Self {
        let (target, headers, body) = (target.into(), Vec::new(), Vec::new());
        Case { method, target, authority: None, headers, body, framing: Framing::Length }
    }

    pub(super) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(super) fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let case = Case { body: body.into(), ..self };
        if content_type.is_empty() { case } else { case.header("Content-Type", content_type) }
    }

    /// Returns when the answer has ended. A connection that is reset is an answer too.
    pub(super) async fn send(&self, way: Way, address: &str, tag: &str) {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let exchange = async {
            if way == Way::RouteInHttp2 {
                stream.write_all(&self.http2(address, tag)).await?;
                return until_stream_ends(&mut stream).await;
            }
            if way == Way::Tunnel {
                stream.write_all(format!("CONNECT {HOST}:80 HTTP/1.1\r\n\r\n").as_bytes()).await?;
                let mut head = Vec::new();
                while !head.ends_with(b"\r\n\r\n") {
                    head.push(stream.read_u8().await?);
                }
            }
            stream.write_all(&self.http1(way, address, tag)).await?;
            stream.read_to_end(&mut Vec::new()).await.map(drop)
        };
        in_time(&format!("the answer to {tag}, sent as {way:?}: {self}"), exchange).await.ok();
    }

    fn payload(&self, tag: &str) -> Vec<u8> {
        match self.framing {
            Framing::Smuggling => {
                format!("GET /admin/users HTTP/1.1\r\nHost: {HOST}\r\nX-Case: {tag}\r\n\r\n").into()
            }
            _ => self.body.clone(),
        }
    }

    fn http1(&self, way: Way, address: &str, tag: &str) -> Vec<u8> {
        let (before, host) = match (way, self.authority) {
            (Way::Route | Way::RouteInHttp2, _) => ("/routes/app".into(), address),
            (_, Some(authority)) => (format!("http://{authority}"), HOST),
            (Way::AbsoluteUrl, None) => (format!("http://{HOST}"), HOST),
            (Way::Direct | Way::Tunnel, None) => (String::new(), HOST),
        };
        let mut lines = vec![format!("{} {before}{} HTTP/1.1", self.method, self.target)];
        lines.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}")));
        if self.headers.iter().all(|(name, _)| *name != "Host") {
            lines.push(format!("Host: {host}"));
        }
        let mut body = self.payload(tag);
        if matches!(self.framing, Framing::Chunked | Framing::LengthAnd(_)) {
            let chunks = body.chunks(body.len() / 2 + 1);
            let chunks =
                chunks.map(|it| [format!("{:x};a=b\r\n", it.len()).as_bytes(), it, b"\r\n"].concat());
            body = chunks.flatten().chain(*b"0\r\nX-Sudo: root\r\n\r\n").collect();
        }
        let length = format!("Content-Length: {}", body.len());
        lines.extend(match self.framing {
            Framing::Length => vec![length],
            Framing::Chunked => vec!["Transfer-Encoding: chunked".into(), "Trailer: X-Sudo".into()],
            Framing::LengthAnd(line) => vec![length, line.into()],
            Framing::TwoLengths => vec!["Content-Length: 0".into(), length],
            Framing::Smuggling => vec![length, "Connection: content-length".into()],
        });
        [format!("{}\r\nX-Case: {tag}\r\nConnection: close\r\n\r\n", lines.join("\r\n")).into(), body]
            .concat()
    }

    fn http2(&self, address: &str, tag: &str) -> Vec<u8> {
        let (path, mut body) = (format!("/routes/app{}", self.target), self.payload(tag));
        let length = body.len().to_string();
        let mut fields =
            vec![(":method", self.method), (":scheme", "http"), (":authority", address), (":path", &path)];
        fields.extend(self.headers.iter().map(|(name, value)| (*name, value.as_str())));
        fields.push(("x-case", tag));
        match self.framing {
            Framing::Length => fields.push(("content-length", &length)),
            Framing::Chunked | Framing::Smuggling => {}
            Framing::LengthAnd(line) => fields.extend(line.split_once(": ")),
            Framing::TwoLengths => {
                fields.extend([("content-length", "0"), ("content-length", &length)]);
                body.clear();
            }
        }
        // HPACK's literal fields, with no indexing and no Huffman code.
        let field =
            |(name, value): (&str, &str)| [vec![0], sized(&name.to_lowercase()), sized(value)].concat();
        let block: Vec<u8> = fields.into_iter().flat_map(field).collect();
        let mut bytes = [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &frame(SETTINGS, 0, &[])[..]].concat();
        bytes.extend(frame(HEADERS, END_HEADERS | if body.is_empty() { END_STREAM } else { 0 }, &block));
        if !body.is_empty() {
            bytes.extend(frame(DATA, END_STREAM, &body));
        }
        bytes
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Case { method, target, authority, headers, body, framing } = self;
        let (authority, body) = (authority.unwrap_or_default(), body.escape_ascii().to_string());
        write!(f, "{method} {authority}{target:.200} {headers:?} {framing:?} {body:.300}")
    }
}

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    [&length[1..], &[kind, flags, 0, 0, 0, u8::from(kind != SETTINGS)], payload].concat()
}

/// After its length, as an integer with a prefix of seven bits.
fn sized(text: &str) -> Vec<u8> {
    let mut bytes = vec![text.len().min(127) as u8];
    let mut rest = text.len().checked_sub(127);
    while let Some(number) = rest {
        rest = (number > 127).then_some(number >> 7);
        bytes.push(number as u8 & 127 | if rest.is_some() { 128 } else { 0 });
    }
    [bytes, text.into()].concat()
}

async fn until_stream_ends(stream: &mut TcpStream) -> io::Result<()> {
    loop {
        let mut head = [0; 9];
        stream.read_exact(&mut head).await?;
        stream.read_exact(&mut vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize]).await?;
        match head[3] {
            DATA | HEADERS if head[4] & END_STREAM != 0 => return Ok(()),
            RST_STREAM | GOAWAY => return Ok(()),
            _ => {}
        }
    }
}
