//! Cuts byte streams into messages of bounded size. Nothing here owns a socket.

mod lines;
mod sniff;
mod sse;

pub(crate) use lines::Lines;
pub(crate) use sniff::{Sighting, Sniffer};
pub(crate) use sse::{EventReader, Line};

/// One message's worth of a stream.
#[derive(Debug, PartialEq)]
pub(crate) enum Piece {
    Whole(Vec<u8>),
    /// The bytes are gone. What was seen of the envelope tells which one call has to fail.
    TooLong(Sighting),
}

impl Piece {
    pub(crate) fn is_blank(&self) -> bool {
        matches!(self, Piece::Whole(bytes) if bytes.trim_ascii().is_empty())
    }
}

/// Collects a message. Past the limit it keeps nothing, and only watches the envelope go by.
pub(crate) struct Gather {
    bytes: Vec<u8>,
    overflow: Option<Sniffer>,
    limit: usize,
}

impl Gather {
    pub(crate) fn new(limit: usize) -> Self {
        Gather { bytes: Vec::new(), overflow: None, limit }
    }

    pub(crate) fn push(&mut self, more: &[u8]) {
        if self.overflow.is_none() && self.bytes.len() + more.len() <= self.limit {
            return self.bytes.extend_from_slice(more);
        }
        let sniffer = self.overflow.get_or_insert_default();
        sniffer.feed(&std::mem::take(&mut self.bytes));
        sniffer.feed(more);
    }

    pub(crate) fn has_overflowed(&self) -> bool {
        self.overflow.is_some()
    }

    pub(crate) fn take(&mut self) -> Piece {
        match self.overflow.take() {
            Some(sniffer) => Piece::TooLong(sniffer.finish()),
            None => Piece::Whole(std::mem::take(&mut self.bytes)),
        }
    }
}
