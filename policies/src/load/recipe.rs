//! The texts that a policy was composed from, so that another process can make the same policy without its files.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Composer, LoadError, Loaded};
use crate::Source;
use crate::schema::Profile;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Recipe {
    /// In the order that they were read, with every include among them.
    pub(super) ingredients: Vec<Ingredient>,
    /// The time that it was composed for.
    pub now: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ingredient {
    Policy { source: Source, label: String },
    Profile { source: Source, provider: String },
}

impl Recipe {
    pub fn sources(&self) -> impl Iterator<Item = &Source> + Clone {
        self.ingredients
            .iter()
            .map(|(Ingredient::Policy { source, .. } | Ingredient::Profile { source, .. })| source)
    }

    /// Rules that have expired by `now` are dropped. With no time, all are in force.
    pub fn compose(&self, now: Option<Timestamp>) -> Result<Loaded, LoadError> {
        let mut composer = Composer::new(now);
        for ingredient in &self.ingredients {
            match ingredient {
                Ingredient::Policy { source, label } => drop(composer.add(source, label)),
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
