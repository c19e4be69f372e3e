//! The entries that a client has and does not start.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use super::client::{Client, Table};
use super::disk;
use super::document::{Document, Format};

pub(super) struct Switches {
    client: Client,
    /// What Gemini CLI's user has switched off in every folder, by [`gemini_id`].
    everywhere: HashSet<String>,
}

impl Switches {
    pub(super) fn read(client: Client, home: &Path) -> Self {
        let of_user = |name: &str| {
            let path = (client == Client::Gemini).then(|| client.users_file(home).with_file_name(name))?;
            Some(Document::parse(Format::Json, &disk::read(&path).ok()??).ok()?.value)
        };
        let excluded = of_user("settings.json").and_then(|settings| gemini_list(&settings, "excluded"));
        // `gemini mcp disable` writes this one.
        let enablement = of_user("mcp-server-enablement.json").unwrap_or_default();
        let disabled = enablement.as_object().into_iter().flatten().filter(|(_, it)| it["enabled"] == false);
        let everywhere = excluded.into_iter().flatten().chain(disabled.map(|(id, _)| id.clone())).collect();
        Switches { client, everywhere }
    }

    pub(super) fn is_off(&self, document: &Document, table: &Table, name: &str) -> bool {
        let (root, entry) = (&document.value, document.member(&table.keys, name).unwrap_or(&Value::Null));
        let is_listed = match (self.client, &table.keys[..]) {
            (Client::Gemini, _) => {
                let id = gemini_id(name);
                self.everywhere.contains(&id)
                    || gemini_list(root, "allowed").is_some_and(|allowed| !allowed.contains(&id))
                    || gemini_list(root, "excluded").is_some_and(|excluded| excluded.contains(&id))
            }
            (_, [projects, folder, _]) => {
                let disabled = root[projects][folder]["disabledMcpServers"].as_array();
                disabled.is_some_and(|names| names.iter().any(|it| it == name))
            }
            _ => false,
        };
        is_listed || entry["disabled"] == true || entry["enabled"] == false
    }
}

fn gemini_list(settings: &Value, key: &str) -> Option<Vec<String>> {
    Some(settings["mcp"][key].as_array()?.iter().filter_map(Value::as_str).map(gemini_id).collect())
}

fn gemini_id(name: &str) -> String {
    name.trim().to_lowercase()
}
