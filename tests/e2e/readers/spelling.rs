//! Awkward ways to write each part of a request. Each is often left plain, so that one oddity is seen by itself.

use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder, ZlibEncoder};
use fastrand::Rng;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::wire::{Case, Framing, HOST, OTHER_HOST};

pub(super) const JSON: &str = "application/json";
pub(super) const FORM: &str = "application/x-www-form-urlencoded";

pub(super) struct Dice {
    rng: Rng,
    /// Oddities are so many times rarer. Where several meet, one is nearly always refused and hides the rest.
    calm: u8,
}

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Dice { calm: rng.u8(1..=4), rng }
    }

    pub(super) fn below(&mut self, count: u8) -> u8 {
        self.rng.u8(..count)
    }

    /// Which oddity to use, out of `count` chances at the least calm.
    fn oddity(&mut self, count: u8) -> u8 {
        self.below(count * self.calm)
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub(super) fn one_in(&mut self, count: u8) -> bool {
        self.below(count) == 0
    }

    /// The first choice, at least half of the time.
    pub(super) fn mostly<T: Copy>(&mut self, choices: &[T]) -> T {
        if self.oddity(2) > 0 { choices[0] } else { self.pick(choices) }
    }

    /// ASCII text, at times with one character in upper case or written by `escape`.
    fn respelled(&mut self, text: &str, escape: fn(u8) -> String) -> String {
        let at = self.rng.usize(..text.len());
        let written = match self.oddity(10) {
            0 => text[at..=at].to_uppercase(),
            1 => escape(text.as_bytes()[at]),
            _ => return text.into(),
        };
        [&text[..at], &written, &text[at + 1..]].concat()
    }

    /// A path that some reader may take for `meant`, at times by way of `through`.
    pub(super) fn path(&mut self, meant: &str, through: &str) -> String {
        let mut path = String::new();
        if self.one_in(3) {
            let up = self.mostly(&[
                "..",
                "%2e%2e",
                ".%2E",
                "%252e%252e",
                "..;",
                "..;x",
                "..%3B",
                "..%20",
                "%c0%ae.",
            ]);
            let slash = self.mostly(&["/", "//", "%2f", "%252F", "\\", "%5C"]);
            // Stopping short of the root stays within a folder of files.
            let shared =
                if meant.starts_with("/files/") && through.starts_with("/files/") { "/files" } else { "" };
            let climbs = format!("{up}{slash}").repeat(through[shared.len()..].matches('/').count());
            return format!("{through}/{climbs}{}", &meant[shared.len() + 1..]);
        }
        for segment in meant[1..].split('/') {
            let odd = ["//", "/./", "/%2e/", "/x/../", "/;x/", ";x/", "%2F", "\\", "/x//../", "/x%3F/../"];
            path +=
                if self.one_in(8) { self.pick(&odd[..if path.is_empty() { 5 } else { 10 }]) } else { "/" };
            path += &self.respelled(segment, |byte| format!("%{byte:02x}"));
        }
        let endings = ["/", "/", "/.", "/x/..", ";v=1", "%3Bv", "%00", "%0a", "%20", "%3F", "#x", "%23", "%"];
        path + if self.one_in(5) { self.pick(&endings) } else { "" }
    }

    /// A query or a form that gives `key` one or more of `values`.
    pub(super) fn pairs(&mut self, key: &str, values: &[&str]) -> String {
        let mut text = self.mostly(&["", "", "", "page=1&", "page=1;", "&", "?"]).to_owned();
        // Past what many parsers read.
        if self.one_in(20) {
            text += &self.pick(&["a&", "&"]).repeat(1000);
        }
        for at in 0..self.mostly(&[1, 2, 2, 3]) {
            text += if at == 0 { "" } else { self.mostly(&["&", "&", "&", ";", "&&"]) };
            let shape = self.mostly(&["@", "@", "@[]", "@[0]", "[@]", "@%5Ba%5D", "+@", "@%00"]);
            let value = self.pick(values);
            let [key, value] = [key, value].map(|it| self.respelled(it, |byte| format!("%{byte:02X}")));
            text += &format!("{}={value}", shape.replace('@', &key));
        }
        text
    }

    /// Members of a JSON object, without its braces, that give `key` one or more of `values`.
    pub(super) fn members(&mut self, key: &str, values: &[&str]) -> String {
        let count = self.mostly(&[1, 1, 2]);
        let member = |_| {
            let value = self.mostly(&["@", "@", "@", "[@]", "[[@]]"]).replace('@', self.pick(values));
            format!(r#""{}":{value}"#, self.respelled(key, |byte| format!(r"\u{byte:04x}")))
        };
        (0..count).map(member).collect::<Vec<_>>().join(",")
    }

    /// Gives `case` this body, which is honestly of the type `kind`.
    pub(super) fn body(&mut self, case: Case, kind: &str, text: &str) -> Case {
        let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
        let (bytes, charset) = match self.oddity(8) {
            0 => (utf16(u16::to_le_bytes), self.pick(&["", "; charset=utf-16le", ";CHARSET=\"UTF-16\""])),
            1 => (utf16(u16::to_be_bytes), self.pick(&["", "; charset=utf-8; charset=utf-16be"])),
            2 => (format!("\u{feff}{text}").into(), ""),
            3 => (text.into(), self.pick(&["; charset=utf-7", "; charset=iso-8859-1", "; charset=us-ascii"])),
            _ => (text.into(), self.mostly(&["", "; charset=UTF-8"])),
        };
        let lies = [JSON, FORM, FORM, "text/plain", "", "application/graphql", "application/vnd.a+json"];
        let is_disguised = bytes != text.as_bytes() && charset.is_empty();
        let mut kind = if is_disguised || self.oddity(3) == 0 { self.pick(&lies) } else { kind }.to_owned();
        let mut case = case;
        match self.oddity(8) {
            0 => kind = format!("{FORM}, {}", self.pick(&[JSON, "application/a+json"])),
            1 => case = case.header("Content-Type", self.pick(&[JSON, FORM])),
            2 => case = case.header("Connection", "content-type"),
            _ => {}
        }
        let (coding, bytes) = match self.oddity(20) {
            0 => ("gzip", drained(GzipEncoder::new(&bytes[..]))),
            1 => ("deflate", drained(ZlibEncoder::new(&bytes[..]))),
            2 => ("br", drained(BrotliEncoder::with_quality(&bytes[..], async_compression::Level::Fastest))),
            _ => return case.body(&(kind + charset), bytes),
        };
        case.header("Content-Encoding", coding).body(&(kind + charset), bytes)
    }

    /// What any request may have: doubt about its host, or about where it ends.
    pub(super) fn envelope(&mut self, mut case: Case) -> Case {
        match self.oddity(24) {
            0 => case.authority = Some(self.pick(&[OTHER_HOST, "app.test@internal.test", "APP.test.:80"])),
            1 => {
                case = case.header("Host", self.pick(&[OTHER_HOST, "app.test:80@internal.test", "APP.TEST"]))
            }
            2 => case = case.header("Host", HOST).header("Host", OTHER_HOST),
            3 => case = case.header("X-Forwarded-Host", OTHER_HOST),
            4 => case = case.header("X-Note", "a\r\n X-Sudo: root"),
            5 => case.framing = Framing::TwoLengths,
            6 => case.framing = Framing::Smuggling,
            7 => {
                case.framing = Framing::LengthAnd(self.pick(&[
                    "Transfer-Encoding: chunked",
                    "Transfer-Encoding: identity, chunked",
                    "Transfer-Encoding: xchunked",
                    "Transfer-Encoding : chunked",
                    "Transfer_Encoding: chunked",
                ]));
            }
            8..14 => case.framing = Framing::Chunked,
            _ => {}
        }
        case
    }
}

fn drained(mut reader: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).now_or_never().unwrap().unwrap();
    bytes
}
