//! The one translation from a glob to a regular expression.

use std::fmt::Write;
use std::iter::Peekable;
use std::str::Chars;

/// How deep `{a,{b,c}}` may nest.
const MAX_BRACES: usize = 8;

/// What `*` stops at, and what `?` counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// OpenShell's request paths and binaries: `/` separates, and `?` is a byte.
    Path,
    /// OpenShell's hosts, query values, MCP and GraphQL names: `.` separates, and `?` is a byte.
    Dotted,
    /// An endpoint's `path`: nothing separates, and `?` is a byte.
    Endpoint,
    /// Arguments and URIs: `/` separates, and `?` is a character.
    Text,
    /// Names in `tool_policies`: nothing separates, and `?` is a character.
    Name,
}

impl Dialect {
    fn separator(self) -> Option<char> {
        match self {
            Dialect::Path | Dialect::Text => Some('/'),
            Dialect::Dotted => Some('.'),
            Dialect::Endpoint | Dialect::Name => None,
        }
    }

    fn is_unicode(self) -> bool {
        matches!(self, Dialect::Text | Dialect::Name)
    }
}

pub(super) struct Translation {
    /// To be matched against a whole string.
    pub(super) regex: String,
    /// The only string that matches, if the glob has no wildcard.
    pub(super) literal: Option<String>,
}

pub(super) fn translate(glob: &str, dialect: Dialect) -> Result<Translation, &'static str> {
    let mut translator = Translator { chars: glob.chars().peekable(), dialect, literal: Some(String::new()) };
    let body = translator.sequence(0, true)?;
    let flags = if dialect.is_unicode() { "(?s)" } else { "(?s-u)" };
    Ok(Translation { regex: format!("{flags}{body}"), literal: translator.literal })
}

/// The glob that matches `text` and nothing else.
pub fn escape(text: &str) -> String {
    text.chars().flat_map(|c| "*?[]{},\\".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// The globs without braces that a well-formed one stands for. None if there are more than `limit`.
pub(crate) fn alternatives(glob: &str, limit: usize) -> Option<Vec<String>> {
    expand(&mut glob.chars().peekable(), false, limit)
}

fn expand(chars: &mut Peekable<Chars<'_>>, in_braces: bool, limit: usize) -> Option<Vec<String>> {
    let mut heads = vec![String::new()];
    while let Some(c) = chars.next_if(|c| !in_braces || !matches!(c, ',' | '}')) {
        let mut text = String::from(c);
        match c {
            '\\' => text.extend(chars.next()),
            '[' => {
                text.extend(chars.next_if(|c| matches!(c, '!' | '^')).into_iter().chain(chars.next()));
                text.extend(chars.by_ref().take_while(|c| *c != ']').chain([']']));
            }
            '{' => {
                let mut tails = expand(chars, true, limit)?;
                while chars.next()? == ',' {
                    tails.extend(expand(chars, true, limit)?);
                }
                tails.retain(|tail| !tail.is_empty());
                if heads.len() * tails.len() > limit {
                    return None;
                } else if !tails.is_empty() {
                    heads = heads
                        .iter()
                        .flat_map(|head| tails.iter().map(move |tail| head.clone() + tail))
                        .collect();
                }
                continue;
            }
            _ => {}
        }
        heads.iter_mut().for_each(|head| head.push_str(&text));
    }
    Some(heads)
}

struct Translator<'a> {
    chars: Peekable<Chars<'a>>,
    dialect: Dialect,
    literal: Option<String>,
}

impl Translator<'_> {
    /// Up to the end, or inside braces up to the `,` or `}` that ends a branch.
    fn sequence(&mut self, braces: usize, mut segment_start: bool) -> Result<String, &'static str> {
        let mut regex = String::new();
        while let Some(c) = self.chars.next_if(|c| braces == 0 || !matches!(c, ',' | '}')) {
            if "*?[{".contains(c) {
                self.literal = None;
            }
            segment_start = match c {
                '*' => self.stars(braces, segment_start, &mut regex),
                '}' => return Err("a `}` has no `{` before it"),
                '?' | '[' | '{' => {
                    regex += &match c {
                        '?' => self.non_separator().to_owned(),
                        '[' => self.class()?,
                        _ => self.branches(braces + 1, segment_start)?,
                    };
                    false
                }
                _ => {
                    let c = if c == '\\' { self.chars.next().ok_or("it ends in a `\\`")? } else { c };
                    self.literal.iter_mut().for_each(|literal| literal.push(c));
                    self.push_char(c, &mut regex);
                    Some(c) == self.dialect.separator()
                }
            };
        }
        Ok(regex)
    }

    /// `**` crosses separators only as a whole segment. Returns whether a segment starts after it.
    fn stars(&mut self, braces: usize, segment_start: bool, regex: &mut String) -> bool {
        let count = 1 + std::iter::from_fn(|| self.chars.next_if_eq(&'*')).count();
        let segment_end = match self.chars.peek() {
            None => true,
            Some(',' | '}') => braces > 0,
            Some(c) => Some(*c) == self.dialect.separator(),
        };
        if count != 2 || !segment_start || !segment_end {
            regex.extend([self.non_separator(), "*"]);
            return false;
        }
        // Between slashes it may stand for no segment at all. Between dots it may not.
        let took_slash = self.chars.next_if_eq(&'/').is_some();
        regex.push_str(if took_slash { "(?:.*/)?" } else { ".*" });
        took_slash
    }

    fn non_separator(&self) -> &'static str {
        match self.dialect.separator() {
            Some('/') => "[^/]",
            Some(_) => "[^.]",
            None => ".",
        }
    }

    fn branches(&mut self, braces: usize, segment_start: bool) -> Result<String, &'static str> {
        if braces > MAX_BRACES {
            return Err("its braces nest more than 8 deep");
        }
        let mut branches = Vec::new();
        loop {
            branches.push(self.sequence(braces, segment_start)?);
            if self.chars.next().ok_or("a `{` is never closed")? == '}' {
                branches.retain(|branch| !branch.is_empty());
                return Ok(format!("(?:{})", branches.join("|")));
            }
        }
    }

    fn class(&mut self) -> Result<String, &'static str> {
        const UNCLOSED: &str = "a `[` is never closed";
        let negated = self.chars.next_if(|c| matches!(c, '!' | '^')).is_some();
        // The first member may be `]`.
        let mut members = vec![self.chars.next().ok_or(UNCLOSED)?];
        while self.chars.next_if_eq(&']').is_none() {
            members.push(self.chars.next().ok_or(UNCLOSED)?);
        }
        if !self.dialect.is_unicode() && !members.iter().all(char::is_ascii) {
            return Err("a class here can hold only ASCII");
        }
        let mut regex = String::from(if negated { "[^" } else { "[" });
        let mut rest = &members[..];
        while let [low, after @ ..] = rest {
            self.push_char(*low, &mut regex);
            rest = match after {
                ['-', high, ..] if high < low => return Err("a range in a class runs backwards"),
                ['-', high, after @ ..] => {
                    regex.push('-');
                    self.push_char(*high, &mut regex);
                    after
                }
                _ => after,
            };
        }
        Ok(regex + "]")
    }

    fn push_char(&self, c: char, regex: &mut String) {
        if c.is_ascii() || self.dialect.is_unicode() {
            regex_syntax::escape_into(c.encode_utf8(&mut [0; 4]), regex);
        } else {
            c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(regex, "\\x{byte:02X}"));
        }
    }
}
