//! Real programs at work inside, with nothing set up for them.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::yard::{SECRET, Yard, in_every_yard, ran, rest, rule};
use crate::support::origin::{Origin, echo, http_backend, reply};
use crate::support::programs::{installed, node};

in_every_yard!(git_clones_and_the_clone_builds);

fn python() -> String {
    installed("python/.venv/bin/python").display().to_string()
}

fn real_node() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path).find_map(|folder| folder.join(node()).canonicalize().ok()).unwrap()
}

/// Grants the tests' Node and Python too, wherever they are installed.
fn allow(yard: &Yard, yaml: &str) {
    let prefixes = [real_node(), Path::new(&python()).canonicalize().unwrap()];
    let prefixes = prefixes.map(|program| program.ancestors().nth(2).unwrap().to_owned());
    yard.policy_granting(&[&prefixes[0], &prefixes[1], &installed("")], yaml);
}

/// Serves the files under `hosted`.
async fn registry(yard: &Yard) -> Origin {
    let root = yard.path("hosted");
    let answer = move |seen: &crate::support::origin::Seen| {
        let path = root.join(seen.target.trim_matches('/'));
        let kind = if path.is_dir() { "text/html" } else { "application/octet-stream" };
        match std::fs::read(&path).or_else(|_| std::fs::read(path.join("index.html"))) {
            Ok(body) => reply(200, &[("content-type", kind)], body),
            Err(_) => reply(404, &[], ""),
        }
    };
    allow(yard, &rule("/**", &rest("registry.test", "read-only")));
    yard.origin(answer).await
}

async fn git_clones_and_the_clone_builds(yard: Yard) {
    yard.write("hosted/app/hello.c", "#include <stdio.h>\nint main(void) { return puts(\"built\") < 0; }\n");
    let commit = "cd ../hosted/app; git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm one";
    ran(yard.outside(&["sh", "-ec", commit])).await.ok();
    let root = yard.path("hosted");
    let _origin = yard.origin(move |seen| http_backend(&root, seen)).await;
    yard.policy(&rule("/usr/bin/git", &rest("api.test", "full")));
    let script = "git clone -q https://api.test/app && cd app && make -s -j2 hello && ./hello";
    assert_eq!(yard.sh(script).await.ok(), "built\n");
}

#[tokio::test]
async fn pip_installs() {
    let (yard, wheel) = (Yard::new(), "tiny-1.0-py3-none-any.whl");
    yard.write("wheel/tiny.py", "print('installed')");
    yard.write("wheel/tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n");
    yard.write(
        "wheel/tiny-1.0.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    yard.write("wheel/tiny-1.0.dist-info/RECORD", "");
    yard.write("hosted/simple/tiny/index.html", format!("<a href=\"/{wheel}\">{wheel}</a>"));
    let zip = format!("cd ../wheel && {} -m zipfile -c ../hosted/{wheel} *", python());
    ran(yard.outside(&["sh", "-c", &zip])).await.ok();
    let _registry = registry(&yard).await;

    let install =
        "pip --isolated install -q --disable-pip-version-check -i https://registry.test/simple -t site tiny";
    let script = format!("{0} -m {install} && PYTHONPATH=site {0} -m tiny", python());
    assert_eq!(yard.sh(&script).await.ok(), "installed\n");
}

#[tokio::test]
async fn npm_installs() {
    let yard = Yard::new();
    let release =
        json!({"name": "tiny", "version": "1.0.0", "dist": {"tarball": "https://registry.test/tiny.tgz"}});
    yard.write("package/package.json", release.to_string());
    yard.write("package/index.js", "console.log('installed')");
    let listing = json!({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}});
    yard.write("hosted/tiny", listing.to_string());
    ran(yard.outside(&["tar", "-C", "..", "-czf", "../hosted/tiny.tgz", "package"])).await.ok();
    let _registry = registry(&yard).await;

    let install =
        "npm install --silent --no-audit --no-update-notifier --registry https://registry.test tiny";
    let script = format!(
        "PATH={}:$PATH; {install} && node node_modules/tiny",
        real_node().parent().unwrap().display()
    );
    assert_eq!(yard.sh(&script).await.ok(), "installed\n");
}

/// git is above, and Go is `gh` in the tests of the network.
#[tokio::test]
async fn curl_node_and_python_need_no_proxy_and_trust_the_ca_beside_the_systems_roots() {
    let yard = Yard::new();
    let origin = yard.origin(echo).await;
    allow(&yard, &rule("/**", &rest("api.test", "read-only")));
    let curl = r#"for method in GET DELETE; do curl --noproxy '*' -so /dev/null -w '%{http_code}\n' -X $method -H "Authorization: Bearer $TOKEN" $0; done"#;
    let [node_script, python_script] = ["node/dist/egress.js", "python/egress.py"].map(installed);
    let (node, python) = (real_node(), python());
    for command in [
        &["sh", "-c", curl][..],
        &[node.to_str().unwrap(), node_script.to_str().unwrap()],
        &[&python, python_script.to_str().unwrap()],
    ] {
        assert_eq!(
            ran(yard.run(&[], &[command, &["https://api.test/items"]].concat())).await.ok(),
            "200\n403\n"
        );
        assert_eq!(origin.only().header("authorization"), format!("Bearer {SECRET}"));
    }
    let bundle = yard.sh("cat $SSL_CERT_FILE").await.ok();
    let own = ran(yard.reeve(&["ca"])).await.ok();
    assert!(bundle.contains(own.trim()) && bundle.matches("BEGIN CERTIFICATE").count() > 10);
}

#[tokio::test]
async fn a_websocket_client_with_no_proxy_is_held_to_its_rules() {
    let yard = Yard::new();
    let origin = yard.origin(echo).await;
    let rules = "[{ allow: { method: GET, path: /feed } }, { allow: { method: WEBSOCKET_TEXT, path: /feed, arguments: { op: read } } }]";
    allow(
        &yard,
        &rule(
            "/**",
            &format!(
                "host: other.test, port: 443, protocol: websocket, enforcement: enforce, rules: {rules}"
            ),
        ),
    );
    let client = format!("{} {}", real_node().display(), installed("node/dist/egress.js").display());
    let heard = yard
        .sh(&format!(r#"{client} wss://other.test/feed '{{"op":"read"}}' '{{"op":"write"}}'"#))
        .await
        .ok();
    assert!(heard.starts_with("{\"op\":\"read\"}\nclosed 1008"), "{heard}");
    assert_eq!(origin.take().len(), 2);
}

#[tokio::test]
async fn psql_connects_by_name() {
    /// All that PostgreSQL says to a client that logs in and sends one query.
    async fn converse(listener: &TcpListener) -> std::io::Result<String> {
        let (mut client, _) = listener.accept().await?;
        let mut message = vec![0; client.read_u32().await? as usize - 4];
        client.read_exact(&mut message).await?;
        client.write_all(b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I").await?;
        client.read_u8().await?;
        message = vec![0; client.read_u32().await? as usize - 4];
        client.read_exact(&mut message).await?;
        client.write_all(b"C\0\0\0\x0bVACUUM\0Z\0\0\0\x05I").await?;
        Ok(String::from_utf8_lossy(&message).into())
    }
    let (yard, listener) = (Yard::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    yard.configure(json!({"hosts": {"db.test": listener.local_addr().unwrap(), "other.test": listener.local_addr().unwrap()}}));
    yard.policy(&rule("/usr/**/psql", "host: db.test, port: 5432, protocol: tcp"));
    let psql = async |host| {
        yard.sh(&format!("psql 'host={host} sslmode=disable gssencmode=disable' -c vacuum")).await
    };

    psql("other.test").await.assert(2, "Permission denied");
    let (answered, query) = tokio::join!(psql("db.test"), converse(&listener));
    assert_eq!((&*answered.ok(), &*query.unwrap()), ("VACUUM\n", "vacuum\0"));
}

#[tokio::test]
async fn an_mcp_client_calls_through_the_gateway() {
    let yard = Yard::new();
    let server = yard.fixture("tools").stdio();
    yard.configure(json!({"servers": {"tools": server.entry}}));
    allow(&yard, "tool_policies: { tools: { rules: [{ allow: { tool: echo } }] } }");
    let calls = json!([{"name": "tools__echo", "arguments": {"text": "hi"}}, {"name": "tools__sum", "arguments": {}}]);
    let client = format!("{} {}", real_node().display(), installed("node/dist/client-v2.js").display());
    let script = format!(r#"{client} '{{"modern": true, "calls": {calls}, "url": "'$REEVE_MCP_URL'"}}'"#);

    let report: Value = yard.sh(&script).await.ok().parse().unwrap();
    assert_eq!((&report["tools"], &report["results"][0]["text"]), (&json!(["tools__echo"]), &json!("hi")));
    assert!(report["results"][1]["failed"] == true && server.calls_of("sum").is_empty());
}

#[tokio::test]
async fn a_rule_for_a_symlink_matches_its_target_and_a_refusal_shows_the_real_path() {
    let (yard, python) = (Yard::new(), python());
    let origin = yard.origin(echo).await;
    allow(&yard, &rule(&python, &rest("other.test", "read-only")));
    let fetch = |host| format!("-c 'import urllib.request as r; r.urlopen(\"https://{host}/\")'");
    let script = format!(
        "{python} {0} && {python} -m venv --without-pip venv && venv/bin/python {0}",
        fetch("other.test")
    );
    yard.sh(&script).await.ok();
    assert_eq!(origin.take().len(), 2);

    allow(&yard, &rule("/usr/bin/curl", &rest("other.test", "read-only")));
    let real = Path::new(&python).canonicalize().unwrap();
    yard.sh(&format!("venv/bin/python {}", fetch("other.test")))
        .await
        .assert(1, &format!("the program `{}`", real.display()));
    origin.assert_untouched();
}

#[tokio::test]
async fn a_rule_for_an_interpreter_admits_every_script_and_validate_says_so() {
    let (yard, node) = (Yard::new(), real_node().display().to_string());
    let origin = yard.origin(echo).await;
    allow(&yard, &rule(&node, &rest("other.test", "read-only")));
    for name in ["one", "two"] {
        yard.write(&format!("work/{name}.js"), format!("fetch('https://other.test/{name}')"));
        yard.sh(&format!("{node} {name}.js")).await.ok();
        assert_eq!(origin.only().target, format!("/{name}"));
    }
    let validated = ran(yard.reeve(&["policy", "validate", "../policy.yaml"])).await;
    assert!((validated.stdout + &validated.stderr).contains("`node` is an interpreter: every script"));
}
