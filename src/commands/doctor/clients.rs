//! Whether each MCP client on this machine goes through Reeve.

use reeve_control::StateDir;
use reeve_policies::text::list;

use super::{Check, Group};
use crate::config::Location;
use crate::failure::Failure;
use crate::setup::client::Client;
use crate::setup::connection::{Standing, Target, standing};
use crate::setup::records::Records;

/// Nothing for a client that has no file. No client's entry is run.
pub(super) fn check(location: &Location, state: &StateDir) -> Vec<Check> {
    let target = match Target::of(location, state) {
        Ok(target) => target,
        Err(_) => {
            return vec![Group::Clients.warns(
                "clients",
                "not checked",
                "`reeve connect CLIENT --dry-run` says why",
            )];
        }
    };
    let records = Records::new(state);
    Client::all().flat_map(|client| of_client(client, standing(client, &target, &records), &target)).collect()
}

fn of_client(client: Client, standing: Result<Option<Standing>, Failure>, target: &Target) -> Vec<Check> {
    let (group, name) = (Group::Clients, &client.to_string());
    let Standing { is_connected, is_behind, is_broken, outside } = match standing {
        Ok(Some(standing)) => standing,
        Ok(None) | Err(Failure::StdoutClosed) => return Vec::new(),
        Err(Failure::Input(why) | Failure::Runtime(why) | Failure::Unconfined(why)) => {
            return vec![group.warns(name, why, "correct that file")];
        }
    };
    let connect = format!("reeve connect {client}");
    let variables = || list(target.launcher.variables.iter().map(String::as_str), "and");
    let mut checks = vec![match () {
        () if is_broken => group.fails(name, "it starts a Reeve or a config that is gone", connect),
        () if !is_connected => group.warns(name, "not connected", connect),
        () if is_behind => {
            group.warns(name, "it starts imported servers itself, or Reeve in another way", connect)
        }
        () if !client.passes_variables() && !target.launcher.variables.is_empty() => group.warns(
            name,
            format!("it does not pass on {}", variables()),
            "use a `file` in the config instead",
        ),
        () => group.passes(name, "connected"),
    }];
    if is_connected && !outside.is_empty() {
        let detail = format!("Reeve does not see {}", list(outside.iter().map(String::as_str), "or"));
        checks.push(group.warns(name, detail, format!("`reeve connect {client} --dry-run` says why")));
    }
    checks
}
