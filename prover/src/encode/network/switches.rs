//! Where a setting that loosens is on, and where a middleware runs.

use reeve_policies::Policy;
use reeve_policies::network::{Endpoint, Middleware};

use crate::encode::{Scene, Space};
use crate::logic::Formula;

impl<'p> Space<'p> {
    /// Whether the endpoint whose settings apply to the request is one that `is_it` picks.
    pub(crate) fn is_handled_by(
        &self,
        policy: &'p Policy,
        scene: Scene<'_>,
        is_it: impl Fn(&Endpoint) -> bool,
    ) -> Formula {
        let connection = self.connection(policy);
        match scene {
            Scene::Raw => {
                self.first(connection.endpoints.iter().map(|it| (it.grants, is_it(it.endpoint).into())))
            }
            _ => self.of_endpoint(&self.route(&connection), is_it),
        }
    }

    pub(crate) fn is_selected_by(&self, middleware: &Middleware) -> Formula {
        self.host_in(self.langs.without(self.union(&middleware.include), self.union(&middleware.exclude)))
    }
}
