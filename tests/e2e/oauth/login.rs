//! `reeve login` and `reeve logout`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::issuer::{CLIENT_SECRET, ISSUER};
use super::{Site, cause, robot, visit};
use crate::support::{LEGACY, eventually, programs, until};

#[tokio::test]
async fn a_running_agent_gets_the_tools_after_a_login_and_never_a_token() {
    let site = Site::new(Value::Null).await;
    let reeve = site.serve().await;
    let client = reeve.client("/mcp").revision(LEGACY).connect().await;
    assert!(client.tools().await.is_empty());
    let refused = client.call("crm__read", json!({})).await;
    assert!(cause(&refused).contains("login needed"), "{refused:?}");
    assert!(cause(&refused).contains(&format!("run `{}`", site.login_command())), "{refused:?}");

    site.log_in(&[]).await;
    client.notified("notifications/tools/list_changed").await;
    assert_eq!(client.tools().await, ["crm__read", "crm__write"]);
    assert_eq!(client.call("crm__read", json!({})).await.text(), "reeve:oauth:crm after []");
    assert!(!format!("{}{}", reeve.stderr(), site.rig.audit_log()).contains("minted"));

    let [file] = &site.token_files()[..] else { panic!("one login has one file") };
    let modes = [file.as_path(), file.parent().unwrap()]
        .map(|it| fs::metadata(it).unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o700]);
    let standing = json!({
        "server": "crm", "logged_in": true, "ended": null, "issuer": ISSUER, "scopes": ["read"], "expires": null, "renews": true,
    });
    assert_eq!(site.standing().await, standing);
}

#[tokio::test]
async fn a_server_that_greets_anyone_has_its_tools_announced_after_a_login_too() {
    let site = Site::new(Value::Null).await;
    site.issuer.books().greets_anyone = true;
    let client = site.agent().await;
    assert!(client.tools().await.is_empty());
    site.log_in(&[]).await;
    client.notified("notifications/tools/list_changed").await;
    assert_eq!(client.tools().await, ["crm__read", "crm__write"]);
}

#[tokio::test]
async fn the_browser_is_opened() {
    let site = Site::new(Value::Null).await;
    let mut command = site.command("login", &["crm"]);
    site.rig.write("browser.sh", r#"printf %s "$1" > draft && mv draft opened"#);
    let (_login, url) = site.begin(command.env("BROWSER", "no-such-browser:sh browser.sh")).await;
    assert_eq!(
        eventually("the browser", async || fs::read_to_string(site.rig.path("opened")).ok()).await,
        url
    );
}

#[tokio::test]
async fn a_headless_machine_takes_the_pasted_address() {
    let site = Site::new(robot(json!({"redirect_uri": "https://app.test/done"}))).await;
    let (input, mut keyboard) = std::io::pipe().unwrap();
    let (login, url) = site.begin(site.command("login", &["crm", "--no-browser"]).stdin(input)).await;
    keyboard.write_all(b"\n\xff https://app.test/done?code=x&state=stale\n").unwrap();
    login.logged("not this login's answer").await;
    writeln!(keyboard, " '{}#_=_'\r", site.issuer.consent(&url)).unwrap();
    assert!(login.exited().await.success());
    assert!(!fs::read_to_string(&site.token_files()[0]).unwrap().contains(CLIENT_SECRET));
    // The renewal needs the client's secret too.
    site.issuer.books().access.clear();
    site.agent().await.call("crm__read", json!({})).await.text();
}

#[tokio::test]
async fn a_headless_machine_takes_a_device_code() {
    let site = Site::new(Value::Null).await;
    let (login, url) = site.begin(&mut site.command("login", &["crm", "--device"])).await;
    assert_eq!((&*url, &*login.logged("enter the code ").await), ("https://sso.test/activate", "WDJB-MJHT"));
    until("a first question", || !site.issuer.grants().is_empty()).await;
    site.issuer.books().is_device_approved = true;
    assert!(login.exited().await.success() && !login.stderr().contains("minted"));
    site.agent().await.call("crm__read", json!({})).await.text();
}

#[tokio::test]
async fn a_stranger_s_answer_neither_counts_nor_ends_the_login() {
    let site = Site::new(Value::Null).await;
    let (login, url) = site.begin(&mut site.command("login", &["crm"])).await;
    let back = site.issuer.consent(&url);
    for stray in ["/favicon.ico", "?code=theirs", "?code=theirs&state=guess", "?error=access_denied&state="] {
        assert_eq!(visit(back.join(stray).unwrap().as_str()).await, 400);
    }
    assert!(site.issuer.grants().is_empty());
    assert_eq!(visit(back.as_str()).await, 200);
    assert!(login.exited().await.success());
}

#[tokio::test]
async fn a_refusal_or_a_doubtful_answer_spends_no_code_and_keeps_the_last_login() {
    let site = Site::new(Value::Null).await;
    site.log_in(&[]).await;
    let stored = fs::read(&site.token_files()[0]).unwrap();
    for (from, to, said) in [
        ("code=", "error=access_denied&error_description=No%1B[2J&x=", r"access_denied, No\u{1b}[2J"),
        ("sso.test", "other.test&error=lies", "from another issuer"),
        ("iss=", "x=", "does not name its issuer"),
        ("code=", "code=a&code=", "`code` twice"),
    ] {
        let (login, url) = site.begin(&mut site.command("login", &["crm"])).await;
        visit(&site.issuer.consent(&url).as_str().replace(from, to)).await;
        login.logged(said).await;
        assert_eq!((login.exited().await.code(), login.stderr().contains("lies")), (Some(1), false));
    }
    assert_eq!((site.issuer.grants().len(), fs::read(&site.token_files()[0]).unwrap()), (1, stored));
}

#[tokio::test]
async fn metadata_that_is_unfit_stops_the_login_before_the_browser() {
    for (oauth, key, value, said) in [
        (Value::Null, "resource", json!("https://api.test/"), "about another resource"),
        (Value::Null, "authorization_servers", json!([]), "names no issuer"),
        (
            robot(json!({})),
            "authorization_servers",
            json!(["https://api.test"]),
            "not the `issuer` in the config",
        ),
        (Value::Null, "issuer", json!("https://api.test"), "that of another issuer"),
        (Value::Null, "code_challenge_methods_supported", json!(["plain"]), "PKCE"),
        (
            Value::Null,
            "authorization_endpoint",
            json!("javascript:alert(1)"),
            "not a plain http or https URL",
        ),
        (Value::Null, "registration_endpoint", Value::Null, "write its `issuer` and `client_id`"),
    ] {
        let site = Site::new(oauth).await;
        {
            let books = &mut *site.issuer.books();
            *books.resource.get_mut(key).or(books.metadata.get_mut(key)).unwrap() = value;
        }
        let stderr = site.refused_login().await;
        assert!(stderr.contains(said) && !stderr.contains("this address"), "{key}: {stderr}");
    }
}

#[tokio::test]
async fn a_call_that_lacks_a_scope_names_the_command_that_adds_it() {
    let site = Site::new(Value::Null).await;
    site.log_in(&[]).await;
    let client = site.agent().await;
    let refused = client.call("crm__write", json!({})).await;
    let command = format!("`{} --scope=files:write --scope='$(x)'`", site.login_command());
    assert!(cause(&refused).contains(&command) && site.issuer.books().calls.is_empty(), "{refused:?}");
    client.call("crm__read", json!({})).await.text();
    site.log_in(&["--scope=files:write"]).await;
    client.call("crm__write", json!({})).await.text();
    site.log_in(&[]).await;
    assert_eq!(site.standing().await["scopes"], json!(["read", "files:write"]));
}

#[tokio::test]
async fn a_login_holds_only_under_the_terms_that_it_was_made_under() {
    let site = Site::new(json!({"scopes": ["read", "files:write"]})).await;
    site.log_in(&[]).await;
    site.configure(json!({"oauth": {"scopes": ["read"]}}), json!({}));
    assert!(cause(&site.agent().await.call("crm__write", json!({})).await).contains("`oauth` has changed"));
    site.configure(json!({"oauth": false}), json!({}));
    assert!(cause(&site.agent().await.call("crm__write", json!({})).await).contains("HTTP 401"));
    assert!(site.issuer.books().calls.is_empty());
}

#[tokio::test]
async fn a_logout_revokes_the_tokens_and_reaches_running_instances() {
    let site = Site::new(Value::Null).await;
    site.log_in(&[]).await;
    let client = site.agent().await;
    client.call("crm__read", json!({})).await.text();
    for said in ["crm: logged out, and the tokens are revoked\n", "crm: not logged in\n"] {
        assert_eq!(programs::run(site.command("logout", &["crm"])).await.1, said);
    }
    assert!(site.token_files().is_empty() && site.issuer.books().access.is_empty());
    assert!(site.issuer.books().refresh.is_empty());
    assert!(cause(&client.call("crm__read", json!({})).await).contains("login needed"));
}

#[tokio::test]
async fn a_second_login_revokes_the_tokens_of_the_first_unless_that_could_end_its_own() {
    for (oauth, logins_alive) in [(Value::Null, 1), (super::robot(json!({})), 2)] {
        let site = Site::new(oauth).await;
        site.log_in(&[]).await;
        site.log_in(&[]).await;
        site.agent().await.call("crm__read", json!({})).await.text();
        let books = site.issuer.books();
        assert_eq!([books.access.len(), books.refresh.len()], [logins_alive; 2]);
    }
}

#[tokio::test]
async fn a_session_ends_with_its_login_though_the_token_is_still_good() {
    let site = Site::new(Value::Null).await;
    site.issuer.books().keeps_access = true;
    site.log_in(&[]).await;
    let client = site.agent().await;
    client.call("crm__read", json!({})).await.text();

    site.issuer.origin.take();
    site.log_in(&[]).await;
    client.notified("notifications/tools/list_changed").await;
    assert!(site.issuer.origin.take().iter().any(|seen| seen.text().contains(r#""initialize""#)));

    let said = programs::run(site.command("logout", &["crm"])).await.1;
    assert!(said.contains("revoked (`access_token`: the issuer refused: unsupported_token_type)"), "{said}");
    client.process().logged("login needed").await;
    assert!(cause(&client.call("crm__read", json!({})).await).contains("login needed"));
    assert_eq!(site.issuer.books().calls.len(), 1);
}
