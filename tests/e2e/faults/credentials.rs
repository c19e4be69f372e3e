//! A credential's command that hangs. The test takes the 30 s that Reeve gives it.

use std::process::Command;

use serde_json::json;

use super::site::{Site, WAYS};
use crate::support::{cap, eventually, in_time, is_running, programs, until, words};

const SCRIPT: &str = "if [ -e hang ]; then sleep 120 & echo $! >> sleepers; wait; fi; cat token";
const BEARER: &str = "Bearer reeve:resolve:env:TOKEN";

#[tokio::test]
async fn a_command_that_hangs_is_ended_with_all_that_it_started_and_its_last_secret_serves_meanwhile() {
    cap::apply();
    let site = Site::new(json!({})).await;
    let rig = &site.rig;
    let provider = json!({
        "credentials": {"TOKEN": {"command": ["sh", "-c", SCRIPT], "refresh": "1s"}},
        "endpoints": [{"host": "api.test", "port": 443}],
        "servers": ["main"],
    });
    let server = json!({"url": site.server.url(), "headers": {"Authorization": BEARER}});
    site.configure(json!({"providers": {"p": provider}, "servers": {"main": server}}));
    site.trust_the_authority().await;
    rig.write("token", "first-secret");
    // With no terminal, as a service has none.
    let agent = site.start_with(&mut site.serve(&["setsid"])).await;
    let secrets_sent = async || {
        agent.send(WAYS[0], "/open/a").await.ok()?;
        let request = agent.http.get("https://api.test/open/a").header("authorization", BEARER);
        in_time("a response", request.send()).await.unwrap();
        let call = site.server.calls_of("echo").pop().unwrap();
        Some([
            call.entry["headers"]["authorization"].as_str()?.to_owned(),
            site.origin.only().header("authorization").into(),
        ])
    };
    let sleepers = || -> Vec<u32> {
        let pids = std::fs::read_to_string(rig.path("sleepers")).unwrap_or_default();
        pids.lines().map(|pid| pid.parse().unwrap()).collect()
    };

    let hang = rig.write("hang", "");
    let (mcp, mut second) = (rig.instance("mcp"), Command::new("setsid"));
    second.args(words(&mcp));
    let meanwhile = async {
        until("both to hang", || sleepers().len() == 2).await;
        std::fs::remove_file(hang).unwrap();
        rig.write("token", "second-secret");
        assert_eq!(secrets_sent().await.unwrap(), ["Bearer first-secret"; 2]);
        agent.is_refused("/closed").await;
    };
    let ((has_started, _, error), ()) = tokio::join!(programs::run(second), meanwhile);
    assert!(!has_started && error.contains("did not finish within 30 s"), "{error}");

    agent.reeve.logged("did not finish within 30 s; its last secret stays in use").await;
    until("what the commands started to end", || !sleepers().into_iter().any(is_running)).await;
    eventually("the new secret", async || {
        secrets_sent().await.filter(|sent| *sent == ["Bearer second-secret"; 2])
    })
    .await;
    site.assert_accounted_for(&["/open"]).await;
}
