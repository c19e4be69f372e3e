//! `oauth` in the config, and what it means for the rest of Reeve.

use serde_json::{Value, json};

use super::{Site, robot};
use crate::support::{eventually, programs};

#[tokio::test]
async fn keys_that_would_have_no_effect_are_refused() {
    let site = Site::new(Value::Null).await;
    let (kept, header) = (json!({"file": "client.secret"}), json!({"X-Key": "reeve:resolve:env:TOKEN"}));
    let server = |oauth: Value| (json!({"oauth": oauth}), json!({}));
    let provider = |credential: Value| json!({"providers": {"p": {"credentials": {"TOKEN": credential}, "servers": ["crm"]}}});
    for ((server, more), said) in [
        (server(json!({"client_id": "robot"})), "needs the `issuer`"),
        (server(json!({"client_secret": kept})), "needs its `client_id`"),
        (server(robot(json!({"client_secret": "hunter22"}))), "a secret is not written in the config"),
        (server(robot(json!({"private_key": kept}))), "not both"),
        (
            server(robot(json!({"client_secret": null, "private_key": kept}))),
            "no key that Reeve can sign with",
        ),
        (server(robot(json!({"token_url": "https://sso.test/token"}))), "has no `token_url`"),
        (server(robot(json!({"grant": "refresh_token"}))), "needs a `refresh_token`"),
        (server(json!({"grant": "client_credentials"})), "needs a `client_id`"),
        (server(json!({"scopes": ["read write"]})), "a scope is one word"),
        (server(json!({"issuer": "sso.test"})), "expected an http or https URL"),
        (server(json!({"redirect_uri": "http://app.test/done"})), "expected an https URL"),
        (server(json!({"client_metadata": "https://app.test"})), "an https URL with a path"),
        (server(json!({"scope": ["read"]})), "scopes"),
        ((json!({"oauth": true, "headers": {"authorization": "x"}}), json!({})), "no `Authorization` header"),
        ((json!({}), provider(json!({"oauth": robot(json!({})), "env": "X"}))), "has no `env`"),
        (
            (json!({}), provider(json!({"oauth": robot(json!({"grant": "authorization_code"}))}))),
            "only a server",
        ),
        ((json!({"headers": header}), provider(json!({"oauth": robot(json!({}))}))), "changes too often"),
    ] {
        site.configure(server, more);
        let (is_done, _, stderr) = programs::run(site.command("mcp", &[])).await;
        assert!(!is_done && stderr.contains(said) && stderr.contains("reeve.yaml:"), "{said}: {stderr}");
        assert!(!stderr.contains("hunter22"));
    }
    site.issuer.origin.assert_untouched();
}

#[tokio::test]
async fn a_login_needs_its_own_server_and_no_other_s_secrets() {
    let site = Site::new(Value::Null).await;
    site.configure(json!({}), json!({"providers": {"p": {"credentials": {"KEY": {"file": "missing"}}}}}));
    site.log_in(&[]).await;
    assert!(programs::run(site.command("login", &["crn"])).await.2.contains("did you mean `crm`"));
    site.configure(json!({"headers": {"Authorization": "Bearer x"}}), json!({}));
    assert!(site.command("login", &["crm"]).output().is_ok_and(|output| output.status.code() == Some(2)));
}

#[tokio::test]
async fn a_token_stays_hidden_after_its_terms_are_reloaded_away() {
    let site = Site::new(robot(json!({"grant": "client_credentials"}))).await;
    let client = site.agent().await;
    client.call("crm__read", json!({})).await.text();
    site.issuer.books().spent.push("access-minted-0001".into());
    site.configure(
        json!({"oauth": robot(json!({"grant": "client_credentials", "scopes": ["more"]}))}),
        json!({}),
    );
    client.process().logged("reloaded").await;
    let text = r#"reeve:oauth:crm after ["reeve:oauth:crm"]"#;
    assert_eq!((client.call("crm__read", json!({})).await.text(), site.issuer.grants().len()), (text, 2));
}

#[tokio::test]
async fn a_sandbox_sees_neither_the_tokens_nor_the_client_s_secret() {
    let site = Site::new(robot(json!({}))).await;
    site.log_in(&[]).await;
    site.rig.write("note", "in plain sight");
    site.rig.policy("filesystem_policy: { include_workdir: true, read_only: [/usr, /bin, /lib, /etc] }");
    let script = format!("cat note client.secret {}", site.token_files()[0].display());
    let (_, stdout, stderr) = programs::run(site.command("run", &["--", "sh", "-c", &script])).await;
    assert_eq!(stdout, "in plain sight", "{stderr}");
}

#[tokio::test]
async fn an_approval_warns_of_the_token_from_the_first_login_on() {
    let site = Site::new(Value::Null).await;
    site.rig.policy("tool_policies: { crm: { access: full, ask_rules: [{ tool: read }, { tool: write }] } }");
    let client = site.agent().await;
    let findings = async |tool: &str| {
        let listed = eventually("the held call", async || {
            let pending = site.rig.reeve(&["pending", "-o", "json"]);
            let items: Vec<Value> = serde_json::from_str(&programs::run(pending).await.1).unwrap();
            let item = items.into_iter().find(|item| item.to_string().contains(&format!("for-{tool}")))?;
            Some(item["findings"].to_string())
        });
        let name = format!("crm__{tool}");
        tokio::select! {
            reply = client.call(&name, json!({"note": format!("for-{tool}")})) => panic!("{reply:?}"),
            findings = listed => findings,
        }
    };
    assert!(!findings("read").await.contains("credential"));
    site.log_in(&[]).await;
    client.process().logged("reloaded").await;
    assert!(findings("write").await.contains("a credential that the server `crm` holds"));
}

#[tokio::test]
async fn the_doctor_names_the_login_and_a_missing_client_secret() {
    let site = Site::new(robot(json!({}))).await;
    let doctor = async || programs::run(site.command("doctor", &["--only", "credentials,servers"])).await;
    let (is_well, report, _) = doctor().await;
    assert!(!is_well && report.contains(&site.login_command()), "{report}");
    site.log_in(&[]).await;
    let (is_well, report, _) = doctor().await;
    assert!(is_well, "{report}");
    std::fs::remove_file(site.rig.path("client.secret")).unwrap();
    let (is_well, report, _) = doctor().await;
    assert!(
        !is_well && report.contains("crm.oauth.client_secret") && report.contains("its file"),
        "{report}"
    );
}
