//! A client's message on a WebSocket.

use reeve_policies::network::WEBSOCKET_TEXT;
use reeve_policies::schema::{Access, Protocol};

use super::http::{AMBIGUOUS, READABLE, UNREADABLE};
use super::route::Route;
use crate::encode::value::{Input, MISSING, OBJECT};
use crate::encode::{Grade, Method, Space};
use crate::logic::{FALSE, TRUE};

impl<'p> Space<'p> {
    /// A message passes only while the request that opened the socket would not be refused.
    pub(super) fn grade_message(&self, route: &Route<'p>, is_text: bool) -> Grade {
        let no_body = Input { has_query: true, ..Input::NONE };
        let opening = self.with_override(route, Method::Is("GET"), |method| {
            self.decide(self.tally_exchange(route, method, no_body), FALSE)
        });
        let opened = self.routed(route, TRUE, FALSE, opening).permitted;
        if opened == FALSE {
            return Grade::DENY;
        }
        self.only_if(opened, if is_text { self.grade_text(route) } else { self.grade_binary(route) })
    }

    fn grade_text(&self, route: &Route<'p>) -> Grade {
        let (encoding, is_judged) = (self.http.head.encoding, self.speaks(route, &[Protocol::Websocket]));
        let is_empty = self.some(self.value.body, self.kind_in(&[MISSING]));
        let message = self.body(self.any([self.is(encoding, UNREADABLE), is_empty]));
        let tally = self.tally_exchange(route, Method::Is(WEBSOCKET_TEXT), message);
        let is_graphql = self.some_judge(route, |judge| judge.reads_graphql);
        let as_graphql = || {
            self.branch(
                self.is_control_message(),
                || self.decide(tally, TRUE),
                || self.grade_operation(route, tally),
            )
        };
        let rules = self.branch(is_graphql, as_graphql, || self.decide(tally, FALSE));
        let is_object =
            self.all([self.is(encoding, READABLE), self.some(self.value.body, self.kind_in(&[OBJECT]))]);
        let refused = self.any([
            self.all([self.some_judge(route, |judge| judge.reads_bodies), self.is(encoding, AMBIGUOUS)]),
            self.all([is_graphql, !self.all([self.is_graphql_message(), is_object])]),
        ]);
        self.routed(route, TRUE, self.all([is_judged, refused]), self.unless(!is_judged, rules))
    }

    fn grade_binary(&self, route: &Route<'p>) -> Grade {
        let tally = self.tally_exchange(route, Method::Is(WEBSOCKET_TEXT), self.body(TRUE));
        let is_graphql = self.all([
            self.some_judge(route, |judge| judge.reads_graphql),
            self.speaks(route, &[Protocol::Websocket]),
        ]);
        let rules = self.decide(tally, self.has_access(route, Access::ReadWrite));
        self.routed(route, TRUE, FALSE, self.only_if(!is_graphql, rules))
    }
}
