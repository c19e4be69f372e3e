//! `network_policies`, in the evaluator's own steps: the connection, the route, and then the protocol's rules.

pub(super) mod connection;
pub(super) mod graphql;
pub(super) mod http;
mod route;
pub(super) mod rpc;
mod switches;
mod websocket;
mod write;

use reeve_policies::Policy;

pub(crate) use connection::Links;

use super::{Grade, Role, Scene, Space};
use crate::logic::{Formula, TRUE};

impl<'p> Space<'p> {
    pub(super) fn grade_network(&self, policy: &'p Policy, scene: Scene<'_>, role: Role) -> Grade {
        let connection = self.connection(policy);
        connection.endpoints.iter().for_each(|it| self.note(&it.endpoint.origin, None, it.matches));
        let grade = match scene {
            Scene::Raw => self.only_if(!connection.inspected, Grade::ALLOW),
            Scene::Http => self.grade_request(&self.route(&connection), role),
            Scene::TextMessage => self.grade_message(&self.route(&connection), true),
            Scene::BinaryMessage => self.grade_message(&self.route(&connection), false),
            Scene::Connect | Scene::Server(..) => Grade::ALLOW,
        };
        self.only_if(connection.opens, grade)
    }

    pub(super) fn network_preferences(&self, scene: Scene<'_>) -> (Formula, Formula) {
        let (usual, plain) = match scene {
            Scene::Raw | Scene::Connect => (TRUE, TRUE),
            _ => self.request_preferences(),
        };
        (self.all([usual, self.is_usual_connection()]), self.all([plain, self.is_plain_connection()]))
    }
}
