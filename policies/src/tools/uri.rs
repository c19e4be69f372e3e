//! Resource URIs. The server gets the client's spelling, so a rule is held against every way of reading it.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde::Serialize;

use crate::Host;
use crate::pattern::{self, Dialect, Pattern};
use crate::rules::{Fault, Fit, Problem, Side};

/// A longer URI is in doubt.
const MAX_URI_BYTES: usize = 64 << 10;
/// Stands for the value of a template's variable. No glob names it, and it is valid in a host.
pub const TEMPLATE_VALUE: &str = "x0reeve0variable0x";

/// A URI with its scheme and host in lower case, and every escape decoded but those of `%`, `?` and `#`.
pub(super) struct Uri {
    /// Without its query and fragment, which most servers ignore.
    bare: String,
    /// Those two.
    suffix: String,
    /// What some servers would take `bare` for.
    aliases: Vec<String>,
}

impl Uri {
    /// The error completes the sentence "the URI …".
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        if text.len() > MAX_URI_BYTES {
            return Err("is longer than 64 KiB");
        }
        let decoded = decode(text, |c, out| out.push(c))?;
        if decoded.contains(|c: char| c.is_control() || c == '\\') || decoded.trim() != decoded {
            return Err("holds a control character, a backslash or white space at an end");
        }
        // Split at all of these, since servers disagree on where a path starts and ends.
        if decoded
            .split(['/', ':', '?', '#', ';', '=', '&'])
            .any(|segment| matches!(segment.trim(), "." | ".."))
        {
            return Err("holds a dot segment");
        }
        let Parts { scheme, authority, rest } = Parts::of(&decoded)
            .filter(|parts| !parts.scheme.contains(['?', '#', ';']))
            .ok_or("has no scheme")?;
        let (path, suffix) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
        if path.contains("//") {
            return Err("holds an empty segment");
        }
        let mut aliases = Vec::new();
        let bare = match (scheme.as_str(), authority.as_deref()) {
            (_, Some(authority)) if authority.contains('@') => return Err("holds a user name"),
            ("file", None | Some("" | "localhost")) if path.starts_with('/') => format!("file://{path}"),
            ("file" | "http" | "https", None) => return Err("lacks the `//` after its scheme"),
            ("http" | "https", Some(authority)) => {
                web_origin(&scheme, authority)? + if path.is_empty() { "/" } else { path }
            }
            ("file", Some(host)) => {
                aliases.extend([format!("file://{path}"), format!("file:///{host}{path}")]);
                format!("file://{host}{path}")
            }
            (_, Some(authority)) => format!("{scheme}://{authority}{path}"),
            (_, None) => format!("{scheme}:{path}"),
        };
        if bare.rsplit('/').skip(1).any(|segment| segment.starts_with(';')) {
            return Err("holds a segment that is empty but for its parameters");
        }
        // A server may do any of these together, so each applies to all that came before.
        for place in aliases.clone().iter().chain([&bare]) {
            if let Some((before, _)) = place.split_once(';') {
                aliases.extend([before.to_owned(), without_parameters(place)]);
            }
        }
        let unslashed = aliases.iter().chain([&bare]).filter_map(|place| place.strip_suffix('/'));
        aliases.extend(unslashed.map(str::to_owned).collect::<Vec<_>>());
        Ok(Uri { bare, suffix: suffix.into(), aliases })
    }
}

/// Each segment up to its `;`, as a servlet container reads a path.
fn without_parameters(bare: &str) -> String {
    bare.split('/').filter_map(|segment| segment.split(';').next()).collect::<Vec<_>>().join("/")
}

fn web_origin(scheme: &str, authority: &str) -> Result<String, &'static str> {
    const FAULT: &str = "has a malformed host";
    let url = url::Url::parse(&format!("{scheme}://{authority}/")).map_err(|_| FAULT)?;
    let host = url.host_str().and_then(|host| Host::parse(host).ok()).ok_or(FAULT)?;
    Ok(format!("{scheme}://{host}{}", url.port().map(|port| format!(":{port}")).unwrap_or_default()))
}

struct Parts<'a> {
    scheme: String,
    authority: Option<String>,
    rest: &'a str,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let (scheme, rest) =
            text.split_once(':').filter(|(scheme, _)| !scheme.is_empty() && !scheme.contains('/'))?;
        let scheme = scheme.to_ascii_lowercase();
        let Some(rest) = rest.strip_prefix("//") else {
            return Some(Parts { scheme, authority: None, rest });
        };
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        Some(Parts { scheme, authority: Some(authority.to_ascii_lowercase()), rest })
    }
}

/// Decodes each run of escapes, handing its characters to `push`.
fn decode(text: &str, push: impl Fn(char, &mut String)) -> Result<String, &'static str> {
    let is_hex_pair =
        |text: &str| text.as_bytes().get(..2).is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit));
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.find('%') {
        out.push_str(&rest[..at]);
        let run = &rest[at..];
        rest = run;
        while rest.strip_prefix('%').is_some_and(is_hex_pair) {
            rest = &rest[3..];
        }
        let run = percent_decode_str(&run[..run.len() - rest.len()])
            .decode_utf8()
            .ok()
            .filter(|run| !run.is_empty());
        for c in run.ok_or("holds a malformed escape")?.chars() {
            match c {
                '/' => return Err("holds an encoded slash"),
                '%' | '?' | '#' => out += &format!("%{:02X}", c as u8),
                _ => push(c, &mut out),
            }
        }
    }
    out.push_str(rest);
    if out.split("%25").skip(1).any(is_hex_pair) { Err("is encoded twice") } else { Ok(out) }
}

/// A `/` glob over normalised URIs.
#[derive(Debug, Serialize)]
pub struct UriPattern {
    pub pattern: Pattern,
    /// Whether it spells out a query or a fragment. Otherwise an allow must fit the URI without them as well.
    pub has_suffix: bool,
}

impl UriPattern {
    pub(super) fn new(written: &str) -> Result<Self, String> {
        let mut glob = decode(written, |c, out| *out += &pattern::escape(&c.to_string()))
            .map_err(|why| format!("it {why}"))?;
        // A `?` with a `=` after it starts a query. Any other is a wildcard.
        let query = glob.find('=').and_then(|equals| glob[..equals].rfind('?'));
        if let Some(at) = query.filter(|at| !glob[..*at].ends_with('\\')) {
            glob.insert(at, '\\');
        }
        let has_suffix = glob.contains("\\?") || glob.contains('#');
        glob = match (glob.as_str(), Parts::of(&glob)) {
            ("*" | "**", _) => "**".into(),
            (_, Some(parts)) => normal_glob(parts)?,
            (_, None) if glob.starts_with("**/") || glob.starts_with('{') => glob,
            (_, None) => {
                return Err("it must start with a scheme, as in `file:///srv/**`, or with `**/`".into());
            }
        };
        Ok(UriPattern { pattern: Pattern::glob(&glob, Dialect::Text)?.written_as(written), has_suffix })
    }

    /// Whether it spells out a `;`. Otherwise an allow must fit an http(s) URI without its parameters as well.
    pub fn has_parameters(&self) -> bool {
        self.pattern.expression().contains(';')
    }

    pub(super) fn matches(&self, Uri { bare, suffix, aliases }: &Uri, side: Side) -> bool {
        let matches = |bare: &str, suffix: &str| match suffix {
            "" => self.pattern.matches(bare),
            _ => self.pattern.matches(&[bare, suffix].concat()),
        };
        match side {
            Side::Allow => {
                let fits = |bare: &str| matches(bare, suffix) && (self.has_suffix || matches(bare, ""));
                let is_cut = bare.contains(';') && (bare.starts_with("http:") || bare.starts_with("https:"));
                fits(bare) && (!is_cut || self.has_parameters() || fits(&without_parameters(bare)))
            }
            Side::Deny => {
                let query = suffix.split('#').next().unwrap_or_default();
                let mut suffixes = vec![suffix, query, ""];
                suffixes.dedup();
                aliases.iter().chain([bare]).any(|bare| suffixes.iter().any(|suffix| matches(bare, suffix)))
            }
        }
    }

    pub(super) fn test<'p>(patterns: &'p [Self], uri: &Result<Uri, &'static str>, side: Side) -> Fit<'p> {
        let fault = |problem| Fault::new("the URI", None, problem);
        match (uri, patterns) {
            (Err(why), _) => Fit::Doubt(fault(Problem::Is(why))),
            (Ok(uri), _) if patterns.iter().any(|pattern| pattern.matches(uri, side)) => Fit::Yes,
            (Ok(_), [only]) => Fit::Fails(fault(Problem::Mismatch(only))),
            (Ok(_), _) => Fit::Fails(fault(Problem::Is("must match one of its globs"))),
        }
    }
}

/// Spells a glob as [`Uri::parse`] spells a URI.
fn normal_glob(Parts { scheme, authority, rest }: Parts<'_>) -> Result<String, String> {
    if rest.contains("//") || rest.split('/').any(|segment| matches!(segment, "." | "..")) {
        return Err("it holds an empty or dot segment, and such a URI is never judged".into());
    }
    Ok(match (scheme.as_str(), authority.as_deref()) {
        ("file", None | Some("localhost")) if rest.starts_with('/') => format!("file://{rest}"),
        ("http" | "https", Some(authority)) if !authority.contains("**") => {
            let origin = match authority.contains(['*', '{', '\\']) {
                true => format!(
                    "{scheme}://{}",
                    authority.trim_end_matches(if scheme == "http" { ":80" } else { ":443" })
                ),
                false => pattern::escape(&web_origin(&scheme, authority).map_err(|why| format!("it {why}"))?),
            };
            origin + if rest.is_empty() { "/" } else { rest }
        }
        (_, Some(authority)) => format!("{scheme}://{authority}{rest}"),
        (_, None) => format!("{scheme}:{rest}"),
    })
}

impl fmt::Display for UriPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a match for {}", self.pattern)
    }
}

/// A URI template, as far as a list needs it: what its URIs could be, and what a typical one is.
pub(super) struct Template {
    pub(super) any: Pattern,
    pub(super) typical: Uri,
}

impl Template {
    pub(super) fn parse(template: &str) -> Option<Self> {
        let mut pieces = template.split('{');
        let mut typical = pieces.next()?.to_owned();
        for piece in pieces {
            let (expression, after) = piece.split_once('}')?;
            match expression.chars().next()? {
                '?' | '&' | '#' => {}
                lead @ ('/' | '.' | ';') => typical.extend([&lead.to_string(), TEMPLATE_VALUE]),
                _ => typical.push_str(TEMPLATE_VALUE),
            }
            typical.push_str(after);
        }
        let typical = Uri::parse(&typical).ok()?;
        let literals: Vec<String> = typical.bare.split(TEMPLATE_VALUE).map(pattern::escape).collect();
        Some(Template { any: Pattern::glob(&literals.join("*"), Dialect::Name).ok()?, typical })
    }
}
