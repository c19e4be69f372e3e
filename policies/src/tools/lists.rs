//! Which tools, prompts and resources a client is shown.

use super::uri::{Template, Uri};
use super::{CALL_TOOL, GET_PROMPT, READ, SUBSCRIBE, Server, Target, UriPattern};
use crate::rules::{Effect, Side};
use crate::{Enforcement, Policy};

/// An item of one of a server's lists, by its name, URI or URI template.
#[derive(Debug, Clone, Copy)]
pub enum Listed<'a> {
    Tool(&'a str),
    Prompt(&'a str),
    Resource(&'a str),
    Template(&'a str),
}

impl Policy {
    /// An item is shown when an allow or an ask names it, and no deny without `arguments` does. Audit mode shows all.
    pub fn shows(&self, server: &str, item: Listed<'_>) -> bool {
        self.servers()
            .get(server)
            .is_some_and(|server| server.enforcement == Enforcement::Audit || server.shows(item))
    }
}

impl Server {
    pub(super) fn shows(&self, item: Listed<'_>) -> bool {
        match item {
            Listed::Tool(name) => self.shows_name(CALL_TOOL, name),
            Listed::Prompt(name) => self.shows_name(GET_PROMPT, name),
            Listed::Resource(uri) => {
                let uri = Uri::parse(uri);
                self.shows_uris(|patterns, side| UriPattern::test(patterns, &uri, side).holds(side))
            }
            // Shown when one of its URIs could be allowed, unless a deny covers the template itself.
            Listed::Template(template) => {
                let template = Template::parse(template);
                self.shows_uris(|patterns, side| match (&template, side) {
                    (None, _) => side == Side::Deny,
                    (Some(template), Side::Deny) => {
                        patterns.iter().any(|uri| uri.matches(&template.typical, side))
                    }
                    (Some(template), Side::Allow) => {
                        patterns.iter().any(|uri| uri.pattern.overlaps(&template.any) == Some(true))
                    }
                })
            }
        }
    }

    fn shows_name(&self, method: &str, name: &str) -> bool {
        self.names(&[method], Some(name), |target, _| match target {
            Target::Tools(names) | Target::Prompts(names) => {
                names.iter().any(|pattern| pattern.matches(name))
            }
            Target::Resources(_) => false,
            Target::Any => true,
        })
    }

    fn shows_uris(&self, test: impl Fn(&[UriPattern], Side) -> bool) -> bool {
        self.names(&[READ, SUBSCRIBE], None, |target, side| match target {
            Target::Resources(patterns) => test(patterns, side),
            Target::Tools(_) | Target::Prompts(_) => false,
            Target::Any => true,
        })
    }

    /// A grant for any of `methods` shows the item, and a deny of the first hides it.
    fn names(&self, methods: &[&str], name: Option<&str>, test: impl Fn(&Target, Side) -> bool) -> bool {
        let mut granted = false;
        for rule in self.rules.concerning(methods.iter().copied().chain(name)) {
            let matcher = &rule.matcher;
            if rule.effect != Effect::Deny {
                granted = granted
                    || methods.iter().any(|method| matcher.covers(method))
                        && test(&matcher.target, Side::Allow);
            } else if matcher.arguments.is_empty()
                && matcher.covers(methods[0])
                && test(&matcher.target, Side::Deny)
            {
                return false;
            }
        }
        granted
    }
}
