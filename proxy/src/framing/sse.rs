//! Server-sent events, as the HTML standard defines them, read from chunks of any size.

use std::time::Duration;

use super::{Gather, Piece};

/// The longest field other than `data`. The rest of a longer one is dropped.
const MAX_FIELD_BYTES: usize = 4096;

#[derive(Debug, PartialEq)]
pub(crate) struct Event {
    /// `message`, unless the event says otherwise.
    pub(crate) name: String,
    pub(crate) data: Piece,
}

/// What has to be passed on for a client to read the same events.
pub(crate) enum Line {
    /// A comment, or an `event`, `id` or `retry` field, as it was written.
    Other(Vec<u8>),
    /// The end of an event, which is None if it had no `data` field.
    Blank(Option<Event>),
}

pub(crate) struct EventReader {
    /// The id of the last complete event: where a broken stream resumes.
    pub(crate) last_id: Option<String>,
    /// How long the server asks us to wait before resuming.
    pub(crate) retry: Option<Duration>,
    state: State,
    line: Vec<u8>,
    after_cr: bool,
    /// No line has ended yet, and no byte order mark has been dropped.
    is_at_start: bool,
    id: Option<String>,
    name: Option<String>,
    /// The event has a `data` field, if only an empty one.
    has_data: bool,
    data: Gather,
}

#[derive(PartialEq)]
enum State {
    /// Collecting a line that is not known to be `data`.
    Field,
    /// Just after `data:`, where one space is dropped.
    DataStart,
    Data,
}

impl EventReader {
    pub(crate) fn new(limit: usize) -> Self {
        EventReader {
            last_id: None,
            retry: None,
            state: State::Field,
            line: Vec::new(),
            after_cr: false,
            is_at_start: true,
            id: None,
            name: None,
            has_data: false,
            data: Gather::new(limit),
        }
    }

    /// Forgets a half-read event, and keeps what is needed to resume.
    pub(crate) fn reconnect(&mut self) {
        *self = EventReader { last_id: self.last_id.take(), retry: self.retry, ..Self::new(self.data.limit) };
    }

    /// The events with data that `chunk` completes.
    pub(crate) fn feed(&mut self, chunk: &[u8]) -> Vec<Event> {
        let event = |line| if let Line::Blank(event) = line { event } else { None };
        self.lines(chunk).into_iter().filter_map(event).filter(|event| !event.data.is_blank()).collect()
    }

    /// The event that is being read is over the limit already.
    pub(crate) fn has_overflowed(&self) -> bool {
        self.data.has_overflowed()
    }

    /// The lines that `chunk` completes.
    pub(crate) fn lines(&mut self, mut chunk: &[u8]) -> Vec<Line> {
        let mut lines = Vec::new();
        while let Some(&first) = chunk.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                chunk = &chunk[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', chunk) else {
                self.extend_line(chunk);
                break;
            };
            self.extend_line(&chunk[..end]);
            lines.extend(self.end_line());
            self.after_cr = chunk[end] == b'\r';
            chunk = &chunk[end + 1..];
        }
        lines
    }

    fn extend_line(&mut self, mut part: &[u8]) {
        while self.state == State::Field {
            let Some((&byte, rest)) = part.split_first() else { return };
            part = rest;
            if self.line.len() < MAX_FIELD_BYTES {
                self.line.push(byte);
            }
            if self.line == "\u{feff}".as_bytes() && std::mem::take(&mut self.is_at_start) {
                self.line.clear();
            } else if self.line == b"data:" {
                self.state = State::DataStart;
                self.begin_data();
            }
        }
        if self.state == State::DataStart && !part.is_empty() {
            self.state = State::Data;
            part = part.strip_prefix(b" ").unwrap_or(part);
        }
        self.data.push(part);
    }

    fn begin_data(&mut self) {
        if std::mem::replace(&mut self.has_data, true) {
            self.data.push(b"\n");
        }
    }

    fn end_line(&mut self) -> Option<Line> {
        let line = std::mem::take(&mut self.line);
        (self.state, self.is_at_start) = (State::Field, false);
        if line.is_empty() {
            self.last_id = self.id.take().or(self.last_id.take()).filter(|id| !id.is_empty());
            let name = self.name.take().filter(|name| !name.is_empty()).unwrap_or_else(|| "message".into());
            let event = std::mem::take(&mut self.has_data).then(|| Event { name, data: self.data.take() });
            return Some(Line::Blank(event));
        }
        let text = String::from_utf8_lossy(&line);
        let (field, value) = text.split_once(':').unwrap_or((&text, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => self.name = Some(value.into()),
            "data" if text == "data" => self.begin_data(),
            "id" if !value.contains('\0') => self.id = Some(value.into()),
            "retry" if !value.starts_with('+') => {
                self.retry = value.parse().ok().map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        matches!(field, "" | "event" | "id" | "retry").then_some(Line::Other(line))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::Sighting;
    use super::*;

    const STREAM: &str = "\u{feff}id: 1\r\nretry: 250\r\ndata:\r\n\r\n: comment\n\nevent: endpoint\rdata:/a\r\r\
        data: {\"a\":\ndata:  1}\nid: 2\n\ndata: {\"jsonrpc\":\"2.0\",\"result\":\"0123456789012\",\"id\":7}\n\n\
        id: 3\ndata: cut short";

    #[test]
    fn odd_fields_are_read_as_a_browser_reads_them() {
        let mut reader = EventReader::new(32);
        let events =
            reader.feed("id: 1\n\nid: a\0\nretry: +5\n\u{feff}data: no\ndata:\ndata: a\ndata\n\n".as_bytes());
        assert_eq!(events, [Event { name: "message".into(), data: Piece::Whole(b"\na\n".into()) }]);
        assert_eq!((reader.last_id.as_deref(), reader.retry), (Some("1"), None));
    }

    #[test]
    fn a_long_field_is_cut() {
        let mut reader = EventReader::new(32);
        reader.feed(format!("id:{}\n\n", "x".repeat(1 << 20)).as_bytes());
        assert_eq!(reader.last_id.unwrap().len(), 4096 - "id:".len());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_split_gives_the_same_events(size in 1..STREAM.len(), first in 0..STREAM.len()) {
            let mut reader = EventReader::new(32);
            let (head, tail) = STREAM.as_bytes().split_at(first);
            let events: Vec<_> = [head].into_iter().chain(tail.chunks(size)).flat_map(|c| reader.feed(c)).collect();
            let event = |name: &str, data| Event { name: name.into(), data };
            prop_assert_eq!(events, [
                event("endpoint", Piece::Whole(b"/a".into())),
                event("message", Piece::Whole(b"{\"a\":\n 1}".into())),
                event("message", Piece::TooLong(Sighting::Response(7.into()))),
            ]);
            prop_assert_eq!(reader.last_id.as_deref(), Some("2"));
            prop_assert_eq!(reader.retry, Some(Duration::from_millis(250)));
        }
    }
}
