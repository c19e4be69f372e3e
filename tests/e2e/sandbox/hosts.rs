//! Hosts that lack something. Nothing ever runs unconfined on them.

use serde_json::{Value, json};

use super::yard::{Fence, User, Yard, ran};

const ESCAPE: &str = "echo >../escaped; echo ran";

#[tokio::test]
async fn without_namespaces_or_their_loopback_the_fallback_is_named_and_holds() {
    for lacking in ["namespaces", "loopback"] {
        let Some(yard) = Yard::of(User::Ordinary, Fence::Alone) else { return };
        let yard = yard.lacking(lacking);
        let run = yard.sh(ESCAPE).await;
        run.assert(0, "without the protection `namespaces`");
        assert!(run.stdout == "ran\n" && !yard.path("escaped").exists());
        assert!(
            yard.audit_log().contains(r#""method":"CONFINE","target":"namespaces""#),
            "{}",
            yard.audit_log()
        );
    }
}

#[tokio::test]
async fn the_fallback_refuses_what_it_cannot_keep() {
    let Some(yard) = Yard::of(User::Ordinary, Fence::Alone) else { return };
    yard.write("work/.env", "words");
    yard.write("work/more.yaml", "version: 1");
    for (policy, cause) in [
        ("  deny: ['${workdir}/.env']".into(), ".env cannot be hidden"),
        ("  protect: ['${workdir}/.env']".into(), ".env cannot be kept read-only"),
        ("include: [work/more.yaml]".into(), "more.yaml cannot be kept read-only"),
        (format!("  read_write: [{}]", yard.text("")), "state cannot be hidden"),
        ("landlock: { compatibility: hard_requirement }".into(), "hard_requirement"),
    ] {
        yard.policy(&policy);
        let run = yard.sh(ESCAPE).await;
        run.assert(125, cause);
        assert!(run.stdout.is_empty() && run.stderr.contains("help: "), "{run:?}");
    }
    yard.write("work/.git/config", "");
    yard.policy("");
    yard.sh("true").await.assert(0, "without the protection `protect`");
}

#[tokio::test]
async fn without_landlock_best_effort_says_so_and_hard_requirement_stops() {
    let yard = Yard::ordinary().lacking("landlock");
    yard.sh(ESCAPE).await.assert(0, "without the protection `landlock`");
    assert!(!yard.path("escaped").exists() && yard.audit_log().contains(r#""target":"landlock""#));

    yard.policy("landlock: { compatibility: hard_requirement }");
    yard.sh(ESCAPE).await.assert(125, "cannot apply: landlock");
    yard.lacking("").sh("true").await.ok();
}

#[tokio::test]
async fn with_no_network_fence_nothing_runs() {
    for (lacking, cause) in [("notifications", "seccomp"), ("namespaces,landlock", "no Landlock")] {
        let run = Yard::ordinary().lacking(lacking).sh(ESCAPE).await;
        run.assert(125, cause);
        assert_eq!(run.stdout, "");
    }
}

#[tokio::test]
async fn without_pidfd_getfd_connections_still_work() {
    let Some(yard) = Yard::of(User::Ordinary, Fence::Alone) else { return };
    yard.lacking("pidfd_getfd").sh("reeve-attempt own-sockets").await.ok();
}

#[tokio::test]
async fn doctor_finds_what_is_missing() {
    for (lacking, failing, can_run) in [
        ("", json!([]), true),
        ("landlock", json!(["landlock"]), true),
        ("notifications", json!(["seccomp", "sandbox"]), false),
        ("namespaces,landlock", json!(["mounts", "landlock", "sandbox"]), false),
    ] {
        let doctor = ran(Yard::new().lacking(lacking).reeve(&["doctor", "--output", "json"])).await;
        let report: Value = doctor.stdout.parse().unwrap();
        // What these find is up to the machine.
        let checks = report["checks"].as_array().unwrap().iter();
        let failed =
            checks.filter(|it| it["ok"] == false && !it["name"].as_str().unwrap().ends_with("_limit"));
        let failed: Value =
            failed.inspect(|it| assert!(it["fix"].is_string())).map(|it| it["name"].clone()).collect();
        assert_eq!(
            (failed, &report["ok"], doctor.code),
            (failing, &json!(can_run), (!can_run).into()),
            "{report}"
        );
    }
}
