//! From `arguments` and `headers` as written to conditions, with warnings for those that look safer than they are.

use super::{Arguments, Condition, Constant, Decimal, Key, Matcher, PathPattern, Step};
use crate::load::Context;
use crate::pattern::{Dialect, Pattern};
use crate::rules::Effect;
use crate::schema::{self, OtherArguments};
use crate::text::Quoted;
use crate::yaml::{Map, Scalar, ScalarKind, ScalarOr, Spanned};
use crate::{Diagnostic, Host};

impl Arguments {
    pub(crate) fn compile(
        written: Option<&Map<schema::Matcher>>,
        others: Option<&Spanned<OtherArguments>>,
        effect: Effect,
        cx: &mut Context,
    ) -> Self {
        if let Some(others) = others.filter(|_| !effect.is_allow()) {
            cx.report(
                Diagnostic::error("`other_arguments` works only on an allow").at(others).help("remove it"),
            );
        }
        let mut conditions = Vec::new();
        for (name, matcher) in written.iter().flat_map(|map| map.iter()) {
            let Some(key) = cx.valid("key", name, Key::parse(name)) else { continue };
            let mut compiler = Compiler { cx, name, restricts: !effect.is_allow(), is_header: false };
            let Some(condition) = compiler.condition(key, matcher) else { continue };
            check_key(&condition, matcher, effect, cx);
            conditions.push(condition);
        }
        conditions.sort_by(|a, b| a.written.value.cmp(&b.written.value));
        Arguments { conditions, closed: others.is_some_and(|others| others.value == OtherArguments::Deny) }
    }
}

impl Condition {
    /// A header's values are text, so `2` here means `"2"`.
    pub(crate) fn compile_header(
        name: &Spanned<String>,
        matcher: &schema::Matcher,
        effect: Effect,
        cx: &mut Context,
    ) -> Option<Self> {
        let key = Key::Path(vec![Step::Name(name.to_ascii_lowercase())]);
        Compiler { cx, name, restricts: !effect.is_allow(), is_header: true }.condition(key, matcher)
    }
}

fn check_key(condition: &Condition, written: &schema::Matcher, effect: Effect, cx: &mut Context) {
    let name = &condition.written;
    let says_optional = matches!(&written.value, ScalarOr::Other(form) if form.optional.is_some());
    if condition.key != Key::EveryString {
        if effect == Effect::Deny && !says_optional && !condition.matcher.is_about_presence() {
            let help = "add `optional: true` if the server's default should be denied too, or `optional: false` if not";
            let message = format!("this deny is dodged by leaving {} out", Quoted(name));
            cx.report(Diagnostic::warning(message).at(name).help(help));
        }
    } else if effect.is_allow() {
        cx.report(
            Diagnostic::error("the key `**` works only in a deny or an ask")
                .at(name)
                .help("name the arguments"),
        );
    } else if condition.optional || !reads_strings(&condition.matcher) {
        let help = "use a matcher for text, without `optional`";
        cx.report(Diagnostic::error("the key `**` stands for strings that are there").at(written).help(help));
    }
}

fn reads_strings(matcher: &Matcher) -> bool {
    match matcher {
        Matcher::Equals(constants) => {
            constants.iter().all(|constant| matches!(constant, Constant::String(_)))
        }
        Matcher::Not(inner) => reads_strings(inner),
        Matcher::Range { .. } | Matcher::Absent => false,
        Matcher::Glob(_)
        | Matcher::Regex(_)
        | Matcher::PathGlob(_)
        | Matcher::Under(_)
        | Matcher::Host(_) => true,
    }
}

struct Compiler<'a> {
    cx: &'a mut Context,
    name: &'a Spanned<String>,
    /// Whether a value that slips past the matcher gains by it.
    restricts: bool,
    is_header: bool,
}

impl Compiler<'_> {
    fn condition(&mut self, key: Key, written: &schema::Matcher) -> Option<Condition> {
        let optional =
            matches!(&written.value, ScalarOr::Other(form) if form.optional.as_deref() == Some(&true));
        Some(Condition { written: self.name.clone(), key, matcher: self.matcher(written, false)?, optional })
    }

    fn matcher(&mut self, written: &schema::Matcher, ignore_case: bool) -> Option<Matcher> {
        let form = match &written.value {
            ScalarOr::Scalar(scalar) => {
                return Some(Matcher::Equals(vec![self.constant(scalar, ignore_case)?]));
            }
            ScalarOr::Other(form) => form,
        };
        let schema::MatcherForm { any, glob, regex, path_glob, under, host, min, max, not, absent, .. } =
            &**form;
        let ignore_case = form.ignore_case.unwrap_or(ignore_case);
        let mut given = Vec::new();
        given.extend(any.iter().map(|any| self.any(any, ignore_case)));
        given.extend(glob.iter().map(|glob| self.glob(glob, ignore_case)));
        given.extend(regex.iter().map(|regex| self.regex(regex, ignore_case)));
        given.extend(path_glob.iter().map(|glob| self.path_glob(glob, ignore_case)));
        given.extend(under.iter().map(|folder| self.under(folder, ignore_case)));
        given.extend(
            host.iter().map(|host| self.cx.valid("host", host, Host::pattern(host)).map(Matcher::Host)),
        );
        given
            .extend(min.as_ref().or(max.as_ref()).map(|place| self.range(min.as_ref(), max.as_ref(), place)));
        given.extend(not.iter().map(|inner| self.not(inner, ignore_case)));
        given.extend(absent.iter().map(|absent| match absent.value {
            true => Some(Matcher::Absent),
            false => self.fail("`absent` can only be `true`", absent, "write `not: { absent: true }`"),
        }));
        if given.len() == 1 {
            return given.pop()?;
        }
        let help = "give one of `any`, `glob`, `regex`, `path_glob`, `under`, `host`, `min` and `max`, `not`, `absent`";
        self.fail(format!("expected one matcher, found {}", given.len()), written, help)
    }

    fn any(&mut self, values: &Spanned<Vec<Spanned<Scalar>>>, ignore_case: bool) -> Option<Matcher> {
        if values.is_empty() {
            return self.fail("`any` is empty", values, "list at least one value");
        }
        values
            .iter()
            .map(|value| self.constant(value, ignore_case))
            .collect::<Option<_>>()
            .map(Matcher::Equals)
    }

    fn constant(&mut self, scalar: &Spanned<Scalar>, ignore_case: bool) -> Option<Constant> {
        let text = scalar.text();
        match scalar.kind() {
            ScalarKind::Null if text.is_empty() => {
                self.fail("this key has no matcher", scalar, "give it a value")
            }
            ScalarKind::Null if !self.is_header => Some(Constant::Null),
            ScalarKind::Bool(value) if !self.is_header => Some(Constant::Bool(value)),
            ScalarKind::Number(_) if !self.is_header => {
                if text.starts_with("0x") {
                    let help = "to match the text, put it in quotes, and perhaps add `ignore_case: true`";
                    self.warn(format!("YAML reads the unquoted {} as a number", Quoted(text)), scalar, help);
                }
                self.number(scalar).map(Constant::Number)
            }
            _ => {
                if text.contains('*') {
                    let help = "for a wildcard, write `{ glob: … }` or `{ path_glob: … }`";
                    self.warn("this `*` matches only a `*`", scalar, help);
                } else if self.restricts && !self.is_header && text.starts_with('/') {
                    let message = "a plain value is compared as text, so `/./` and `//` get past this path";
                    self.warn(message, scalar, "use `path_glob` or `under`");
                }
                Some(Constant::String(Pattern::literal(text).ignoring_case(ignore_case)))
            }
        }
    }

    fn number(&mut self, scalar: &Spanned<Scalar>) -> Option<Decimal> {
        let number = match scalar.kind_unquoted() {
            ScalarKind::Number(digits) => Decimal::parse(&digits),
            _ => None,
        };
        number.or_else(|| self.fail("expected a number", scalar, "write digits with no separators or units"))
    }

    fn range(
        &mut self,
        min: Option<&Spanned<Scalar>>,
        max: Option<&Spanned<Scalar>>,
        place: &Spanned<Scalar>,
    ) -> Option<Matcher> {
        if self.is_header {
            return self.fail("a header is text, not a number", place, "use `regex`");
        }
        let mut bound = |bound: Option<_>| bound.map_or(Some(None), |bound| self.number(bound).map(Some));
        match (bound(min)?, bound(max)?) {
            (Some(min), Some(max)) if min > max => self.fail("`min` is above `max`", place, "swap them"),
            (min, max) => Some(Matcher::Range { min, max }),
        }
    }

    fn glob(&mut self, glob: &Spanned<String>, ignore_case: bool) -> Option<Matcher> {
        let name = self.name.to_lowercase();
        let named_like_path =
            ["path", "paths", "file", "filename", "dir", "directory"].iter().any(|end| name.ends_with(end));
        if glob.starts_with("http://") || glob.starts_with("https://") {
            self.warn("`glob` reads a URL as plain text", glob, "use `host`, which parses the URL");
        } else if named_like_path
            || ["/", "./", "~/", "**/"].iter().any(|start| glob.starts_with(start))
            || glob.ends_with("/**")
        {
            let message = "`glob` reads a path as plain text, so `..` and `//` get past it";
            self.warn(message, glob, "use `path_glob` or `under`");
        }
        Some(Matcher::Glob(self.cx.glob(glob, Dialect::Text)?.ignoring_case(ignore_case)))
    }

    fn regex(&mut self, regex: &Spanned<String>, ignore_case: bool) -> Option<Matcher> {
        let pattern = self.cx.regex(regex, ignore_case)?;
        if self.restricts
            && regex_syntax::parse(regex).ok() != regex_syntax::parse(&format!("(?s){}", regex.value)).ok()
        {
            self.warn(
                "`.` does not match a line break, so a value with one gets past this",
                regex,
                "start the regex with `(?s)`",
            );
        }
        Some(Matcher::Regex(pattern))
    }

    fn path_glob(&mut self, glob: &Spanned<String>, ignore_case: bool) -> Option<Matcher> {
        if self.restricts && !glob.contains('/') && glob.value != "**" {
            self.warn("this matches a bare name, and no file in a folder", glob, "start it with `**/`");
        }
        self.cx.valid("path glob", glob, PathPattern::glob(glob, ignore_case)).map(Matcher::PathGlob)
    }

    fn under(&mut self, folder: &Spanned<String>, ignore_case: bool) -> Option<Matcher> {
        if folder.contains('*') {
            self.warn(
                "`under` takes a folder, so this `*` matches only a `*`",
                folder,
                "remove it, or use `path_glob`",
            );
        }
        self.cx.valid("folder", folder, PathPattern::under(folder, ignore_case)).map(Matcher::Under)
    }

    fn not(&mut self, inner: &schema::Matcher, ignore_case: bool) -> Option<Matcher> {
        if let ScalarOr::Other(form) = &inner.value
            && let Some(optional) = &form.optional
        {
            return self.fail("`optional` is about the key, not the value", optional, "move it beside `not`");
        }
        self.restricts = !self.restricts;
        Some(Matcher::Not(Box::new(self.matcher(inner, ignore_case)?)))
    }

    fn warn<T>(&mut self, message: impl Into<String>, place: &Spanned<T>, help: &str) {
        self.cx.report(Diagnostic::warning(message).at(place).help(help));
    }

    fn fail<T, U>(&mut self, message: impl Into<String>, place: &Spanned<T>, help: &str) -> Option<U> {
        self.cx.report(Diagnostic::error(message).at(place).help(help));
        None
    }
}
