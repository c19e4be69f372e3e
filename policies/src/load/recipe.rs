//! The texts that a policy was composed from, so that another process can make the same policy without its files.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::approved::Joins;
use super::{Composer, LoadError, Loaded};
use crate::Source;
use crate::schema::Profile;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Recipe {
    /// In the order that they were read, with every include among them.
    pub(super) ingredients: Vec<Ingredient>,
    /// The time that it was composed for.
    pub now: Option<Timestamp>,
    #[serde(skip)]
    pub(super) joins: Joins,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ingredient {
    Policy { source: Source, label: String },
    Profile { source: Source, provider: String },
    Approved { source: Source },
}

impl Recipe {
    /// Those that a person wrote.
    pub fn sources(&self) -> impl Iterator<Item = &Source> + Clone {
        self.ingredients.iter().filter_map(|ingredient| match ingredient {
            Ingredient::Policy { source, .. } | Ingredient::Profile { source, .. } => Some(source),
            Ingredient::Approved { .. } => None,
        })
    }

    pub fn approved(&self) -> Option<&Source> {
        match self.ingredients.last() {
            Some(Ingredient::Approved { source }) => Some(source),
            _ => None,
        }
    }

    /// For each approved endpoint that is left out because it would get round a written one, how it would.
    pub fn barred(&self) -> impl Iterator<Item = &str> {
        self.joins.barred()
    }

    pub(crate) fn with_approved(&self, approved: Option<&Source>) -> Recipe {
        let mut ingredients = self.ingredients.clone();
        ingredients.retain(|ingredient| !matches!(ingredient, Ingredient::Approved { .. }));
        ingredients.extend(approved.map(|source| Ingredient::Approved { source: source.clone() }));
        Recipe { ingredients, ..Recipe::default() }
    }

    /// Rules that have expired by `now` are dropped. With no time, all are in force.
    pub fn compose(&self, now: Option<Timestamp>) -> Result<Loaded, LoadError> {
        let mut composer = Composer::new(now);
        for ingredient in &self.ingredients {
            match ingredient {
                Ingredient::Policy { source, label } => drop(composer.add(source, label)),
                Ingredient::Approved { source } => composer = composer.approved(Some(source)),
                Ingredient::Profile { source, provider } => match Profile::parse(source) {
                    Ok(profile) => composer = composer.profile(provider, &profile),
                    Err(error) => composer.cx.report(error),
                },
            }
        }
        composer.finish()
    }
}

/// As its name and its text.
impl Serialize for Source {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.name(), self.text()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <(String, String)>::deserialize(deserializer).map(|(name, text)| Source::new(name, &text))
    }
}
