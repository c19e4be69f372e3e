//! `reeve.yaml`: what is refused, what is warned of, and what a server is given.

use serde_json::json;

use crate::control::run;
use crate::support::{Process, Reeve, Rig, Wire, until};

/// Stands for a secret that somebody wrote into the config. No output may hold it.
const LITERAL: &str = "sk-l1t3ral-s3cret";

const PROVIDER: &str = "providers: { p: { credentials: { KEY: { file: token } }, servers: [a] } }\n";

/// Each case is a config without its version, and words of its error. `$` stands for [`LITERAL`].
pub(crate) async fn assert_refused(cases: &[(&str, &str)]) {
    let rig = Rig::new();
    rig.write("token", LITERAL);
    rig.write("two-lines", format!("{LITERAL}\nmore"));
    rig.write(
        "pinned.yaml",
        "version: 1\ntool_policies: { a: { server: { command: [cat] }, access: full } }",
    );
    rig.write("sandboxed.yaml", "version: 1\ntool_policies: { a: { sandboxed: true, access: full } }");
    for (config, cause) in cases {
        rig.write("reeve.yaml", format!("version: 1\n{}\n", config.replace('$', LITERAL)));
        let reeve = Process::spawn(&mut rig.instance("serve"));
        assert_eq!(reeve.exited().await.code(), Some(2), "{config}");
        reeve.logged(cause).await;
        reeve.logged("reeve.yaml:").await;
        assert!(!reeve.stderr().contains("l1t3ral"), "{config}");
    }
}

#[tokio::test]
async fn a_key_that_cannot_be_enforced_is_never_ignored() {
    assert_refused(&[
        ("advisor: { approval: auto }", "add `enabled: true`"),
        ("advisor: { enabled: true, approval: auto }", "needs a `boundary`"),
        ("approvals: { timeout: 50 }", "with its unit"),
        ("servers: { a: { url: 'http://a.test', sandbox: none } }", "only for a server with a `command`"),
        ("servers: { a: { image: cat, sandbox: none } }", "an image always runs in a sandbox"),
        ("servers: { a: { command: [cat], args: [a] } }", "only for a server with an `image`"),
        (
            "providers: { p: { credentials: { KEY: { file: token, reveal: true } } } }",
            "`reveal` is only for the `env` of a sandboxed server",
        ),
    ])
    .await;
}

#[tokio::test]
async fn a_slip_is_placed_and_explained() {
    assert_refused(&[
        ("sevrers: {}", "did you mean `servers`?"),
        ("servers: { a: { command: cat $ } }", "expected a list"),
        ("servers: { a: { command: [] } }", "needs a program"),
        ("servers: { a: { command: [cat], url: 'http://a.test/$' } }", "exactly one of `command` and `url`"),
        ("servers: { a: { command: [cat], headers: { X: $ } } }", "only for a server with a `url`"),
        ("servers: { a: { url: 'http://a.test', env: { X: $ } } }", "only for a server with a `command`"),
        ("servers: { a__b: { command: [cat] } }", "cannot be the name of a server"),
        ("servers: { a: { url: 'ftp://a.test/$' } }", "http or https"),
        ("servers: { a: { url: 'https://me:$@a.test' } }", "user or password"),
        ("servers: { a: { url: 'https://a.test/$ b' } }", "percent-encoded"),
        ("servers: { a: { url: 'https://a.test', headers: { Host: $ } } }", "sets this header itself"),
        ("servers: { a: { url: 'https://a.test', headers: { X: \"$\\r\\nY: z\" } } }", "line break"),
        ("servers: { a: { url: 'https://a.test', headers: { X: \"$ } } }", "not valid YAML"),
        ("servers: { a: { url: 'https://a.test', transport: $ } }", "`http` or `sse`"),
        ("servers: { a: { command: [cat], rate_limit: 0/min } }", "60/min"),
        ("limits: { idle_timeout: 30 }", "with its unit"),
        ("allowed_origins: ['*']", "expected one origin"),
        ("allowed_hosts: ['a.test:80']", "expected one host"),
        ("upstream_ca: token", "holds no certificate"),
        ("policy: absent.yaml", "cannot read the policy"),
    ])
    .await;
}

#[tokio::test]
async fn a_secret_goes_only_where_its_provider_says() {
    let with_provider = |servers: &str| format!("{PROVIDER}servers: {{ {servers} }}");
    let header = "a: { url: 'https://a.test', headers: { X: 'reeve:resolve:env:KEY' } }";
    assert_refused(&[
        (&with_provider("a: { command: [cat], env: { X: 'reeve:resolve:env:KEYS' } }"), "did you mean `KEY`?"),
        (&with_provider("a: { command: [cat] }, b: { url: 'https://b.test/reeve:resolve:env:KEY' }"), "does not name this server"),
        (&with_provider("a: { command: [cat, 'reeve:resolve:env:KEY'] }"), "cannot be in a command"),
        (&with_provider("a: { url: 'https://reeve:resolve:env:KEY.test/' }"), "its path or query"),
        (&with_provider("aa: { command: [cat] }"), "no such server"),
        (&with_provider(header).replace("file: token", "file: two-lines"), "line break"),
        ("providers: { p: { credentials: { KEY: { env: $ } } } }", "is not set"),
        ("providers: { p: { credentials: { KEY: $ } } }", "expected a map"),
        ("providers: { p: { credentials: { KEY: { command: [sh, -c, 'cat token; cat token >&2; exit 3'] } } } }", "exit status: 3"),
    ])
    .await;
}

#[tokio::test]
async fn an_unsafe_set_up_is_refused() {
    assert_refused(&[
        ("listen: 0.0.0.0:0", "needs `clients` and `tls`"),
        ("listen: 0.0.0.0:0\nclients: { ci: { token: { file: token } } }", "needs `tls`"),
        ("clients: { local: { token: { file: token } } }", "choose another name"),
        ("clients: {}", "`clients` is empty"),
        ("clients: { ci: { token: $ } }", "not written in the config"),
        ("clients: { a: { token: { file: token } }, b: { token: { file: token } } }", "the same token"),
        ("servers: { a: { url: 'http://localhost:7411/mcp' } }", "own listener"),
        ("policy: pinned.yaml\nservers: { a: { command: [cat, $] } }", "not the one that the policy pins"),
        ("clients: { ci: { token: { file: token }, policy: sandboxed.yaml } }\nservers: { a: { command: [cat] } }", "must run in a sandbox"),
    ])
    .await;
}

#[test]
fn flags_are_held_to_the_config() {
    let rig = Rig::new();
    rig.write("reeve.yaml", "version: 1\nservers: { files: { command: [cat] } }");
    for (command, flags, cause) in [
        ("serve", ["--listen", "0.0.0.0:0"], "needs `clients` and `tls`"),
        ("mcp", ["--server", "file"], "did you mean `files`?"),
        ("mcp", ["--client", "ci"], "no client `ci`"),
    ] {
        let (code, stdout, stderr) = run(rig.instance(command).args(flags));
        assert!(code == 2 && stdout.is_empty() && stderr.contains(cause), "{stderr}");
    }
    rig.write("reeve.yaml", "version: 2\nnovelty: true");
    assert!(run(&mut rig.instance("mcp")).2.contains("this release reads version 1"));
}

#[tokio::test]
async fn what_is_probably_a_mistake_is_warned_of() {
    let rig = Rig::new();
    rig.configure(&[&rig.fixture("files").env("TOKEN", "${TOKEN}").stdio()], json!({}));
    rig.policy(
        "tool_policies: { file: { access: full } }\nfilesystem_policy: { read_only: [/usr] }\n\
         network_policies: { api: { endpoints: [{ host: a.test, port: 443 }], binaries: [{ path: /usr/bin/curl }] } }",
    );
    let reeve = rig.serve().await;
    for warning in [
        "no policy has an entry for the server `files`",
        "an entry for `file`, and the config has no such server",
        "is not expanded",
        "does not enforce `binaries`",
        "does not enforce `filesystem_policy`",
    ] {
        reeve.logged(warning).await;
    }
}

#[tokio::test]
async fn a_config_is_read_however_it_was_saved() {
    let rig = Rig::new();
    let clean = "version: 1\nservers:\n  b: &cat { command: [cat], shared: \"true\" }\n  a: *cat\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let json = r#"{"version": "1", "servers": {"b": {"command": ["cat"]}, "a": {"command": ["cat"]}}}"#;
    for saved in [format!("\u{feff}---\n{clean}").replace('\n', "\r\n").into_bytes(), utf16, json.into()] {
        rig.write("reeve.yaml", saved);
        let _reeve = rig.serve().await;
        let servers = &rig.ps()[0]["servers"];
        assert_eq!([&servers[0]["name"], &servers[1]["name"]], ["b", "a"]);
    }
}

#[tokio::test]
async fn servers_get_their_secrets_and_nothing_else_of_the_environment() {
    let rig = Rig::new();
    let child = rig.fixture("child").env("GIVEN", "<reeve:resolve:env:KEY>").stdio().with("cwd", "work");
    let remote = rig.fixture("remote").over(Wire::Http).await;
    let url = format!("{}?key=reeve:resolve:env:KEY", remote.url());
    let remote = remote.with("url", url).with("headers", json!({"X-Key": "openshell:resolve:env:v3_KEY"}));
    let provider = json!({"credentials": {"KEY": {"env": "SOURCE"}}, "servers": ["child", "remote"]});
    rig.configure(&[&child, &remote], json!({"providers": {"p": provider}}));
    rig.allow_all(&[&child, &remote]);
    rig.write("work/.keep", "");
    let reeve =
        Reeve::start(rig.instance("serve").current_dir("/").env("SOURCE", "s3cret/&+").env("LC_TIME", "C"))
            .await;
    let client = reeve.client("/mcp").connect().await;
    for tool in ["child__echo", "remote__echo"] {
        client.call(tool, json!({"text": "hi"})).await.text();
    }

    let sent = &remote.calls_of("echo")[0].entry;
    assert_eq!([&sent["target"], &sent["headers"]["x-key"]], ["/mcp?key=s3cret%2F%26%2B", "s3cret/&+"]);
    let process = std::path::PathBuf::from(format!("/proc/{}", child.calls_of("echo")[0].pid));
    let environment = std::fs::read_to_string(process.join("environ")).unwrap();
    for (text, is_there) in [
        ("GIVEN=<s3cret/&+>", true),
        ("PATH=", true),
        ("LC_TIME=C", true),
        ("SOURCE=", false),
        ("REEVE_", false),
    ] {
        assert_eq!(environment.split('\0').any(|variable| variable.starts_with(text)), is_there, "{text}");
    }
    assert_eq!(process.join("cwd").canonicalize().unwrap(), rig.path("work").canonicalize().unwrap());
}

#[tokio::test]
async fn a_client_has_its_own_policy_and_its_token_is_scrubbed() {
    let rig = Rig::new();
    let files = rig.fixture("files").stdio();
    let clients = json!({"ci": {"token": {"env": "CI_TOKEN"}, "policy": "ci.yaml"}});
    rig.configure(&[&files], json!({"clients": clients}));
    rig.allow_all(&[&files]);
    rig.write("ci.yaml", "version: 1\ntool_policies: { files: { rules: [{ allow: { tool: echo } }] } }");
    let reeve = Reeve::start(rig.instance("serve").env("CI_TOKEN", LITERAL)).await;
    let client = reeve.client("/mcp").bearer(LITERAL).connect().await;
    assert_eq!(client.call("files__echo", json!({"text": LITERAL})).await.text(), "reeve:token:ci");
    assert_eq!(rig.mcp(&["--client", "ci"]).connect().await.tools().await, ["files__echo"]);
}

#[test]
fn a_config_in_the_current_folder_runs_nothing_until_it_is_trusted() {
    let rig = Rig::new();
    let config = |mark: &str| {
        format!(
            "version: 1\nproviders: {{ p: {{ credentials: {{ KEY: {{ command: [sh, -c, 'echo a-secret | tee {mark}'] }} }} }} }}"
        )
    };
    let mcp = || run(&mut rig.reeve(&["mcp"]));
    assert!(mcp().2.contains("there is no config"));

    rig.write("reeve.yaml", config("local"));
    assert!(matches!(mcp(), (2, _, error) if error.contains("reeve trust")));
    rig.write("xdg/reeve/reeve.yaml", config("users"));
    assert!(matches!(mcp(), (0, _, log) if log.contains("has not been trusted")));
    assert_eq!(run(&mut rig.reeve(&["trust"])).0, 0);
    assert!(rig.path("xdg/reeve/users").exists() && !rig.path("local").exists());
    assert!(mcp().0 == 0 && rig.path("local").exists());

    rig.write("copy/reeve.yaml", config("local"));
    run(rig.reeve(&["mcp"]).current_dir(rig.path("copy")));
    assert!(!rig.path("copy/local").exists());

    rig.write("reeve.yaml", config("edited"));
    assert!(matches!(mcp(), (2, _, error) if error.contains("has changed since it was trusted")));
    assert_eq!(run(&mut rig.reeve(&["trust", "--revoke"])).0, 0);
    assert!(mcp().0 == 0 && !rig.path("edited").exists());
}

#[tokio::test]
async fn an_edit_to_a_trusted_config_waits_for_trust() {
    let rig = Rig::new();
    rig.write("reeve.yaml", "version: 1");
    run(&mut rig.reeve(&["trust"]));
    let reeve = Reeve::start(&mut rig.reeve(&["serve"])).await;
    rig.write("reeve.yaml", "version: 1\nservers: { added: { command: [cat] } }");
    reeve.logged("has changed since it was trusted").await;
    assert_eq!(rig.ps()[0]["servers"], json!([]));
    run(&mut rig.reeve(&["trust"]));
    until("the new server", || rig.ps()[0]["servers"][0]["name"] == "added").await;
}

#[test]
fn trust_that_a_later_version_recorded_is_refused_and_kept() {
    let rig = Rig::new();
    rig.write("reeve.yaml", "version: 1");
    run(&mut rig.reeve(&["trust"]));
    let mut records = std::fs::read_dir(rig.path("state/trust")).unwrap().map(|entry| entry.unwrap().path());
    let record =
        records.find(|path| path.is_file() && path.extension().is_some_and(|end| end == "json")).unwrap();
    std::fs::write(&record, r#"{"version": 2}"#).unwrap();
    for command in ["mcp", "trust"] {
        let (code, _, error) = run(&mut rig.reeve(&[command]));
        assert!(code != 0 && error.contains("a later version of Reeve"), "{error}");
    }
    assert_eq!(std::fs::read_to_string(record).unwrap(), r#"{"version": 2}"#);
}
