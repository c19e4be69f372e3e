//! The commented config and policy that `init` writes.
//!
//! Text from a client's file or a server gets in through [`quoted`] or [`Yaml::comment`] and in no other way.

mod config;
mod policy;

use std::fmt::Display;

use reeve_policies::text::printable;
use reeve_policies::yaml::Tree;

pub(crate) use config::config;
pub(crate) use policy::{Sorted, policy};

#[derive(Default)]
struct Yaml(String);

impl Yaml {
    fn line(&mut self, depth: usize, text: impl Display) {
        self.0 += &format!("{}{text}\n", "  ".repeat(depth));
    }

    fn comment(&mut self, depth: usize, text: impl Display) {
        self.line(depth, format_args!("# {}", printable(&text.to_string())));
    }
}

fn quoted(text: &str) -> String {
    if let Tree::Scalar(spelled) = Tree::text(text) { spelled } else { String::new() }
}

fn list(words: &[String]) -> String {
    format!("[{}]", words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(", "))
}
