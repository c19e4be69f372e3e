//! Globs as docs/policy.md has them: braces are multiplied out, and each result is tried at every place.

use std::collections::BTreeSet;

use reeve_policies::pattern::Dialect;

const MAX_ALTERNATIVES: usize = 64;

#[derive(Clone, PartialEq)]
enum Token {
    Unit(u32),
    One,
    Star,
    Class { is_negated: bool, ranges: Vec<(u32, u32)> },
}

/// For a glob that Reeve accepts. `None` where the manual is silent: an empty branch, a `*` at the edge of one,
/// or a `**` before an escape.
pub fn matches(glob: &str, dialect: Dialect, text: &str) -> Option<bool> {
    let is_unicode = matches!(dialect, Dialect::Text | Dialect::Name);
    let units = |text: &str| -> Vec<u32> {
        if is_unicode { text.chars().map(u32::from).collect() } else { text.bytes().map(u32::from).collect() }
    };
    let separator = match dialect {
        Dialect::Path | Dialect::Text => Some('/'.into()),
        Dialect::Dotted => Some('.'.into()),
        Dialect::Endpoint | Dialect::Name => None,
    };
    if ["*{", "{*", "}*", "*}", ",*", "*,", "**\\"].iter().any(|corner| glob.contains(corner)) {
        return None;
    }
    let glob: Vec<char> = units(glob).into_iter().filter_map(char::from_u32).collect();
    let alternatives = sequence(&mut &glob[..], false)?;
    Some(alternatives.iter().any(|tokens| fits(tokens, separator, &units(text))))
}

fn sequence(glob: &mut &[char], in_braces: bool) -> Option<Vec<Vec<Token>>> {
    let mut heads = vec![Vec::new()];
    while glob.first().is_some_and(|c| !in_braces || !",}".contains(*c)) {
        let tails = match *glob.split_off_first()? {
            '{' => branches(glob)?,
            '[' => vec![vec![class(glob)?]],
            '*' => vec![vec![Token::Star]],
            '?' => vec![vec![Token::One]],
            '\\' => vec![vec![Token::Unit((*glob.split_off_first()?).into())]],
            c => vec![vec![Token::Unit(c.into())]],
        };
        if heads.len() * tails.len() > MAX_ALTERNATIVES || tails.iter().any(Vec::is_empty) {
            return None;
        }
        heads =
            heads.iter().flat_map(|head| tails.iter().map(move |tail| [&head[..], tail].concat())).collect();
    }
    Some(heads)
}

fn branches(glob: &mut &[char]) -> Option<Vec<Vec<Token>>> {
    let mut all = sequence(glob, true)?;
    while *glob.split_off_first()? == ',' {
        all.extend(sequence(glob, true)?);
    }
    Some(all)
}

fn class(glob: &mut &[char]) -> Option<Token> {
    let is_negated = matches!(glob.first()?, '!' | '^');
    *glob = &glob[is_negated.into()..];
    let mut ranges = Vec::new();
    while ranges.is_empty() || *glob.first()? != ']' {
        let (low, high, rest) = match *glob {
            [low, '-', high, rest @ ..] if *high != ']' => (low, high, rest),
            [only, rest @ ..] => (only, only, rest),
            [] => return None,
        };
        ranges.push((u32::from(*low), u32::from(*high)));
        *glob = rest;
    }
    *glob = &glob[1..];
    Some(Token::Class { is_negated, ranges })
}

fn fits(tokens: &[Token], separator: Option<u32>, text: &[u32]) -> bool {
    let is_edge =
        |token: Option<&Token>| token.is_none_or(|token| Some(token) == separator.map(Token::Unit).as_ref());
    let is_within = |unit: &u32| Some(*unit) != separator;
    // Every place in the text that the tokens so far can end at.
    let (mut places, mut at) = (BTreeSet::from([0]), 0);
    while let Some(token) = tokens.get(at) {
        let is_deep = tokens[at..].starts_with(&[Token::Star, Token::Star])
            && is_edge(tokens[..at].last())
            && is_edge(tokens.get(at + 2));
        let takes_slash = is_deep && tokens.get(at + 2) == Some(&Token::Unit('/'.into()));
        let takes = |run: &[u32]| match (token, run) {
            _ if takes_slash => run.last().is_none_or(|last| !is_within(last)),
            _ if is_deep => true,
            (Token::Star, _) => run.iter().all(is_within),
            (Token::One, [unit]) => is_within(unit),
            (Token::Unit(wanted), [unit]) => wanted == unit,
            (Token::Class { is_negated, ranges }, [unit]) => {
                ranges.iter().any(|(low, high)| (low..=high).contains(&unit)) != *is_negated
            }
            _ => false,
        };
        places = (0..=text.len())
            .filter(|&end| places.range(..=end).any(|&from| takes(&text[from..end])))
            .collect();
        at += 1 + usize::from(is_deep) + usize::from(takes_slash);
    }
    places.contains(&text.len())
}
