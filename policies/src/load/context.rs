//! What every part of the compiler shares: the diagnostics so far, the time, and the budgets.

use std::fmt::Display;

use jiff::Timestamp;

use crate::pattern::{Dialect, Pattern};
use crate::rules::{Effect, Rule};
use crate::schema::{Allow, Globs, Text};
use crate::text::Quoted;
use crate::yaml::{ScalarOr, Spanned};
use crate::{Diagnostic, Origin, Span};

/// The most allow, ask and deny rules in a policy, with all that it includes.
const MAX_RULES: usize = 100_000;
/// The most memory that a policy's `regex` matchers may compile to.
const MAX_REGEX_BYTES: usize = 256 << 20;
/// The most errors that are kept, and the most warnings.
const MAX_DIAGNOSTICS: usize = 100;

/// The three lists of rules of an entry or an endpoint.
pub(crate) struct Lists<'a, M> {
    pub(crate) allow: &'a [Allow<M>],
    pub(crate) ask: &'a [Spanned<M>],
    pub(crate) deny: &'a [Spanned<M>],
}

/// A step that reports an error returns `None` or leaves the faulty part out, and the load then fails as a whole.
#[derive(Default)]
pub(crate) struct Context {
    /// With no time, nothing has expired.
    pub(super) now: Option<Timestamp>,
    pub(super) next_expiry: Option<Timestamp>,
    pub(super) errors: Vec<Diagnostic>,
    pub(super) warnings: Vec<Diagnostic>,
    pub(super) unenforceable: Vec<Diagnostic>,
    rules: usize,
    regex_bytes: usize,
}

impl Context {
    pub(crate) fn report(&mut self, diagnostic: Diagnostic) {
        let severity = diagnostic.severity();
        let (kept, kind) = match diagnostic.is_error() {
            true => (&mut self.errors, "errors"),
            false => (&mut self.warnings, "warnings"),
        };
        if kept.len() < MAX_DIAGNOSTICS {
            kept.push(diagnostic);
        } else if kept.len() == MAX_DIAGNOSTICS {
            let more = format!("there are more {kind}: only the first {MAX_DIAGNOSTICS} are shown");
            kept.push(Diagnostic::error(more).with_severity(severity));
        }
    }

    /// A feature that loads, but that nothing in Reeve carries out.
    pub(crate) fn cannot_enforce(&mut self, warning: Diagnostic) {
        self.unenforceable.push(warning.clone());
        self.report(warning);
    }

    /// Reports "`…` is not a valid `what`: why".
    pub(crate) fn valid<T>(&mut self, what: &str, text: &Text, parsed: Result<T, impl Display>) -> Option<T> {
        let error =
            |why| Diagnostic::error(format!("{} is not a valid {what}: {why}", Quoted(text))).at(text);
        parsed.map_err(|why| self.report(error(why))).ok()
    }

    pub(crate) fn glob(&mut self, glob: &Text, dialect: Dialect) -> Option<Pattern> {
        self.check_braces(glob);
        self.valid("glob", glob, Pattern::glob(glob, dialect))
    }

    /// API references write `/repos/{owner}`, which as a glob matches only `/repos/owner`.
    pub(crate) fn check_braces(&mut self, glob: &Text) {
        let mut groups = glob.split('{').skip(1).filter_map(|after| Some(after.split_once('}')?.0));
        if let Some(name) = groups.find(|group| !group.is_empty() && !group.contains([',', '\\'])) {
            let message = format!(
                "{} is not a variable: it matches only {}",
                Quoted(&format!("{{{name}}}")),
                Quoted(name)
            );
            self.report(Diagnostic::warning(message).at(glob).help("write `*` for any one segment"));
        }
    }

    /// Compiles each glob of a `glob` or `{ any: [globs] }`.
    pub(crate) fn each<T>(
        &mut self,
        globs: &Globs,
        compile: impl Fn(&mut Self, &Text) -> Option<T>,
    ) -> Option<Vec<T>> {
        match &globs.value {
            ScalarOr::Scalar(glob) => Some(vec![compile(self, glob)?]),
            ScalarOr::Other(list) if list.any.is_empty() => {
                self.report(Diagnostic::error("`any` is empty").at(globs).help("list at least one glob"));
                None
            }
            ScalarOr::Other(list) => list.any.iter().map(|glob| compile(self, glob)).collect(),
        }
    }

    pub(crate) fn regex(&mut self, regex: &Text, ignore_case: bool) -> Option<Pattern> {
        let compiled = match self.regex_bytes > MAX_REGEX_BYTES {
            true => Err(format!("the policy's regexes compile to more than {} MiB", MAX_REGEX_BYTES >> 20)),
            false => Pattern::regex(regex, ignore_case),
        };
        self.valid("regex", regex, compiled).inspect(|pattern| self.regex_bytes += pattern.compiled_bytes())
    }

    /// Compiles the rules below `owner`. One that has expired is checked like the rest, and then dropped.
    pub(crate) fn rules<W, M>(
        &mut self,
        owner: &Origin,
        lists: Lists<'_, W>,
        mut compile: impl FnMut(&mut Self, &Spanned<W>, Effect) -> Option<M>,
    ) -> Vec<Rule<M>> {
        let allows = lists.allow.iter().enumerate().map(|(at, rule)| {
            let effect = if rule.overrides_ask { Effect::AllowOverAsk } else { Effect::Allow };
            ("rules", at, &rule.allow, effect, rule.expires.as_ref())
        });
        let asks = lists.ask.iter().enumerate().map(|(at, rule)| ("ask_rules", at, rule, Effect::Ask, None));
        let denies =
            lists.deny.iter().enumerate().map(|(at, rule)| ("deny_rules", at, rule, Effect::Deny, None));
        let mut rules = Vec::new();
        for (list, at, written, effect, expires) in allows.chain(asks).chain(denies) {
            self.rules += 1;
            if self.rules > MAX_RULES {
                self.report(
                    Diagnostic::error(format!("the policy has more than {MAX_RULES} rules")).at(written),
                );
                break;
            }
            let Some(matcher) = compile(self, written, effect) else { continue };
            let Some(expires) = expires.map_or(Some(None), |time| self.expiry(time).map(Some)) else {
                continue;
            };
            rules.push(Rule {
                origin: owner.child(format_args!("{list}[{at}]"), written),
                effect,
                expires,
                matcher,
            });
        }
        rules
    }

    /// The time, if it is still to come.
    pub(crate) fn expiry(&mut self, time: &Text) -> Option<Timestamp> {
        let parsed =
            time.parse::<Timestamp>().map_err(|_| "write it like 2030-01-31T17:00:00Z, with its offset");
        let expires = self.valid("time", time, parsed)?;
        if self.now.is_some_and(|now| expires <= now) {
            self.report(
                Diagnostic::warning("this rule has expired").at(time).help("remove it, or move the time"),
            );
            return None;
        }
        self.next_expiry = self.next_expiry.into_iter().chain([expires]).min();
        Some(expires)
    }

    /// The value of a setting that several files may give. They must agree.
    pub(crate) fn agreed<'a, T: PartialEq>(
        &mut self,
        name: &str,
        given: impl IntoIterator<Item = &'a Spanned<T>>,
    ) -> Option<&'a Spanned<T>> {
        let mut given = given.into_iter();
        let first = given.next()?;
        if let Some(other) = given.find(|other| other.value != first.value) {
            self.conflict(name, &first.span, &other.span);
        }
        Some(first)
    }

    pub(crate) fn conflict(&mut self, name: &str, first: &Span, second: &Span) {
        let message = format!("{} and {} disagree on {}", first.file(), second.file(), Quoted(name));
        let error = Diagnostic::error(message).label(first, "one setting").label(second, "the other");
        self.report(error.help("make them the same"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regexes_past_their_total_are_an_error() {
        let regex = crate::yaml::Spanned::unplaced("a+".to_owned());
        let mut cx = Context { regex_bytes: 256 << 20, ..Context::default() };
        assert_eq!([(); 2].map(|()| cx.regex(&regex, false).is_some()), [true, false]);
        assert!(cx.errors[0].one_line().contains("more than 256 MiB"));
    }
}
