//! A solved value as JSON text.

use std::rc::Rc;

use super::{ARRAY, BAD_NUMBER, BAD_STRING, MISSING, NUMBER, OBJECT, STRING};
use crate::encode::Space;
use crate::encode::survey::Shape;
use crate::logic::{Bag, Model};
use crate::request::{object, string};

impl Space<'_> {
    /// None if it is missing.
    pub(in crate::encode) fn write_json(
        &self,
        model: &Model,
        slot: Bag,
        shape: &Shape<'_>,
    ) -> Option<String> {
        self.write_value(self.elements(model, slot).first()?, shape)
    }

    /// Empty if it is not an object.
    pub(in crate::encode) fn write_members(
        &self,
        model: &Model,
        slot: Bag,
        shape: &Shape<'_>,
    ) -> Vec<(String, String)> {
        let is_object = |value: &Rc<Model>| self.text(value, self.value.kind) == OBJECT;
        self.elements(model, slot)
            .into_iter()
            .filter(is_object)
            .flat_map(|it| self.members(&it, shape))
            .collect()
    }

    pub(in crate::encode) fn write_text(&self, value: &Model) -> String {
        let (text, host) = (self.text(value, self.value.text), self.text(value, self.value.urls.host));
        match self.langs.contains(self.value.urls.unusual, text.as_bytes()) {
            true if host.contains(':') => format!("https://[{host}]/"),
            true if !host.is_empty() => format!("https://{host}./"),
            _ => text,
        }
    }

    fn write_value(&self, value: &Model, shape: &Shape<'_>) -> Option<String> {
        Some(match self.text(value, self.value.kind).as_str() {
            MISSING => return None,
            STRING => string(&self.write_text(value)),
            NUMBER => self.write_number(value),
            BAD_STRING => r#""\ud800""#.into(),
            BAD_NUMBER => "1e9999999999".into(),
            OBJECT => object(self.members(value, shape)),
            ARRAY => format!("[{}]", self.items(value, shape).join(",")),
            literal => literal.into(),
        })
    }

    fn members(&self, value: &Model, shape: &Shape<'_>) -> Vec<(String, String)> {
        let is_free = |name: &String| !shape.members.contains_key(name.as_str());
        let mut members = Vec::new();
        for (name, inner) in &shape.members {
            let member = self.value.members[name];
            members.extend(self.write_json(value, member.slot, inner).map(|json| ((*name).to_owned(), json)));
            if self.holds(value, member.miscased) {
                members.extend(other_cases(name).find(is_free).map(|name| (name, "null".into())));
            }
        }
        let others = self.elements(value, self.value.others);
        let names = (1..).map(|n| if n == 1 { "other".into() } else { format!("other{n}") }).filter(is_free);
        members
            .extend(names.zip(others.iter().filter_map(|other| self.write_value(other, &Shape::default()))));
        members
    }

    fn items(&self, value: &Model, shape: &Shape<'_>) -> Vec<String> {
        let leaf = Shape::default();
        let item = shape.item.as_deref().unwrap_or(&leaf);
        let named = self.value.items[..shape.indices].iter().map(|slot| self.write_json(value, *slot, item));
        let later = self.elements(value, self.value.later_items);
        named.chain(later.iter().map(|later| self.write_value(later, item))).map_while(|json| json).collect()
    }
}

/// `name` in other letter cases.
pub(in crate::encode) fn other_cases(name: &str) -> impl Iterator<Item = String> {
    let flipped = move |at| {
        let flip = |(index, c): (usize, char)| match index == at {
            true if c.is_uppercase() => c.to_lowercase().to_string(),
            true => c.to_uppercase().to_string(),
            false => c.to_string(),
        };
        name.char_indices().map(flip).collect::<String>()
    };
    name.char_indices()
        .map(move |(at, _)| flipped(at))
        .chain([name.to_uppercase()])
        .filter(move |it| it != name)
}
