//! Finds the id of a message that cannot be parsed, because it is too long or damaged, in constant memory.
//!
//! The result is only ever used to fail the right call. Nothing is forwarded on the strength of it.

use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::jsonrpc::{MAX_NAME_BYTES, is_id};

#[derive(Debug, PartialEq)]
pub(crate) enum Sighting {
    Request(JsonBuf),
    Response(JsonBuf),
    /// A notification, or not JSON-RPC at all.
    Unknown,
}

#[derive(Default)]
pub(crate) struct Sniffer {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The top-level value has ended, or never was an object.
    finished: bool,
    /// The top-level key or value being read, cut short.
    token: Vec<u8>,
    keys: usize,
    reading_id: bool,
    id: Option<JsonBuf>,
    has_version: bool,
    has_method: bool,
    has_outcome: bool,
}

impl Sniffer {
    pub(crate) fn sight(bytes: &[u8]) -> Sighting {
        let mut sniffer = Sniffer::default();
        sniffer.feed(bytes);
        sniffer.finish()
    }

    /// Like [`Sniffer::sight`], for a line in which other text may come before the message.
    pub(crate) fn search(bytes: &[u8]) -> Sighting {
        let mut sightings = memchr::memchr_iter(b'{', bytes).take(8).map(|at| Sniffer::sight(&bytes[at..]));
        sightings.find(|sighting| *sighting != Sighting::Unknown).unwrap_or(Sighting::Unknown)
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.finished {
                return;
            }
            self.step(byte);
        }
    }

    pub(crate) fn finish(self) -> Sighting {
        match self.id {
            Some(id) if self.has_method => Sighting::Request(id),
            Some(id) if self.has_outcome && (self.has_version || self.keys == 2) => Sighting::Response(id),
            _ => Sighting::Unknown,
        }
    }

    fn step(&mut self, byte: u8) {
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            return self.keep(byte);
        }
        match (byte, self.depth) {
            (b' ' | b'\t' | b'\r' | b'\n', _) => {}
            (b'{', _) | (b'[', 1..) => self.depth += 1,
            (_, 0) => self.finished = true,
            (b':', 1) => self.end_key(),
            (b',', 1) => self.end_value(),
            (b'}' | b']', 1) => {
                self.end_value();
                self.finished = true;
            }
            (b'}' | b']', _) => self.depth -= 1,
            _ => {
                self.in_string = byte == b'"';
                self.keep(byte);
            }
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.token.len() <= MAX_NAME_BYTES {
            self.token.push(byte);
        }
    }

    fn end_key(&mut self) {
        let key = Json::parse(&self.token).ok().and_then(Json::as_str).unwrap_or_default();
        self.keys += 1;
        self.reading_id = key == "id";
        self.has_version |= key == "jsonrpc";
        self.has_method |= key == "method";
        self.has_outcome |= key == "result" || key == "error";
        self.token.clear();
    }

    fn end_value(&mut self) {
        if std::mem::take(&mut self.reading_id) {
            self.id = Json::parse(&self.token).ok().filter(|id| is_id(*id)).map(Json::to_buf);
        }
        self.token.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_found_before_or_after_the_payload_and_never_inside_it() {
        let late = br#"{"result":{"id":1,"t":"\"},\"id\":2\\"},"jsonrpc":"2.0", "id" : 3}"#;
        assert_eq!(Sniffer::sight(late), Sighting::Response(3.into()));
        let cut_short = br#"{"jsonrpc":"2.0","id":"a,b","method":"m","params":{"x":["#;
        assert_eq!(Sniffer::sight(cut_short), Sighting::Request(JsonBuf::string("a,b")));
    }

    #[test]
    fn a_key_is_known_through_its_escapes() {
        assert_eq!(Sniffer::sight(br#"{"\u0069d":1,"res\u0075lt":{}}"#), Sighting::Response(1.into()));
    }

    #[test]
    fn a_reply_is_found_behind_other_text_but_not_inside_a_request() {
        assert_eq!(Sniffer::search(br#"{"log":1}...{"id":4,"result":{}}"#), Sighting::Response(4.into()));
        let quoted = br#"got {"id":5,"method":"m","params":{"id":4,"result":{}}}"#;
        assert_eq!(Sniffer::search(quoted), Sighting::Request(5.into()));
    }

    #[test]
    fn a_log_line_is_not_taken_for_a_reply() {
        assert_eq!(Sniffer::sight(br#"got {"jsonrpc":"2.0","id":1,"result":{}}"#), Sighting::Unknown);
        assert_eq!(Sniffer::sight(br#"{"level":"warn","id":1,"error":"slow"}"#), Sighting::Unknown);
    }
}
