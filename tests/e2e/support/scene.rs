//! One behaviour, tested in every arrangement of route, era and transport.

use serde_json::{Value, json};

use super::{Client, ClientBuilder, Message, Reeve, Rig, Upstream, Wire, eventually};

/// A policy entry that lets everything through.
pub(crate) const EVERYTHING: &str = "{ access: full, server_requests: [sampling, elicitation, roots] }";

/// Runs each `async fn(Setup)` as a module of tests, one for each arrangement.
macro_rules! in_every_setup {
    ($($test:ident),+ $(,)?) => {
        $(mod $test {
            $crate::support::in_every_setup!(@eras $test, legacy, LEGACY, LEGACY);
            $crate::support::in_every_setup!(@eras $test, modern, MODERN, MODERN);
            $crate::support::in_every_setup!(@eras $test, legacy_to_modern, LEGACY, MODERN);
            $crate::support::in_every_setup!(@eras $test, modern_to_legacy, MODERN, LEGACY);
        })+
    };
    (@eras $test:ident, $name:ident, $client:ident, $server:ident) => {
        mod $name {
            use $crate::support::{self, Door, Route, Setup, Wire};

            async fn run(route: Route, door: Door, wire: Wire) {
                super::super::$test(Setup { route, door, wire, client: support::$client, server: support::$server }).await;
            }

            #[tokio::test]
            async fn merged_http_to_stdio() {
                run(Route::Merged, Door::Http, Wire::Stdio).await;
            }

            #[tokio::test]
            async fn merged_stdio_to_http() {
                run(Route::Merged, Door::Stdio, Wire::HttpJson).await;
            }

            #[tokio::test]
            async fn single_http_to_http() {
                run(Route::Single, Door::Http, Wire::Http).await;
            }

            #[tokio::test]
            async fn single_stdio_to_stdio() {
                run(Route::Single, Door::Stdio, Wire::Stdio).await;
            }
        }
    };
}
pub(crate) use in_every_setup;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Route {
    /// `/mcp`, or `reeve mcp`.
    Merged,
    /// `/mcp/NAME`, or `reeve mcp --server NAME`.
    Single,
}

/// How the client reaches Reeve.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Door {
    Http,
    Stdio,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) route: Route,
    pub(crate) door: Door,
    pub(crate) wire: Wire,
    /// The only revision that the client speaks.
    pub(crate) client: &'static str,
    /// The only revision that the servers speak.
    pub(crate) server: &'static str,
}

/// A client connected to the server `main`. The server `decoy` comes first in the config, offers the same tools and
/// prompts, and has the same policy, so a request that is routed by anything but its owner goes wrong.
pub(crate) struct Scene {
    pub(crate) client: Client,
    pub(crate) server: Upstream,
    pub(crate) decoy: Upstream,
    setup: Setup,
    _reeve: Option<Reeve>,
    pub(crate) rig: Rig,
}

/// What a scene may have besides a policy entry.
#[derive(Default)]
pub(crate) struct Extras<'a> {
    /// For both fixtures.
    pub(crate) flags: &'a [&'a str],
    /// The client's, instead of the usual.
    pub(crate) capabilities: Option<Value>,
    /// A credential, which `main` has in its environment as `TOKEN`.
    pub(crate) secret: Option<&'a str>,
    pub(crate) limits: Option<Value>,
    /// Further top-level keys of the config.
    pub(crate) config: Option<Value>,
}

impl Setup {
    pub(crate) fn is_bridged(self) -> bool {
        self.client != self.server
    }

    pub(crate) async fn scene(self, entry: &str) -> Scene {
        self.scene_with(entry, Extras::default()).await
    }

    pub(crate) async fn scene_with(self, entry: &str, extras: Extras<'_>) -> Scene {
        let rig = Rig::new();
        let fixture = |name| rig.fixture(name).revisions(&[self.server]).args(extras.flags);
        let (mut main, mut config) = (fixture("main"), extras.config.unwrap_or(json!({})));
        if let Some(secret) = extras.secret {
            rig.write("token", secret);
            config["providers"] =
                json!({"p": {"credentials": {"TOKEN": {"file": "token"}}, "servers": ["main"]}});
            main =
                main.env("TOKEN", if self.wire == Wire::Stdio { "reeve:resolve:env:TOKEN" } else { secret });
        }
        if let Some(limits) = extras.limits {
            config["limits"] = limits;
        }
        if self.wire == Wire::Https {
            config["upstream_ca"] = "ca.pem".into();
        }
        let (server, decoy) = (main.over(self.wire).await, fixture("decoy").stdio());
        rig.configure(&[&decoy, &server], config);
        rig.policy(&format!("tool_policies:\n  decoy: {entry}\n  main: {entry}"));

        let (reeve, mut client) = self.open(&rig).await;
        if let Some(capabilities) = extras.capabilities {
            client = client.capabilities(capabilities);
        }
        let client = client.revision(self.client).connect().await;
        Scene { client, server, decoy, setup: self, _reeve: reeve, rig }
    }

    async fn open(self, rig: &Rig) -> (Option<Reeve>, ClientBuilder) {
        let merged = self.route == Route::Merged;
        if self.door == Door::Stdio {
            return (None, rig.mcp(if merged { &[] } else { &["--server", "main"] }));
        }
        let reeve = rig.serve().await;
        let client = reeve.client(if merged { "/mcp" } else { "/mcp/main" });
        (Some(reeve), client)
    }
}

impl Scene {
    /// What the client calls a tool or prompt of `main`.
    pub(crate) fn name(&self, name: &str) -> String {
        if self.setup.route == Route::Merged { format!("main__{name}") } else { name.to_owned() }
    }

    /// What the client should see of a list in which each server shows `items`, with `{}` for the server's name.
    pub(crate) fn listing(&self, items: &[&str]) -> Vec<String> {
        let merged = self.setup.route == Route::Merged;
        let shown = |server: &str, item: &str| match item.contains("{}") || !merged {
            true => item.replacen("{}", server, 1),
            false => format!("{server}__{item}"),
        };
        let servers: &[&str] = if merged { &["decoy", "main"] } else { &["main"] };
        servers.iter().flat_map(|server| items.iter().map(|item| shown(server, item))).collect()
    }

    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Message {
        self.client.call(&self.name(tool), arguments).await
    }

    /// Has the server announce a change until the client hears `method`: nothing says when Reeve's own stream from
    /// the server has opened.
    pub(crate) async fn announce(&self, change: Value, method: &str) -> Value {
        eventually(method, async || {
            self.call("announce", change.clone()).await.text();
            self.client.notifications(method).pop()
        })
        .await
    }
}
