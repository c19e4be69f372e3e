//! Providers' profiles, and slips in the proxy's part of the config.

use serde_json::json;

use super::stage::{SECRET, Stage};
use crate::config::assert_refused;
use crate::policy::references::references;
use crate::support::Rig;

const PROFILES: &str = "corpus/openshell/profiles";

#[tokio::test]
async fn a_slip_is_placed_and_explained() {
    let key =
        |keys: &str| format!("providers: {{ p: {{ credentials: {{ KEY: {{ file: token, {keys} }} }} }} }}");
    assert_refused(&[
        ("routes: { a: 'ftp://a.test/$' }", "must start with `http://` or `https://`"),
        ("routes: { a: 'https://me:$@a.test/' }", "cannot hold a user or password"),
        ("routes: { a/b: 'https://a.test/$' }", "cannot be the name of a route"),
        ("routes: { a: 'https://a.test/reeve:resolve:env:KEY' }", "no provider has a credential named `KEY`"),
        ("routes: { a: 'https://reeve:resolve:env:KEY/' }", "a placeholder for its host"),
        ("upstream_proxy: 'http://me:$@proxy.test/path'", "has no path or query"),
        (
            "upstream_proxy: { url: 'http://proxy.test', bypass: ['a b'] }",
            "a domain, an address or a CIDR range",
        ),
        ("providers: { p: { endpoints: [] } }", "`endpoints` is empty"),
        ("providers: { p: { endpoints: [{ host: a.test }] } }", "needs a `port`"),
        ("providers: { p: { endpoints: [{ host: '*.test', port: 443 }] } }", "two plain labels"),
        ("providers: { p: { profile: absent.yaml } }", "absent.yaml"),
        (&key("in: { path: /bot }"), "hold `{}` once"),
        (&key("prefix: 'a b'"), "cannot start a placeholder"),
        (&key("refresh: 1min"), "only for a secret with a `command`"),
    ])
    .await;
}

#[tokio::test]
async fn every_profile_of_the_corpus_serves_and_no_authority_is_made_unasked() {
    for profile in references(PROFILES, |path| path.extension().is_some_and(|end| end == "yaml")) {
        let rig = Rig::new();
        rig.policy("");
        rig.configure(&[], json!({"providers": {"p": {"profile": profile}}}));
        crate::support::Reeve::start(
            rig.reeve(&["serve", "--config", "reeve.yaml"]).env_clear().args(["--state-dir", "state"]),
        )
        .await;
        assert!(!rig.path("state/ca").exists());
    }
}

#[tokio::test]
async fn a_profile_adds_its_rules_and_binds_its_credential() {
    for profile in references(PROFILES, |path| path.ends_with("github.yaml")) {
        let github = json!({"profile": profile, "credentials": {"GITHUB_TOKEN": {"file": "token"}}});
        let stage = Stage::new("", json!({"providers": {"github": github}})).await;
        let (header, url) =
            ("Authorization: token reeve:resolve:env:GH_TOKEN", "https://api.github.com/user");
        assert_eq!(stage.curl(&["-H", header, url]).await.status, 200);
        assert_eq!(stage.origin.only().header("authorization"), format!("token {SECRET}"));
        stage.refused(&["-X", "DELETE", "-H", header, url], 403, "policy_denied").await;
    }
}
