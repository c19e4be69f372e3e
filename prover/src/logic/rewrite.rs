//! Machines that rewrite a string a byte at a time, for rules that match something other than the text as sent.

use reeve_policies::tools::TEMPLATE_VALUE;

/// These bracket the value of a variable in a URI template. Neither occurs in UTF-8.
pub(crate) const OPEN: u8 = 0xFE;
pub(crate) const CLOSE: u8 = 0xFF;

/// A machine, in one of its states.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Rewrite {
    /// Drops a path's `.` segments, and its repeated and trailing slashes.
    Tidy(Written, Segment),
    /// Puts the evaluator's stand-in where a template has a variable.
    Typical { in_variable: bool },
    /// Puts each variable's value in its place, and drops the query and the fragment.
    Instance { in_variable: bool, past_scheme: bool },
    /// Drops a URI's `;` parameters. Its query and fragment stay.
    Parameters { until: Until, dropping: bool },
    /// Drops a slash that ends a URI's path. Each is held back until the next byte shows whether it does.
    Unslash { holding: bool },
    /// Drops all that is left.
    Done,
    /// Keeps all that is left.
    Verbatim,
}

/// Where a server takes a `;` parameter to end.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Until {
    Segment,
    Path,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Written {
    Nothing,
    Root,
    Segment,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Segment {
    First,
    Empty,
    Dot,
    Kept,
}

impl Rewrite {
    pub(crate) const TIDY: Self = Rewrite::Tidy(Written::Nothing, Segment::First);
    pub(crate) const TYPICAL: Self = Rewrite::Typical { in_variable: false };
    pub(crate) const INSTANCE: Self = Rewrite::Instance { in_variable: false, past_scheme: false };
    pub(crate) const SEGMENT_PARAMETERS: Self =
        Rewrite::Parameters { until: Until::Segment, dropping: false };
    pub(crate) const PATH_PARAMETERS: Self = Rewrite::Parameters { until: Until::Path, dropping: false };
    pub(crate) const UNSLASH: Self = Rewrite::Unslash { holding: false };

    pub(super) fn step(self, byte: u8, out: &mut Vec<u8>) -> Self {
        use Rewrite::{Done, Instance, Parameters, Tidy, Typical, Unslash, Verbatim};
        match (self, byte) {
            (Tidy(_, Segment::First), b'/') => {
                out.push(byte);
                Tidy(Written::Root, Segment::Empty)
            }
            (Tidy(written, _), b'/') => Tidy(written, Segment::Empty),
            (Tidy(written, Segment::First | Segment::Empty), b'.') => Tidy(written, Segment::Dot),
            (Tidy(written, segment), _) => {
                out.extend((written == Written::Segment && segment != Segment::Kept).then_some(b'/'));
                out.extend((segment == Segment::Dot).then_some(b'.'));
                out.push(byte);
                Tidy(Written::Segment, Segment::Kept)
            }
            (Typical { .. }, OPEN) => {
                out.extend(TEMPLATE_VALUE.bytes());
                Typical { in_variable: true }
            }
            (Typical { .. }, CLOSE) => Typical { in_variable: false },
            (Typical { in_variable }, _) => {
                out.extend((!in_variable).then_some(byte));
                self
            }
            (Instance { past_scheme, .. }, OPEN | CLOSE) => {
                Instance { in_variable: byte == OPEN, past_scheme }
            }
            (Instance { in_variable: false, past_scheme: true }, b'?' | b'#') | (Done, _) => Done,
            (Instance { in_variable, past_scheme }, _) => {
                out.push(byte);
                Instance { in_variable, past_scheme: past_scheme || !in_variable && byte == b':' }
            }
            (Parameters { .. } | Unslash { .. }, b'?' | b'#') | (Verbatim, _) => {
                out.push(byte);
                Verbatim
            }
            (Parameters { until, dropping }, _) => {
                let dropping = byte == b';' || dropping && (byte != b'/' || until == Until::Path);
                out.extend((!dropping).then_some(byte));
                Parameters { until, dropping }
            }
            (Unslash { holding }, _) => {
                out.extend(holding.then_some(b'/'));
                out.extend((byte != b'/').then_some(byte));
                Unslash { holding: byte == b'/' }
            }
        }
    }

    /// What is written at the end of the string.
    pub(super) fn finish(self) -> &'static [u8] {
        if matches!(self, Rewrite::Tidy(Written::Nothing, _)) { b"." } else { b"" }
    }
}
