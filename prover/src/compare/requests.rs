//! Requests that get a higher decision from the wider policy.

use std::collections::BTreeSet;
use std::rc::Rc;

use reeve_policies::rules::Effect;
use reeve_policies::{Origin, Policy};
use reeve_proof::{Reason, Undecided};

use super::{Findings, Halt, Pair};
use crate::Stop;
use crate::encode::{Hit, Role, Scene, Space, Subject};
use crate::logic::{FALSE, Formula, Model, TRUE};
use crate::request::Request;

/// A connection comes last: a request on it says more.
pub(super) const NETWORK: [Scene<'_>; 5] =
    [Scene::Raw, Scene::Http, Scene::TextMessage, Scene::BinaryMessage, Scene::Connect];

/// All in which the policy could permit anything.
pub(crate) fn scenes(policy: &Policy) -> impl Iterator<Item = Scene<'_>> {
    let sections = policy.sections();
    let servers =
        sections.servers.keys().flat_map(|name| Subject::ALL.map(|subject| Scene::Server(name, subject)));
    NETWORK.into_iter().filter(|_| !sections.endpoints.is_empty()).chain(servers)
}

/// How a search for a request ended.
pub(super) enum Search<T> {
    /// A proof.
    None,
    Confirmed(T, Rc<Model>),
    /// There is a solution, and no request that the evaluator agrees with was made of it.
    Unconfirmed(Rc<Model>),
}

/// Solves `goal`, and returns what `confirm` makes of the best request that it accepts.
pub(super) fn search<T>(
    space: &Space<'_>,
    scene: Scene<'_>,
    goal: Formula,
    well_formed: Formula,
    confirm: impl Fn(Request) -> Option<T>,
) -> Result<Search<T>, Stop> {
    let goal = space.all([goal, space.possible(scene)]);
    let Some(first) = space.solve(goal)? else { return Ok(Search::None) };
    let nicer = |preference| match space.holds(&first, preference) {
        true => Some(first.clone()),
        false => space.solve_briefly(space.all([goal, preference])),
    };
    let mut models = space.preferences(scene, well_formed).into_iter().chain([TRUE]).filter_map(nicer);
    let confirmed = |model: Rc<Model>| {
        Some(Search::Confirmed(space.requests(scene, &model).into_iter().find_map(&confirm)?, model))
    };
    Ok(models.find_map(confirmed).unwrap_or_else(|| Search::Unconfirmed(first.clone())))
}

/// Names a rule that is not modelled exactly: one that the solution meets if it can, and else one of its scene.
pub(super) fn unconfirmed(space: &Space<'_>, hits: &[&Hit<'_>], model: Option<&Model>) -> Undecided {
    let nearness = |rule: &Origin| {
        let own = hits.iter().filter(|hit| std::ptr::eq(hit.origin, rule));
        own.map(|hit| model.is_some_and(|model| space.holds(model, hit.when))).max()
    };
    match space.approximations().iter().rev().max_by_key(|(rule, _)| nearness(rule)) {
        Some((rule, what)) => {
            let why = format!("no proof and no example was found, and {what} is not modelled exactly");
            Undecided::new(Reason::UnsupportedPolicyShape, why).at(rule)
        }
        None => Undecided::new(Reason::InvalidWitness, "the evaluator did not confirm the solver's example"),
    }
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
                let by = |hits: &[Hit<'_>], id: Option<&str>| {
                    let when =
                        space.any(hits.iter().filter(|hit| Some(&*hit.origin.id) == id).map(|hit| hit.when));
                    Some(when).filter(|when| space.holds(&model, *when))
                };
                let granted = by(&wider.hits, Some(&rule)).or_else(|| {
                    let grants =
                        wider.hits.iter().filter(|hit| hit.effect.is_some_and(|it| it != Effect::Deny));
                    Some(!space.any(grants.map(|hit| hit.when)))
                        .filter(|ruleless| space.holds(&model, *ruleless))
                });
                goal = space.all([goal, !space.all(granted.into_iter().chain(by(&narrower.hits, refuser)))]);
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
