//! The `host` matcher.
//!
//! A URL that is spelled the usual way has its host in its text. Browsers also decode escapes, map Unicode and read
//! numbers as addresses, which no automaton here follows: the host of such a URL is an unknown of its own.

use reeve_policies::pattern::Pattern;

use super::scalar::Outcome;
use crate::encode::Space;
use crate::encode::network::connection::{DOTTED_QUAD, host_names};
use crate::logic::{Field, Formula, Lang, Logic};

/// What comes before and after the host in a usual URL.
const BEFORE_HOST: &str = "(?i-u:https?)://([a-zA-Z0-9._~:-]*@)?";
const AFTER_HOST: &str =
    "(:([0-9]{0,4}|[0-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?([/?#].*)?";
/// All that a browser could take for an http(s) URL.
const ANY_URL: &str = r"[\x00- ]*(?i-u:h[\t\n\r]*t[\t\n\r]*t[\t\n\r]*p[\t\n\r]*(s[\t\n\r]*)?):.*";
/// Those that other parsers read the same way.
const UNAMBIGUOUS: &str =
    r"(?i-u:https?)://([^/?#@\\\s\p{Cc}]+|[^/?#@\\\s\p{Cc}]*@[^/?#@\\\s\p{Cc}]*)([/?#].*)?";

/// No host at all, though a path matcher tidies it to one segment.
const ONLY_DOTS: &str = r"[^/]*//\.*([/?#].*)?";

pub(super) struct Urls {
    /// Of an unusual URL. Empty if it has none.
    pub(super) host: Field,
    usual_hosts: Lang,
    pub(super) unusual: Lang,
}

impl Urls {
    pub(super) fn new(logic: &Logic) -> Self {
        let langs = &logic.langs;
        let hosts = langs.any([host_names(langs), langs.regex(DOTTED_QUAD)]);
        let usual_hosts = langs.without(hosts, langs.regex(r"(.*\.)?xn--.*"));
        let usual = langs.sequence(&[langs.regex(BEFORE_HOST), usual_hosts, langs.regex(AFTER_HOST)]);
        Urls {
            host: logic.field(langs.any([hosts, langs.regex("([0-9a-f]*:[0-9a-f:]+)?")]), &[""]),
            usual_hosts,
            unusual: langs.without(langs.regex(ANY_URL), usual),
        }
    }
}

impl Space<'_> {
    pub(super) fn url_on(&self, pattern: &Pattern) -> Outcome {
        let Urls { host, usual_hosts, unusual } = self.value.urls;
        let [before, after] = [BEFORE_HOST, AFTER_HOST].map(|regex| self.langs.regex(regex));
        let has_host = self.all([
            self.text_in(self.langs.regex(UNAMBIGUOUS)),
            !self.text_in(self.langs.regex(ONLY_DOTS)),
            !self.is(host, ""),
        ]);
        let on = |hosts: Lang| {
            let usual = self.langs.sequence(&[before, self.langs.all([hosts, usual_hosts]), after]);
            self.any([
                self.text_in(usual),
                self.all([self.text_in(unusual), has_host, self.matches(host, hosts)]),
            ])
        };
        Outcome { matches: on(self.lang(pattern)), doubt: !on(Lang::ANYTHING) }
    }

    /// For a text that is in doubt.
    pub(super) fn could_be_url(&self) -> Formula {
        let Urls { host, unusual, .. } = self.value.urls;
        let one_word = self.text_in(self.langs.regex(r"(?i-u:https?):\S*"));
        self.any([one_word, self.all([self.text_in(unusual), !self.is(host, "")])])
    }
}
