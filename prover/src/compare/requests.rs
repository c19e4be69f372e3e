//! Requests that get a higher decision from the wider policy.

use std::collections::BTreeSet;

use reeve_policies::Policy;
use reeve_policies::rules::Effect;

use super::search::{Search, search, unconfirmed};
use super::{Findings, Halt, Pair};
use crate::Stop;
use crate::encode::{Hit, Role, Scene, Space, Subject};
use crate::logic::{FALSE, Formula, Model};

/// A connection comes last: a request on it says more.
const NETWORK: [Scene<'_>; 5] =
    [Scene::Raw, Scene::Http, Scene::TextMessage, Scene::BinaryMessage, Scene::Connect];

/// All in which the policy could permit anything.
pub(crate) fn scenes(policy: &Policy) -> impl Iterator<Item = Scene<'_>> {
    let sections = policy.sections();
    let servers =
        sections.servers.keys().flat_map(|name| Subject::ALL.map(|subject| Scene::Server(name, subject)));
    NETWORK.into_iter().filter(|_| !sections.endpoints.is_empty()).chain(servers)
}

impl<'p> Pair<'p> {
    /// Adds an example for each rule that makes a difference.
    pub(super) fn compare_requests(
        self,
        space: &Space<'p>,
        scenes: impl Iterator<Item = Scene<'p>>,
        findings: &mut Findings,
    ) -> Result<(), Halt> {
        let mut shown: BTreeSet<(String, Option<&str>)> = BTreeSet::new();
        for scene in scenes {
            let wider = space.stance(self.wider, scene, Role::Candidate);
            if wider.grade.permitted == FALSE {
                continue;
            }
            let narrower = space.stance(self.narrower, scene, Role::Boundary);
            let mut goal = space.higher(wider.grade, narrower.grade);
            loop {
                let ((example, refuser), model) =
                    match search(space, scene, goal, narrower.well_formed, |it| self.replay(&it))? {
                        Search::Confirmed(replayed, model) => (replayed, model),
                        Search::Unconfirmed(model) => {
                            let hits = Vec::from_iter(wider.hits.iter().chain(&narrower.hits));
                            break findings.doubt(unconfirmed(space, &hits, Some(&model)));
                        }
                        Search::None => break,
                    };
                let rule = example.rule.as_ref().map(|rule| rule.id.clone()).unwrap_or_default();
                let granted = granted_by(space, &model, &wider.hits, &rule);
                let refused = met_rule(space, &model, &narrower.hits, refuser);
                goal = space.all([goal, !space.all(granted.into_iter().chain(refused))]);
                let is_on_it = |(other, _): &(String, _)| {
                    other.strip_prefix(&rule).is_some_and(|it| it.starts_with('.'))
                };
                if !(scene == Scene::Connect && shown.iter().any(is_on_it)) && shown.insert((rule, refuser)) {
                    findings.add(example)?;
                }
            }
        }
        Ok(())
    }

    /// Whether there is any solution on the network, real or not.
    pub(super) fn could_differ(self, space: &Space<'p>) -> Result<bool, Stop> {
        let higher = NETWORK.map(|scene| {
            space.higher(
                space.stance(self.wider, scene, Role::Candidate).grade,
                space.stance(self.narrower, scene, Role::Boundary).grade,
            )
        });
        let loosened = self.loosenings(space).into_iter().map(|loosening| loosening.goal);
        for goal in higher.into_iter().chain(loosened) {
            if space.solve(space.all([goal, space.possible(Scene::Connect)]))?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// When the rule with this id matches, if it does in the solution.
fn met_rule(space: &Space<'_>, model: &Model, hits: &[Hit<'_>], id: Option<&str>) -> Option<Formula> {
    let when = space.any(hits.iter().filter(|hit| Some(&*hit.origin.id) == id).map(|hit| hit.when));
    Some(when).filter(|when| space.holds(model, *when))
}

/// All that is granted as the solution is: by the same rule, or with none.
fn granted_by(space: &Space<'_>, model: &Model, hits: &[Hit<'_>], id: &str) -> Option<Formula> {
    met_rule(space, model, hits, Some(id)).or_else(|| {
        let grants = hits.iter().filter(|hit| hit.effect.is_some_and(|it| it != Effect::Deny));
        Some(!space.any(grants.map(|hit| hit.when))).filter(|ruleless| space.holds(model, *ruleless))
    })
}
