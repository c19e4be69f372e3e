//! Scrubbing bytes that come in pieces. Only what could still begin a secret is held back.

use std::sync::Arc;

use bytes::Bytes;

use super::{Hit, Scrubber, replace};

/// How much of a piece is copied to join what was held back. That nearly always decides it.
const SEAM_BYTES: usize = 64;

/// What takes a secret's place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cover {
    Placeholder,
    /// As many `*` as it had bytes, where lengths and offsets must hold.
    Stars,
}

pub(crate) struct StreamScrubber {
    scrubber: Arc<Scrubber>,
    cover: Cover,
    held: Vec<u8>,
}

impl Scrubber {
    /// The same bytes, uncopied, if there is no secret in them.
    pub(crate) fn scrub_whole(&self, bytes: Bytes, cover: Cover) -> Bytes {
        let finder = self.finder.load();
        let hits = finder.as_ref().map(|finder| finder.find(&bytes)).unwrap_or_default();
        cover.hide(bytes, hits)
    }
}

impl Cover {
    fn hide(self, bytes: Bytes, hits: Vec<Hit<'_>>) -> Bytes {
        match self {
            _ if hits.is_empty() => bytes,
            Cover::Placeholder => replace(&bytes, hits).into(),
            Cover::Stars => {
                let mut covered = bytes.to_vec();
                hits.into_iter().for_each(|hit| covered[hit.range].fill(b'*'));
                covered.into()
            }
        }
    }
}

impl StreamScrubber {
    pub(crate) fn new(scrubber: Arc<Scrubber>, cover: Cover) -> Self {
        StreamScrubber { scrubber, cover, held: Vec::new() }
    }

    /// What can be passed on now, in two parts so that most of `more` is not copied.
    pub(crate) fn feed(&mut self, more: Bytes) -> [Bytes; 2] {
        let (mut first, mut fed) = (Bytes::new(), 0);
        if !self.held.is_empty() && more.len() > SEAM_BYTES {
            let seam = self.with_held(&more[..SEAM_BYTES]);
            (first, fed) = (self.pass(seam), SEAM_BYTES);
        }
        let rest = match fed.checked_sub(self.held.len()) {
            // All that is held is of this piece.
            Some(start) => more.slice(start..),
            None => self.with_held(&more[fed..]),
        };
        [first, self.pass(rest)]
    }

    fn with_held(&self, more: &[u8]) -> Bytes {
        [&self.held, more].concat().into()
    }

    /// `text` starts with what was held. Its undecided end is held in place of that.
    fn pass(&mut self, mut text: Bytes) -> Bytes {
        self.held.clear();
        let finder = self.scrubber.finder.load();
        let Some(finder) = &*finder else { return text };
        let mut hits = finder.find(&text);
        let mut cut = finder.undecided_from(&text);
        hits.sort_by_key(|hit| std::cmp::Reverse(hit.range.start));
        for hit in hits.iter().filter(|hit| !hit.range.is_empty()) {
            // Secrets that overlap without end must not be held without end.
            if hit.range.contains(&cut) {
                let is_near = text.len() - hit.range.start <= 2 * finder.span;
                cut = if is_near { hit.range.start } else { hit.range.end };
                if !is_near {
                    break;
                }
            }
        }
        hits.retain_mut(|hit| {
            hit.range.end = hit.range.end.min(cut);
            hit.range.start < cut
        });
        self.held.extend_from_slice(&text.split_off(cut));
        self.cover.hide(text, hits)
    }

    /// What was held back.
    pub(crate) fn finish(&mut self) -> Bytes {
        self.scrubber.scrub_whole(std::mem::take(&mut self.held).into(), self.cover)
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SECRET: &str = "ghp_s3/cret+value";

    fn scrubber() -> Arc<Scrubber> {
        Arc::new(Scrubber::new([("LABEL", &SECRET.into())]))
    }

    fn fed(stream: &mut StreamScrubber, piece: impl AsRef<[u8]>) -> Bytes {
        stream.feed(Bytes::copy_from_slice(piece.as_ref())).concat().into()
    }

    #[test]
    fn a_secret_is_hidden_wherever_it_lies_on_the_seam_and_the_rest_is_not_copied() {
        let escaped: String = SECRET.bytes().map(|byte| format!(r"\u{byte:04x}")).collect();
        for secret in [SECRET, &escaped] {
            for (split, gap) in (1..secret.len()).flat_map(|split| (0..70).map(move |gap| (split, gap))) {
                let mut stream = StreamScrubber::new(scrubber(), Cover::Placeholder);
                let gap = " ".repeat(gap);
                let second = format!("{}{gap}{secret}.", &secret[split..]);
                let got = [fed(&mut stream, &secret[..split]), fed(&mut stream, second), stream.finish()];
                assert_eq!(got.concat(), format!("LABEL{gap}LABEL.").as_bytes());
            }
        }
        let mut stream = StreamScrubber::new(scrubber(), Cover::Placeholder);
        assert_eq!(fed(&mut stream, "ghp"), "");
        let piece = Bytes::from(".".repeat(1000));
        assert_eq!(stream.feed(piece.clone())[1].as_ptr(), piece[SEAM_BYTES..].as_ptr());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_split_hides_what_the_whole_hides(size in 1..120usize, first in 0..100usize, stars: bool) {
            let encoded = BASE64_STANDARD.encode(SECRET);
            let text = format!(r"a {SECRET}{SECRET} %67hp_s3%2Fcret%2Bvalue 100% \u0067hp_s3\/cret+value {encoded} ghp_s3");
            let cover = if stars { Cover::Stars } else { Cover::Placeholder };
            let mut stream = StreamScrubber::new(scrubber(), cover);
            let (head, tail) = text.as_bytes().split_at(first);
            let pieces = [head].into_iter().chain(tail.chunks(size));
            let mut got: Vec<u8> = pieces.flat_map(|piece| fed(&mut stream, piece)).collect();
            got.extend(stream.finish());
            let whole = scrubber().scrub_whole(text.clone().into(), cover);
            prop_assert!(!String::from_utf8_lossy(&whole).contains("value"));
            prop_assert_eq!(Bytes::from(got), whole);
        }
    }

    #[test]
    fn what_is_held_keeps_its_place_when_the_last_secret_is_forgotten() {
        let scrubber = Arc::new(Scrubber::default());
        scrubber.learn("account", "LABEL", [&SECRET.into()].into_iter());
        let mut stream = StreamScrubber::new(scrubber.clone(), Cover::Placeholder);
        assert_eq!(fed(&mut stream, "a ghp"), "a ");
        scrubber.learn("account", "LABEL", [].into_iter());
        assert_eq!([fed(&mut stream, " b"), stream.finish()], ["ghp b", ""]);
    }

    #[test]
    fn a_whole_event_is_never_held_back() {
        for last in ' '..='~' {
            let event = format!("data: {last}\n\n");
            assert_eq!(fed(&mut StreamScrubber::new(scrubber(), Cover::Placeholder), &event), event);
        }
        assert_eq!(fed(&mut StreamScrubber::new(scrubber(), Cover::Placeholder), "key: ghp_s3"), "key: ");
    }
}
