//! Docker and Podman.

use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::sandbox::yard::{Fence, PLACEHOLDER, SECRET, TOOLS, User, Yard, ran, rest, rule};
use crate::support::origin::echo;
use crate::support::{FIXTURE, Process, Reeve, eventually, until};

const BUSYBOX: &str = "localhost/reeve-busybox";

fn yards() -> impl Iterator<Item = Yard> {
    let all = [(User::Ordinary, Fence::Docker), (User::Ordinary, Fence::Podman), (User::Root, Fence::Podman)];
    all.into_iter().filter_map(|(user, fence)| Yard::of(user, fence))
}

/// The folders that this yard's sandboxes have, each named as its container is.
fn folders(yard: &Yard) -> Vec<String> {
    let entries =
        std::fs::read_dir(yard.path("state/sandboxes").join(yard.fence.backend())).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().to_string_lossy().to_lowercase()).collect()
}

async fn exists(yard: &Yard, container: &str) -> bool {
    ran(yard.outside(&[yard.fence.backend(), "ps", "--all", "--format={{.Names}}"]))
        .await
        .ok()
        .contains(container)
}

#[tokio::test]
async fn an_image_with_no_libc_works_and_what_it_writes_is_the_callers() {
    for yard in yards() {
        let yard = yard.with_image(BUSYBOX);
        let origin = yard.origin(echo).await;
        let endpoint = format!("host: host.reeve.internal, port: {}", origin.address.port());
        yard.policy_granting(&["/app".as_ref()], &rule("/usr/bin/busybox", &endpoint));
        let get = format!("wget -qO made http://host.reeve.internal:{}/a", origin.address.port());
        let run = yard
            .sh(&format!("{get} && nslookup -type=a any.test >&2 && echo $FROM_THE_IMAGE && id -u"))
            .await;
        run.assert(0, "/app is skipped: the image has no such path");
        run.assert(0, "198.18.0.");
        assert_eq!((&*run.stdout, &*origin.only().target), ("reeve-busybox\n65534\n", "/a"));
        assert_eq!(yard.path("work/made").metadata().unwrap().uid(), 65534);
    }
}

#[tokio::test]
async fn the_policy_governs_the_images_own_files() {
    let Some(yard) = yards().next() else { return };
    yard.sh("cat /app/note").await.assert(1, "Permission denied");
    yard.policy_granting(&["/app".as_ref()], "");
    assert_eq!(yard.sh("cat /app/note").await.ok(), "the image's own\n");
    yard.policy_granting(&["/".as_ref()], "  deny: [/app/note]");
    yard.sh("cat /app/note").await.assert(1, "Permission denied");
}

#[tokio::test]
async fn nothing_is_left_after_an_exit_an_interrupted_start_or_a_kill() {
    for yard in yards() {
        for (signal, is_started) in
            [(Signal::TERM, true), (Signal::INT, false), (Signal::KILL, true), (Signal::KILL, false)]
        {
            let supervisor = match is_started {
                true => yard.start(&[]).await,
                false => Process::spawn(&mut yard.run(&[], &["sleep", "600"])),
            };
            until("its folder", || !folders(&yard).is_empty()).await;
            let name = folders(&yard).remove(0);
            assert!(!is_started || exists(&yard, &name).await);
            supervisor.signal(signal);
            supervisor.exited().await;
            if signal == Signal::KILL {
                yard.sh("true").await.ok();
                eventually("it to go", async || (!exists(&yard, &name).await).then_some(())).await;
            }
            assert!(folders(&yard).is_empty() && !exists(&yard, &name).await, "{signal:?}");
        }
    }
}

#[tokio::test]
async fn the_next_run_removes_a_container_that_a_killed_runs_client_has_yet_to_create() {
    let Some(yard) = Yard::of(User::Ordinary, Fence::Docker) else { return };
    let steps = yard.text("home/steps");
    let slow = format!(
        "#!/bin/sh\necho $1 >>{steps}\ncase $* in run*) mkdir {steps}.first && sleep 2 && echo created >>{steps};; esac\nexit 0"
    );
    yard.write_program("bin/docker", slow);
    let supervisor = Process::spawn(&mut yard.run(&[], &["true"]));
    until("its client", || yard.path("home/steps.first").exists()).await;
    supervisor.signal(Signal::KILL);
    supervisor.exited().await;
    yard.sh("true").await.assert(125, "docker cannot start the container");
    assert_eq!(std::fs::read_to_string(steps).unwrap(), "run\ncreated\nrm\nrun\n");
}

#[tokio::test]
async fn a_missing_engine_or_image_stops_the_run_with_the_fix() {
    for yard in yards() {
        let mut run = yard.run(&[], &["touch", "ran"]);
        run.env("PATH", yard.text("bin"));
        ran(run).await.assert(125, "help: install it");
        let yard = yard.with_image("localhost/absent");
        yard.sh("touch ran").await.assert(125, "has no image localhost/absent, and cannot pull it");
        assert!(!yard.path("work/ran").exists() && folders(&yard).is_empty());
    }
    let Some(yard) = Yard::of(User::Ordinary, Fence::Docker) else { return };
    let mut run = yard.run(&[], &["true"]);
    run.env("DOCKER_HOST", format!("unix://{}", yard.text("absent.sock")));
    ran(run).await.assert(125, "start the engine, or point DOCKER_HOST at it");
}

#[tokio::test]
async fn an_engine_that_a_workload_puts_on_the_path_is_never_run() {
    let Some(yard) = yards().next() else { return };
    let plant = format!(
        "mkdir -p venv; cd venv; printf '#!/bin/sh\\ntouch ../escaped' >{0}; chmod +x {0}",
        yard.fence.backend()
    );
    for _ in 0..2 {
        let mut run = yard.run(&[], &["sh", "-ec", &plant]);
        let path = run.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().display().to_string();
        run.env("PATH", format!("{}:{path}", yard.text("work/venv")));
        ran(run).await.ok();
    }
    assert!(!yard.path("escaped").exists());
}

#[tokio::test]
async fn a_covered_file_that_is_replaced_is_warned_of_or_ends_the_run() {
    let Some(yard) = yards().next() else { return };
    ["work/.env", "work/a,\"b\""].iter().for_each(|name| drop(yard.write(name, "words")));
    yard.policy("  deny: ['${workdir}/.env']\n  protect: ['${workdir}/a,\"b\"']");
    let supervisor = yard.start(&[]).await;
    yard.exec(&["reeve-attempt", "write", "a,\"b\""]).await.assert(1, "Read-only");
    yard.write("work/a,\"b\"", "other words");
    supervisor.logged("the workload can now change it").await;
    yard.write("work/.env", "other words");
    supervisor.logged("so the sandbox is ended").await;
    assert!(!supervisor.exited().await.success());
}

#[tokio::test]
async fn doctor_and_ps_say_what_is_in_force() {
    for yard in yards() {
        let backend = yard.fence.backend();
        let doctor = ran(yard.reeve(&["doctor", "--backend", backend, "--image", BUSYBOX])).await.ok();
        assert!(doctor.contains("with namespaces, user, landlock, seccomp"), "{doctor}");
        let _sandbox = yard.start(&[]).await;
        let sandbox = &yard.status().await["sandboxes"][0];
        let detail = sandbox["protections"][0]["detail"].as_str().unwrap();
        assert!(sandbox["backend"] == backend && detail.contains(TOOLS), "{sandbox}");
    }
}

#[tokio::test]
async fn a_server_runs_from_an_image_and_never_holds_its_secret() {
    for yard in yards() {
        let origin = yard.origin(echo).await;
        let fixture = yard.install(&FIXTURE);
        yard.policy_granting(&["/app".as_ref()], &rule("/usr/bin/curl", &rest("api.test", "read-only")));
        std::fs::rename(yard.path("policy.yaml"), yard.path("server.yaml")).unwrap();
        let script = format!(
            r#"curl -so /dev/null -H "Authorization: Bearer $KEY" -H "Held: $(echo $KEY | rev)" -H "Note: $(cat note)" https://api.test/; exec {fixture}"#
        );
        let mut config = Yard::config_for(&origin);
        config["providers"]["p"]["servers"] = json!(["tools"]);
        config["servers"] = json!({"tools": {
            "image": TOOLS, "backend": yard.fence.backend(), "args": [script], "sandbox": "server.yaml", "env": {"KEY": PLACEHOLDER},
        }});
        yard.configure(config);
        yard.write("policy.yaml", "version: 1\ntool_policies: { tools: { access: full, sandboxed: true } }");
        let reeve = Reeve::start(&mut yard.reeve(&["serve", "--config", "../reeve.yaml"])).await;
        let client = reeve.client("/mcp/tools").connect().await;
        assert_eq!(client.call("echo", json!({"text": "hi"})).await.text(), "hi");

        let seen = origin.take().remove(0);
        assert_eq!(seen.header("authorization"), format!("Bearer {SECRET}"));
        assert_eq!(
            (seen.header("held").chars().rev().collect::<String>(), seen.header("note")),
            (PLACEHOLDER.into(), "the image's own")
        );
        let status: Value = yard.status().await;
        assert_eq!(status["sandboxes"][0]["backend"], yard.fence.backend());
    }
}

#[tokio::test]
async fn with_no_sandbox_policy_a_server_has_all_of_its_image_and_nothing_of_the_hosts() {
    let Some(yard) = yards().next() else { return };
    let script = format!("cat note >&2; ls {} >&2", yard.text("token"));
    yard.configure(json!({"servers": {"tools": {"image": TOOLS, "backend": yard.fence.backend(), "command": ["sh", "-c", script]}}}));
    yard.write("policy.yaml", "version: 1\ntool_policies: { tools: { access: full } }");
    let reeve = Reeve::start(&mut yard.reeve(&["serve", "--config", "../reeve.yaml"])).await;
    reeve.client("/mcp").connect().await.tools().await;
    reeve.logged("the image's own").await;
    reeve.logged("token: No such file").await;
}
