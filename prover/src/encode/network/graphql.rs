//! GraphQL operations. A batch gets the lowest decision of its items, so one item stands for any batch.

use reeve_policies::network::{GraphqlMatcher, Inspection, OperationType, RequestMatcher};
use reeve_policies::rules::Side;

use super::route::Route;
use crate::encode::tally::{Fit, Tally};
use crate::encode::{Grade, Space, value};
use crate::logic::{Bag, FALSE, Field, Formula, Lang, Logic, Model, TRUE};

const NAME: &str = "[_A-Za-z][_0-9A-Za-z]*";
const GIVEN: &str = "given";
const PERSISTED: &str = "persisted";
/// A WebSocket message that runs nothing.
const CONTROL: &str = "control";

pub(in crate::encode) struct Fields {
    form: Field,
    id: Field,
    kind: Field,
    name: Field,
}

pub(in crate::encode) struct Unknowns {
    fields: Fields,
    root_fields: Bag,
}

impl Fields {
    pub(in crate::encode) fn new(logic: &Logic) -> Self {
        Fields {
            form: logic.choice(&[GIVEN, PERSISTED, CONTROL, "malformed"]),
            id: logic.field(logic.langs.regex(".+"), &["a"]),
            kind: logic.choice(&OperationType::ALL.map(OperationType::as_str)),
            name: logic.field(logic.langs.optional(logic.langs.regex(NAME)), &[""]),
        }
    }
}

impl Unknowns {
    pub(in crate::encode) fn new(logic: &Logic, fields: Fields, value: &value::Unknowns<'_>) -> Self {
        Unknowns { fields, root_fields: logic.bag(logic.matches(value.text, logic.langs.regex(NAME))) }
    }
}

impl<'p> Space<'p> {
    fn has_operation(&self) -> Formula {
        let Unknowns { fields, root_fields } = &self.graphql;
        let given = self.all([self.is(fields.form, GIVEN), self.some(*root_fields, TRUE)]);
        self.any([given, self.is(fields.form, PERSISTED)])
    }

    pub(super) fn is_graphql_request(&self) -> Formula {
        self.all([self.is_method(&["GET", "POST"]), self.has_operation()])
    }

    pub(super) fn is_control_message(&self) -> Formula {
        self.is(self.graphql.fields.form, CONTROL)
    }

    pub(super) fn is_graphql_message(&self) -> Formula {
        self.any([self.has_operation(), self.is_control_message()])
    }

    /// Each GraphQL endpoint vetoes what it does not itself allow.
    pub(super) fn grade_operation(&self, route: &Route<'p>, rest: Tally) -> Grade {
        let judges = route.judges.iter().filter(|(_, judge, _)| judge.reads_graphql);
        self.lowest(judges.map(|(_, judge, covers)| {
            let registered = self.langs.one_of(judge.persisted_queries.keys());
            let Fields { form, id, .. } = self.graphql.fields;
            let is_known = self.implies(self.is(form, PERSISTED), self.matches(id, registered));
            let own = self.tally(*covers, judge.rules.all(), |rule, side| match &rule.matcher {
                RequestMatcher::Graphql(rule) => Some(self.fit_operation(judge, rule, side)),
                RequestMatcher::Rest(_) | RequestMatcher::Call(_) => None,
            });
            let grade = self.decide(self.together([rest.without_grants(), own]), FALSE);
            self.unless(!*covers, self.only_if(is_known, grade))
        }))
    }

    fn fit_operation(&self, judge: &Inspection, rule: &GraphqlMatcher, side: Side) -> Fit {
        let GraphqlMatcher { operation_type, operation_name, fields } = rule;
        let Unknowns { fields: Fields { form, id, kind, name }, root_fields } = self.graphql;
        let is_listed = self.text_in(self.union(fields));
        let given = self.all([
            operation_type.map_or(TRUE, |wanted| self.is(kind, wanted.as_str())),
            match side {
                _ if fields.is_empty() => TRUE,
                Side::Allow => !self.some(root_fields, !is_listed),
                Side::Deny => self.some(root_fields, is_listed),
            },
        ]);
        let names = operation_name.as_ref().map_or(Lang::ANYTHING, |pattern| self.lang(pattern));
        if judge.persisted_queries.is_empty() {
            return Fit { key: (name, names), rest: given };
        }
        let fitting = judge.persisted_queries.iter().filter(|(_, operation)| rule.matches(operation, side));
        let persisted = self.matches(id, self.langs.one_of(fitting.map(|(id, _)| id)));
        let rest =
            self.choose(self.is(form, PERSISTED), persisted, self.all([given, self.matches(name, names)]));
        Fit { key: (name, Lang::ANYTHING), rest }
    }

    /// The key and the value that carry the operation. None if the solution has none.
    pub(super) fn write_operation(&self, model: &Model) -> Option<(&'static str, String)> {
        let Unknowns { fields: Fields { form, id, kind, name }, root_fields } = self.graphql;
        match self.text(model, form).as_str() {
            GIVEN if self.mentions(model, form) => {
                let mut fields: Vec<_> =
                    self.elements(model, root_fields).iter().map(|it| self.write_text(it)).collect();
                fields.extend(fields.is_empty().then(|| "a".into()));
                fields.sort();
                let opening = [self.text(model, kind), self.text(model, name)].join(" ");
                Some(("query", format!("{} {{ {} }}", opening.trim_end(), fields.join(" "))))
            }
            PERSISTED => Some(("id", self.text(model, id))),
            _ => None,
        }
    }
}
