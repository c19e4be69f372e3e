//! Each tool as it was first seen, or last accepted.

use std::collections::HashMap;

use rusqlite::{Connection, params};

use super::Store;
use super::items::{Item, Status, close};
use crate::Result;

pub(crate) struct Pin {
    pub(crate) definition: String,
    /// Whether the tool differed when it was last listed.
    pub(crate) is_broken: bool,
}

fn pins(db: &Connection, config: &str, server: &str) -> rusqlite::Result<HashMap<String, Pin>> {
    let mut query =
        db.prepare("SELECT tool, definition, is_broken FROM pins WHERE config = ?1 AND server = ?2")?;
    query
        .query_map([config, server], |row| {
            Ok((row.get(0)?, Pin { definition: row.get(1)?, is_broken: row.get(2)? }))
        })?
        .collect()
}

impl Store {
    pub(crate) fn pins(&self, config: &str, server: &str) -> Result<HashMap<String, Pin>> {
        self.read(|db| pins(db, config, server))
    }

    /// Gives each tool the pin that `grown` asks for, if any, while the server's pins come to less than `max_bytes`, and gives them all.
    /// A server in transit is named `HOST:PORT/PATH`. An agent chooses the path, so all at one port count together.
    pub(crate) fn pin_new(
        &self,
        config: &str,
        server: &str,
        tools: &[(&str, &str)],
        max_bytes: usize,
        grown: impl Fn(Option<&Pin>, &str) -> Option<String>,
    ) -> Result<HashMap<String, Pin>> {
        self.write(|db| {
            let mut pins = pins(db, config, server)?;
            let sql =
                "SELECT total(octet_length(server) + octet_length(tool) + octet_length(definition)) FROM pins
                       WHERE config = ?1 AND (server = ?2 OR server >= ?2 || '/' AND server < ?2 || '0')";
            let place = server.split('/').next().unwrap_or_default();
            let mut bytes = db.query_row(sql, [config, place], |row| row.get::<_, f64>(0))? as usize;
            let mut insert = db.prepare("INSERT OR REPLACE INTO pins VALUES (?1, ?2, ?3, ?4, FALSE)")?;
            for (tool, now) in tools {
                if let Some(definition) = grown(pins.get(*tool), now).filter(|_| bytes < max_bytes) {
                    insert.execute([config, server, tool, definition.as_str()])?;
                    bytes += server.len() + tool.len() + definition.len();
                    pins.insert((*tool).into(), Pin { definition, is_broken: false });
                }
            }
            Ok(pins)
        })
    }

    pub(crate) fn mark_pin(&self, config: &str, server: &str, tool: &str, is_broken: bool) -> Result<()> {
        let sql = "UPDATE pins SET is_broken = ?4 WHERE config = ?1 AND server = ?2 AND tool = ?3";
        self.write(|db| db.execute(sql, params![config, server, tool, is_broken]).map(drop))
    }

    /// False if the item has been answered already.
    pub(crate) fn repin(&self, item: &Item) -> Result<bool> {
        let Some(tool) = &item.body.tool else { return Ok(false) };
        self.write(|db| {
            let was_waiting = close(db, item.id(), Status::Approved, None)?;
            if was_waiting {
                let row = [&item.config, &tool.server, &tool.name, &tool.definition];
                db.execute("INSERT OR REPLACE INTO pins VALUES (?1, ?2, ?3, ?4, FALSE)", row)?;
            }
            Ok(was_waiting)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_paths_of_one_port_share_their_room() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(&reeve_control::StateDir::new(folder.path()));
        let pinned = |server| {
            store
                .pin_new("config", server, &[("tool", &"x".repeat(100))], 100, |_, now| Some(now.into()))
                .unwrap()
                .len()
        };
        assert_eq!(["a:80/1", "a:80/2", "a:8080/1", "a", "a-b"].map(pinned), [1, 0, 1, 1, 1]);
    }
}
