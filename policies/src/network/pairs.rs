//! The pairs of a query or a form, and the other ways that servers read them.

use percent_encoding::percent_decode;
use url::form_urlencoded;

use super::target::decode;

/// Node and PHP read no further.
const MAX_PAIRS: usize = 1000;
const IGNORED_FIRST: [char; 4] = [' ', '?', '[', ']'];
/// Why a name is in doubt. It completes the sentence "the argument …".
pub(super) const BLURRED: &str = "is given under a lookalike key, or beside an unescaped `;`";

#[derive(Debug, Default)]
pub struct Pairs {
    pairs: Vec<(String, String)>,
    /// The pairs on both sides of each `;`. Some servers split a pair there, and some drop it.
    beside_semicolons: Vec<(String, String)>,
}

impl Pairs {
    /// As a lenient server reads them. None if there are too many, counting empty ones and those after a `;`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if memchr::memchr2_iter(b'&', b';', text).nth(MAX_PAIRS - 1).is_some() {
            return None;
        }
        let pieces = text
            .split(|byte| *byte == b'&')
            .filter(|part| part.contains(&b';'))
            .flat_map(|it| it.split(|byte| *byte == b';'));
        Some(Pairs {
            pairs: form_urlencoded::parse(text).into_owned().collect(),
            beside_semicolons: pieces.flat_map(|piece| form_urlencoded::parse(piece).into_owned()).collect(),
        })
    }

    /// None too if the text holds a malformed escape, or is not UTF-8.
    pub(super) fn parse_strict(text: &[u8]) -> Option<Self> {
        let is_sound = decode(text).all(|unit| unit.is_some()) && percent_decode(text).decode_utf8().is_ok();
        Pairs::parse(text).filter(|_| is_sound)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// What a server that splits at `;` has in place of the pairs that hold one.
    pub(super) fn split(&self) -> impl Iterator<Item = (&str, &str)> {
        self.beside_semicolons.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(super) fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.iter().filter(move |(key, _)| *key == name).map(|(_, value)| value)
    }

    /// Whether some server could find other values for the name than [`Self::values`] does.
    pub(super) fn blurs(&self, name: &str) -> bool {
        let others = self.iter().map(|(key, _)| key).filter(|key| *key != name);
        others.chain(self.split().map(|(key, _)| key)).any(|key| passes_for(key, name))
    }

    /// Whether the name is there, or in doubt.
    pub fn may_hold(&self, name: &str) -> bool {
        self.values(name).next().is_some() || self.blurs(name)
    }
}

/// Whether some server would take `key` for `name`, or for a part of it.
///
/// nginx and ASP.NET ignore case. Express and Rails nest `name[a]`, and unwrap `[name]`. `URLSearchParams` drops a
/// first `?`. PHP drops the first spaces, stops at a NUL, and has `_` for a space, a dot or a stray `[`.
pub fn passes_for(key: &str, name: &str) -> bool {
    spells(key, name) || name.contains('[') && nests_as(key, name)
}

/// Level by level, as Express reads `[a][b]` and `a[b]x` for `a[b]`, and `a[0]` or `a` for `a[]`.
fn nests_as(key: &str, name: &str) -> bool {
    fn levels(text: &str) -> impl Iterator<Item = &str> {
        text.trim_start_matches(IGNORED_FIRST).split('[').filter_map(|level| level.split(']').next())
    }
    let is_index = |level: &str| level.bytes().all(|byte| byte.is_ascii_digit());
    let mut given = levels(key);
    levels(name).all(|wanted| match given.next().unwrap_or_default() {
        "" => is_index(wanted),
        level => spells(level, wanted) || wanted.is_empty() && is_index(level),
    })
}

fn spells(key: &str, name: &str) -> bool {
    fn folded(text: &str) -> impl Iterator<Item = char> {
        let chars = text.trim_start_matches(IGNORED_FIRST).chars();
        chars.flat_map(char::to_uppercase).flat_map(char::to_lowercase).map(|c| match c {
            ' ' | '.' => '_',
            other => other,
        })
    }
    let mut key = folded(key);
    folded(name).all(|wanted| key.next().is_some_and(|c| c == wanted || (c, wanted) == ('[', '_')))
        && matches!(key.next(), None | Some('[' | ']' | '\0'))
}
