//! Whether each MCP client on this machine goes through Reeve.

use reeve_control::StateDir;
use reeve_policies::text::list;

use super::{Check, Group};
use crate::config::Location;
use crate::failure::Failure;
use crate::setup::client::Client;
use crate::setup::connection::{Standing, Target, is_broken, standing};
use crate::setup::disk;
use crate::setup::records::Records;

const GONE: &str = "it starts a Reeve or a config that is gone";

/// Where there is no config, a client may still be connected to one that there was.
pub(super) fn without_config() -> Vec<Check> {
    let broken = Client::all().filter(|&client| disk::home().is_ok_and(|home| is_broken(client, &home)));
    let fix = |client| format!("write a config with `reeve init`, or run `reeve disconnect {client}`");
    broken.map(|client| Group::Clients.fails(&client.to_string(), GONE, fix(client))).collect()
}

/// Nothing for a client that has no file. No client's entry is run. `flag` leads another command to this config.
pub(super) fn check(location: &Location, flag: &str, state: &StateDir) -> Vec<Check> {
    let target = match Target::of(location, state) {
        Ok(target) => target,
        Err(_) => {
            return vec![Group::Clients.warns(
                "clients",
                "not checked",
                format!("`reeve connect CLIENT{flag} --dry-run` says why"),
            )];
        }
    };
    let records = Records::new(state);
    Client::all()
        .flat_map(|client| of_client(client, standing(client, &target, &records), &target, flag))
        .collect()
}

fn of_client(
    client: Client,
    standing: Result<Option<Standing>, Failure>,
    target: &Target,
    flag: &str,
) -> Vec<Check> {
    let (group, name) = (Group::Clients, &client.to_string());
    let Standing { is_connected, is_behind, is_broken, outside, astray } = match standing {
        Ok(Some(standing)) => standing,
        Ok(None) => return Vec::new(),
        Err(failure) => return vec![group.warns(name, failure.into_message(), "correct that file")],
    };
    let connect = &format!("reeve connect {client}{flag}");
    let variables = || list(target.launcher.variables.iter().map(String::as_str), "and");
    let mut checks = vec![match () {
        () if is_broken => group.fails(name, GONE, connect),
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
        checks.push(group.warns(name, detail, format!("`{connect} --dry-run` says why")));
    }
    checks.extend(astray.iter().map(|detail| group.warns(name, detail, "correct that entry, or remove it")));
    checks
}
