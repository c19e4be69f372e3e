//! From a formula to a request that the evaluator confirms, or to why there is none.

use std::rc::Rc;

use reeve_policies::Origin;
use reeve_proof::{Reason, Undecided};

use crate::Stop;
use crate::encode::{Hit, Scene, Space};
use crate::logic::{Formula, Model, TRUE};
use crate::request::Request;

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
