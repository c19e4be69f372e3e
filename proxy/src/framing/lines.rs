//! One message a line, as on stdio.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use super::{Gather, Piece};

pub(crate) struct Lines<R> {
    reader: BufReader<R>,
    line: Gather,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(crate) fn new(reader: R, limit: usize) -> Self {
        Lines { reader: BufReader::with_capacity(64 << 10, reader), line: Gather::new(limit) }
    }

    /// Waits until there is something to read, and then takes the limit of that moment.
    pub(crate) async fn renew_limit(&mut self, limit: impl FnOnce() -> usize) -> io::Result<usize> {
        self.reader.fill_buf().await?;
        self.line.limit = limit();
        Ok(self.line.limit)
    }

    /// The next line that is not blank, or `None` at the end. Dropping the future loses nothing.
    pub(crate) async fn next(&mut self) -> io::Result<Option<Piece>> {
        loop {
            let available = self.reader.fill_buf().await?;
            if available.is_empty() {
                return Ok(Some(self.line.take()).filter(|last| !last.is_blank()));
            }
            let end = memchr::memchr(b'\n', available);
            let length = end.unwrap_or(available.len());
            self.line.push(&available[..length]);
            self.reader.consume(length + usize::from(end.is_some()));
            if let Some(line) = end.map(|_| self.line.take()).filter(|line| !line.is_blank()) {
                return Ok(Some(line));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Sighting;
    use super::*;

    #[tokio::test]
    async fn a_long_line_costs_only_itself() {
        let long = format!(r#"{{"jsonrpc":"2.0","result":"{}","id":9}}"#, "x".repeat(200_000));
        let input = format!("a\n\r\n{long}\nb");
        let mut lines = Lines::new(input.as_bytes(), 100);
        assert_eq!(lines.next().await.unwrap(), Some(Piece::Whole(b"a".into())));
        assert_eq!(lines.next().await.unwrap(), Some(Piece::TooLong(Sighting::Response(9.into()))));
        assert_eq!(lines.next().await.unwrap(), Some(Piece::Whole(b"b".into())));
        assert_eq!(lines.next().await.unwrap(), None);
    }
}
