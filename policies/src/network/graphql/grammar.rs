//! GraphQL's grammar for requests. All of a document is checked, and only the root of each definition is kept.
//!
//! Where servers differ from the specification or from each other, this accepts only what they all read alike.

use super::OperationType;
use super::tokens::{self, Kind, Token};
use crate::text::line_and_column;

/// How many selection sets may nest within a definition's own.
const MAX_NESTING: usize = 64;

/// An operation or a fragment.
pub(super) struct Definition<'a> {
    /// None for a fragment.
    pub(super) kind: Option<OperationType>,
    /// Empty if it is anonymous.
    pub(super) name: &'a str,
    /// What it selects at its root, through any inline fragments.
    pub(super) root: Vec<Selection<'a>>,
}

pub(super) enum Selection<'a> {
    /// By its real name, not its alias.
    Field(&'a str),
    Spread(&'a str),
}

/// The error is a whole reason.
pub(super) fn definitions(document: &str) -> Result<Vec<Definition<'_>>, String> {
    let tokens = tokens::of(document)?;
    let mut parser = Parser { document, tokens: &tokens, at: 0 };
    let mut definitions = Vec::new();
    while definitions.is_empty() || parser.next().kind != Kind::End {
        definitions.push(parser.definition().ok_or_else(|| {
            let place = line_and_column(document, parser.next().start);
            format!("the GraphQL document is malformed, or nested too deep, at {place}")
        })?);
    }
    Ok(definitions)
}

/// Whether a value may hold variables.
#[derive(Clone, Copy, PartialEq)]
enum Values {
    Any,
    Constant,
}

/// Each rule passes what it reads, or returns `None` at the token that does not fit.
struct Parser<'a, 't> {
    document: &'a str,
    tokens: &'t [Token],
    at: usize,
}

impl<'a> Parser<'a, '_> {
    fn definition(&mut self) -> Option<Definition<'a>> {
        let (kind, name) = if self.next().kind == Kind::Mark(b'{') {
            (Some(OperationType::Query), "")
        } else if self.take_word("fragment") {
            let name = self.name()?;
            (!self.type_condition()?).then_some((None, name))?
        } else {
            let kind = OperationType::ALL.into_iter().find(|kind| self.take_word(kind.as_str()))?;
            let name = self.name().unwrap_or_default();
            if self.take(b'(') {
                self.one_or_more(b')', Self::variable_definition)?;
            }
            (Some(kind), name)
        };
        let mut root = Vec::new();
        self.directives()?;
        self.selection_set(0, &mut |selection| root.push(selection))?;
        Some(Definition { kind, name, root })
    }

    /// Servers differ on whether a default comes before the directives or after them, so it cannot have both.
    fn variable_definition(&mut self) -> Option<()> {
        self.expect(b'$')?;
        self.name()?;
        self.expect(b':')?;
        let first = self.at;
        self.variable_type()?;
        let has_no_gap = self.tokens[first..self.at].windows(2).all(|pair| pair[0].end == pair[1].start);
        has_no_gap.then_some(())?;
        if self.take(b'=') { self.value(Values::Constant) } else { self.directives() }
    }

    fn variable_type(&mut self) -> Option<()> {
        if self.take(b'[') {
            self.variable_type()?;
            self.expect(b']')?;
        } else {
            self.name()?;
        }
        self.take(b'!');
        Some(())
    }

    fn selection_set(&mut self, nesting: usize, keep: &mut dyn FnMut(Selection<'a>)) -> Option<()> {
        (nesting <= MAX_NESTING).then_some(())?;
        self.expect(b'{')?;
        self.one_or_more(b'}', |parser| match parser.take_kind(Kind::Spread) {
            Some(_) => parser.fragment(nesting, keep),
            None => parser.field(nesting).map(|name| keep(Selection::Field(name))),
        })
    }

    fn field(&mut self, nesting: usize) -> Option<&'a str> {
        let first = self.name()?;
        let name = if self.take(b':') { self.name()? } else { first };
        self.arguments()?;
        self.directives()?;
        if self.next().kind == Kind::Mark(b'{') {
            self.selection_set(nesting + 1, &mut drop)?;
        }
        Some(name)
    }

    /// What follows `...`.
    fn fragment(&mut self, nesting: usize, keep: &mut dyn FnMut(Selection<'a>)) -> Option<()> {
        if self.is_word("on") {
            if self.type_condition()? {
                // No fragment may have that name, so the document is refused if this could hide a root field.
                keep(Selection::Spread("on"));
            }
        } else if let Some(name) = self.name() {
            keep(Selection::Spread(name));
            return self.directives();
        }
        self.directives()?;
        self.selection_set(nesting + 1, keep)
    }

    /// Whether a comment follows its `on`, which makes that word a fragment's name to some servers.
    fn type_condition(&mut self) -> Option<bool> {
        let on = self.next();
        self.take_word("on").then_some(())?;
        let has_comment = self.document[on.end..self.next().start].contains('#');
        self.name().map(|_| has_comment)
    }

    fn directives(&mut self) -> Option<()> {
        while self.take(b'@') {
            self.name()?;
            self.arguments()?;
        }
        Some(())
    }

    fn arguments(&mut self) -> Option<()> {
        if self.take(b'(') { self.one_or_more(b')', |parser| parser.member(Values::Any)) } else { Some(()) }
    }

    fn member(&mut self, values: Values) -> Option<()> {
        self.name()?;
        self.expect(b':')?;
        self.value(values)
    }

    fn value(&mut self, values: Values) -> Option<()> {
        if self.take(b'[') {
            self.any_number(b']', |parser| parser.name().map(drop).or_else(|| parser.value(values)))
        } else if self.take(b'{') {
            self.any_number(b'}', |parser| parser.member(values))
        } else if values == Values::Any && self.take(b'$') {
            self.name().map(drop)
        } else if self.take_kind(Kind::Scalar).is_some() {
            Some(())
        } else {
            // To some servers `nullable` is `null` and then `able`, which only a list has room for.
            let name = self.name()?;
            ["true", "false", "null"]
                .iter()
                .all(|word| name == *word || !name.starts_with(word))
                .then_some(())
        }
    }

    fn one_or_more(&mut self, closer: u8, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        item(self)?;
        self.any_number(closer, item)
    }

    fn any_number(&mut self, closer: u8, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        while !self.take(closer) {
            item(self)?;
        }
        Some(())
    }

    fn name(&mut self) -> Option<&'a str> {
        self.take_kind(Kind::Name).map(|token| &self.document[token.start..token.end])
    }

    fn is_word(&self, word: &str) -> bool {
        let Token { start, end, .. } = self.next();
        &self.document.as_bytes()[start..end] == word.as_bytes()
    }

    fn take_word(&mut self, word: &str) -> bool {
        self.is_word(word) && self.name().is_some()
    }

    fn take(&mut self, mark: u8) -> bool {
        self.expect(mark).is_some()
    }

    fn expect(&mut self, mark: u8) -> Option<()> {
        self.take_kind(Kind::Mark(mark)).map(drop)
    }

    fn take_kind(&mut self, kind: Kind) -> Option<Token> {
        let token = Some(self.next()).filter(|token| token.kind == kind)?;
        self.at += 1;
        Some(token)
    }

    /// No rule takes [`Kind::End`], so there always is one.
    fn next(&self) -> Token {
        self.tokens[self.at]
    }
}
