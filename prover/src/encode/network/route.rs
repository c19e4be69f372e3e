//! Which endpoints speak for a request, and the checks that no rule and no audit mode relaxes.

use reeve_policies::network::{Endpoint, Inspection};
use reeve_policies::schema::{Access, Protocol};

use super::connection::Connection;
use crate::encode::tally::is_audited;
use crate::encode::{Grade, Space};
use crate::logic::{FALSE, Formula};

pub(super) struct Route<'p> {
    opaque: Formula,
    inspected: Formula,
    /// The inspected endpoints, and when each has a say. The most specific is first.
    pub(super) judges: Vec<(&'p Endpoint, &'p Inspection, Formula)>,
    /// The path is another spelling of that of a more specific endpoint, which would have parsed the body.
    sidesteps: Formula,
    /// The others, in the order that they are picked.
    uninspected: Vec<(&'p Endpoint, Formula)>,
}

impl<'p> Space<'p> {
    pub(super) fn route(&self, connection: &Connection<'p>) -> Route<'p> {
        let mut by_specificity = connection.endpoints.clone();
        by_specificity.sort_by_key(|it| std::cmp::Reverse(it.endpoint.specificity));
        let (mut judges, mut uninspected) = (Vec::new(), Vec::new());
        for met in &by_specificity {
            let covers =
                self.all([met.matches, self.matches(self.http.head.path, self.lang(&met.endpoint.path))]);
            match &met.endpoint.inspection {
                Some(inspection) => judges.push((met.endpoint, inspection, covers)),
                None => uninspected.push((met.endpoint, self.all([covers, !connection.opaque]))),
            }
        }
        let granting = connection.endpoints.iter().filter(|it| it.endpoint.inspection.is_none());
        uninspected.extend(granting.map(|it| (it.endpoint, it.grants)));
        let sidesteps = self.any(by_specificity.iter().filter_map(|met| {
            let is_near = self.matches(self.http.head.path, self.lang(met.endpoint.loose_path.as_ref()?));
            let as_specific =
                judges.iter().take_while(|(it, ..)| it.specificity >= met.endpoint.loose_specificity());
            Some(self.all([met.matches, is_near, !self.any(as_specific.map(|(.., covers)| *covers))]))
        }));
        Route { opaque: connection.opaque, inspected: connection.inspected, judges, sidesteps, uninspected }
    }

    /// What goes with the first condition that holds. One of them must.
    pub(super) fn first(&self, options: impl Iterator<Item = (Formula, Formula)>) -> Formula {
        let options = Vec::from_iter(options);
        let mut runs = options.chunk_by(|a, b| a.1 == b.1).rev();
        let last = runs.next().map_or(FALSE, |run| run[0].1);
        runs.fold(last, |later, run| self.choose(self.any(run.iter().map(|it| it.0)), run[0].1, later))
    }

    /// What is true of the endpoint that picks the parser.
    pub(super) fn of_judge(&self, route: &Route<'p>, fact: impl Fn(&'p Inspection) -> Formula) -> Formula {
        self.first(route.judges.iter().map(|(_, inspection, covers)| (*covers, fact(inspection))))
    }

    /// What is true of the endpoint whose settings apply.
    pub(super) fn of_endpoint(&self, route: &Route<'p>, fact: impl Fn(&'p Endpoint) -> bool) -> Formula {
        let judge = self.first(route.judges.iter().map(|(it, _, covers)| (*covers, fact(it).into())));
        let other = self.first(route.uninspected.iter().map(|(it, picked)| (*picked, fact(it).into())));
        self.choose(route.inspected, judge, other)
    }

    pub(super) fn speaks(&self, route: &Route<'p>, protocols: &[Protocol]) -> Formula {
        self.of_judge(route, |inspection| protocols.contains(&inspection.protocol).into())
    }

    pub(super) fn some_judge(&self, route: &Route<'p>, is_it: impl Fn(&'p Inspection) -> bool) -> Formula {
        self.any(
            route.judges.iter().filter(|(_, inspection, _)| is_it(inspection)).map(|(.., covers)| *covers),
        )
    }

    pub(super) fn has_access(&self, route: &Route<'p>, needed: Access) -> Formula {
        self.some_judge(route, |judge| judge.protocol != Protocol::Graphql && judge.access >= Some(needed))
    }

    pub(super) fn is_full(&self, route: &Route<'p>) -> Formula {
        let own = self.of_judge(route, |judge| (judge.access == Some(Access::Full)).into());
        self.any([self.has_access(route, Access::Full), own])
    }

    /// The grade on a connection that opens, given that of the rules and when the body is refused.
    ///
    /// What every inspected endpoint refuses, such as a malformed query, has no unknown. Only an uninspected
    /// candidate could pass it, and that already passes raw bytes.
    pub(super) fn routed(
        &self,
        route: &Route<'p>,
        upgrades: Formula,
        refused: Formula,
        rules: Grade,
    ) -> Grade {
        let (head, is_full) = (&self.http.head, self.is_full(route));
        let rewrites = self.of_endpoint(route, |it| it.settings.websocket_credential_rewrite);
        let as_rest = self.all([self.speaks(route, &[Protocol::Rest]), self.any([is_full, rewrites])]);
        let passes = self.all([
            self.some_judge(route, |_| true),
            self.implies(self.is_overridden(), is_full),
            self.implies(upgrades, self.any([self.speaks(route, &[Protocol::Websocket]), as_rest])),
            !route.sidesteps,
            !refused,
        ]);
        let audited = self.of_judge(route, |judge| is_audited(judge.enforcement));
        let judged = self.unless(!route.inspected, self.only_if(passes, self.unless(audited, rules)));
        let has_slash = self.matches(head.path, self.langs.regex(".*%2F.*"));
        let takes_slash = self.of_endpoint(route, |it| it.settings.allow_encoded_slash);
        let is_sound = self.all([!head.misdirected, self.implies(has_slash, takes_slash)]);
        self.unless(route.opaque, self.only_if(is_sound, judged))
    }
}
