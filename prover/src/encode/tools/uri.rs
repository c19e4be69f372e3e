//! Resource URIs, in the evaluator's normal form, and the templates that stand for them.

use std::slice;

use reeve_policies::rules::Side;
use reeve_policies::tools::UriPattern;

use crate::Stop;
use crate::encode::Space;
use crate::encode::network::connection::host_names;
use crate::logic::{CLOSE, Field, Formula, Lang, Langs, Logic, Model, OPEN, Rewrite};

/// Stands for every URI that is in doubt. It has no scheme, so it is in doubt itself.
const IN_DOUBT: &str = "no scheme";
/// A URI without its query and fragment.
const BARE: &str = "[^/:]+:[^?#]*";

pub(in crate::encode) struct Unknowns {
    uri: Field,
    /// A template, with one value for each variable between [`OPEN`] and [`CLOSE`].
    template: Field,
    /// Those that are certain to be their own normal form.
    plain: Lang,
}

impl Unknowns {
    pub(in crate::encode) fn new(logic: &Logic) -> Self {
        let langs = &logic.langs;
        let normal = normal_forms(langs);
        let (text, doubt) = (langs.unicode(), langs.literal(IN_DOUBT));
        let variable = langs.sequence(&[langs.byte(OPEN, OPEN), text, langs.byte(CLOSE, CLOSE)]);
        let bracketed = langs.repeat(langs.any([langs.regex("."), variable]), 0, None);
        let templates = langs.all([bracketed, langs.via(Rewrite::TYPICAL, normal)]);
        let web = langs.sequence(&[
            langs.regex("https?://"),
            host_names(langs),
            langs.regex("(:[1-9][0-9]{3})?/.*"),
        ]);
        let others =
            langs.without(langs.regex("[a-z][a-z0-9+.-]*:.*"), langs.regex("https?:.*|file://localhost.*"));
        Unknowns {
            uri: logic.field(langs.any([normal, doubt]), &["file:///a"]),
            template: logic.field(langs.any([templates, doubt]), &["file:///a"]),
            plain: langs.all([normal, langs.any([web, others]), langs.regex(r"[^%{}\s]*( [^%{}\s]+)*")]),
        }
    }
}

/// Every normal form is in this, and a few that are not.
fn normal_forms(langs: &Langs) -> Lang {
    let never = [
        r".*[\\\p{Cc}].*",
        r".*[/:?#;=&]\.\.?([/:?#;=&].*)?",
        r"[^:]*[A-Z?#;].*",
        r"[^?#]*/;[^/?#]*/.*",
        r"[^:]*:(//[^/?#]*|[^/?#]+)(/[^?#]*)?//.*",
        r"[^:]*:(/[^/?#][^?#]*)//.*",
        r"[^:]*://[^/?#]*[@A-Z].*",
        r"(file|https?):([^/].*|/|/[^/].*)?",
        r"https?://[^/?#]*([?#].*)?|https?:///.*|file://localhost/.*",
    ];
    let shaped = langs.all([langs.regex("[^/:]+:.*"), langs.unicode()]);
    langs.without(shaped, langs.any(never.map(|regex| langs.regex(regex))))
}

impl Space<'_> {
    pub(super) fn uri_in(&self, patterns: &[UriPattern], side: Side) -> (Field, Lang) {
        (self.uri.uri, self.or_doubt(self.uris(patterns, side), side))
    }

    /// A template is granted when one of its URIs could be, and denied when its typical one is.
    ///
    /// A boundary is held to the one URI that the solution has, and so may seem to grant less than it does.
    pub(super) fn template_in(&self, patterns: &[UriPattern], side: Side) -> Formula {
        let templates = match side {
            Side::Allow => self
                .langs
                .via(Rewrite::INSTANCE, self.langs.any(patterns.iter().map(|it| self.lang(&it.pattern)))),
            Side::Deny => self.langs.via(Rewrite::TYPICAL, self.uris(patterns, side)),
        };
        self.matches(self.uri.template, self.or_doubt(templates, side))
    }

    fn or_doubt(&self, lang: Lang, side: Side) -> Lang {
        let doubt = self.langs.literal(IN_DOUBT);
        if side == Side::Deny { self.langs.any([lang, doubt]) } else { self.langs.without(lang, doubt) }
    }

    fn uris(&self, patterns: &[UriPattern], side: Side) -> Lang {
        match side {
            Side::Allow => self.langs.any(patterns.iter().map(|pattern| self.in_every_reading(pattern))),
            Side::Deny => {
                self.in_some_reading(self.langs.any(patterns.iter().map(|it| self.lang(&it.pattern))))
            }
        }
    }

    fn in_every_reading(&self, uri: &UriPattern) -> Lang {
        let (langs, whole) = (&self.langs, self.lang(&uri.pattern));
        let fits = if uri.has_suffix { whole } else { langs.all([whole, self.with_suffix(whole)]) };
        if uri.has_parameters() {
            return fits;
        }
        let is_cut = langs.regex("https?:[^?#]*;.*");
        langs.all([fits, langs.any([langs.not(is_cut), langs.via(Rewrite::SEGMENT_PARAMETERS, fits)])])
    }

    /// Undoes the evaluator's readings, from the last to the first.
    fn in_some_reading(&self, whole: Lang) -> Lang {
        let (langs, regex) = (&self.langs, |regex| self.langs.regex(regex));
        let with_fragment = langs.sequence(&[langs.all([whole, regex("[^#]*")]), regex("#.*")]);
        let lang = langs.any([whole, with_fragment, self.with_suffix(whole)]);
        let lang = langs.any([lang, langs.via(Rewrite::UNSLASH, lang)]);
        let [segments, path] =
            [Rewrite::SEGMENT_PARAMETERS, Rewrite::PATH_PARAMETERS].map(|cut| langs.via(cut, lang));
        let lang = langs.any([lang, segments, path]);
        let below = |prefix: &str, shape| langs.all([langs.after(lang, prefix.as_bytes()), regex(shape)]);
        langs.any([
            lang,
            // A `file:` URI without its host, and with its host as a folder.
            langs.sequence(&[regex("file://[^/?#]+"), below("file://", "([/?#].*)?")]),
            langs.sequence(&[regex("file://"), below("file:///", "[^/?#].*")]),
        ])
    }

    fn with_suffix(&self, bare: Lang) -> Lang {
        let langs = &self.langs;
        langs.sequence(&[langs.all([bare, langs.regex(BARE)]), langs.regex("([?#].*)?")])
    }

    pub(super) fn uri_preferences(&self, is_template: bool) -> (Formula, Formula) {
        let Unknowns { uri, template, plain } = self.uri;
        let plain = self.langs.any([plain, self.langs.literal(IN_DOUBT)]);
        let usual = self.langs.regex(".*[^/:]");
        match is_template {
            true => (
                self.matches(template, plain),
                self.matches(template, self.langs.via(Rewrite::TYPICAL, plain)),
            ),
            false => (self.matches(uri, usual), self.matches(uri, plain)),
        }
    }

    /// A URL that one pin accepts, and the other does not.
    pub(crate) fn url_outside(
        &self,
        ours: &UriPattern,
        theirs: Option<&UriPattern>,
    ) -> Result<Option<String>, Stop> {
        let accepts = |patterns| self.matches(self.uri.uri, self.uri_in(patterns, Side::Allow).1);
        let goal = self.all([accepts(slice::from_ref(ours)), !accepts(theirs.map_or(&[], slice::from_ref))]);
        let nicer =
            |first| self.solve_briefly(self.all([goal, self.uri_preferences(false).1])).unwrap_or(first);
        Ok(self.solve(goal)?.map(|first| self.write_uri(&nicer(first))))
    }

    pub(super) fn write_uri(&self, model: &Model) -> String {
        self.text(model, self.uri.uri)
    }

    pub(super) fn write_template(&self, model: &Model) -> String {
        let bytes = self.bytes(model, self.uri.template);
        let literals = bytes.split(|byte| [OPEN, CLOSE].contains(byte)).step_by(2);
        literals.map(String::from_utf8_lossy).collect::<Vec<_>>().join("{a}")
    }
}
