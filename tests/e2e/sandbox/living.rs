//! Streams, exit statuses, limits, and the commands that reach a running sandbox.

use std::fs::File;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::yard::{Fence, SECRET, User, Yard, in_every_yard, on_every_backend, ran, rest, rule, started};
use crate::support::{Process, is_running, programs, running_with, until, words};

on_every_backend!(@on_this_machine streams_and_statuses_pass_through);
// These look at the workload from the host. A guest has tests of its own for the same.
on_every_backend!(@sharing_the_kernel the_workload_dies_with_its_supervisor, limits_hold_or_are_refused);
in_every_yard!(the_supervisor_raises_its_limit_on_open_files_and_the_workload_keeps_yours);

async fn streams_and_statuses_pass_through(yard: Yard) {
    let bytes: Vec<u8> = (0..if yard.fence.backend() == "native" { 3_000_000_u32 } else { 100_000_000 })
        .map(|at| (at.wrapping_mul(at) >> 7) as u8)
        .collect();
    let mut run = yard.run(&[], &["sh", "-c", "cat; echo complaint >&2; exit 7"]);
    run.stdin(File::open(yard.write("input", &bytes)).unwrap())
        .stdout(File::create(yard.path("output")).unwrap());
    let output = run.output().unwrap();
    assert!(output.status.code() == Some(7) && output.stderr.ends_with(b"complaint\n"), "{output:?}");
    assert!(std::fs::read(yard.path("output")).unwrap() == bytes);

    assert_eq!(yard.sh("kill -9 $$").await.code, 137);
    ran(yard.run(&[], &["no-such-program"])).await.assert(127, "is not found in the sandbox");
    ran(yard.run(&[], &["/usr/lib"])).await.assert(126, "Permission denied");
    let (run, mut piped) = (yard.run(&[], &["yes"]), yard.outside(&["sh", "-c", "\"$@\" | head -n 1", "sh"]));
    piped.args(words(&run));
    assert_eq!(ran(piped).await.ok(), "y\n");
}

async fn the_workload_dies_with_its_supervisor(yard: Yard) {
    let mark = yard.text("mark");
    let stubborn = format!("setsid sh -c 'trap \"\" TERM HUP; while :; do sleep 1; done' {mark} &");
    let script = format!("({stubborn}); exec reeve-attempt serve 127.0.0.1:3000");
    for signal in [Signal::KILL, Signal::TERM] {
        let supervisor = started(&mut yard.run(&[], &["sh", "-c", &script])).await;
        until("the workload's child", || !running_with(&mark).is_empty()).await;
        supervisor.signal(signal);
        until("the workload to end", || running_with(&mark).is_empty()).await;
        assert_eq!(supervisor.exited().await.code(), (signal == Signal::TERM).then_some(143));
    }
}

async fn the_supervisor_raises_its_limit_on_open_files_and_the_workload_keeps_yours(yard: Yard) {
    // With the supervisor's own files, 40 connections take more descriptors than it was given.
    let script = "ulimit -Sn; for i in $(seq 10 49); do eval \"exec $i<>/dev/tcp/127.0.0.1/7411\" || exit; done; \
                  printf 'GET /healthz HTTP/1.0\\r\\n\\r\\n' >&49; head -n 1 <&49";
    let limited = yard.with_open_files(50, &yard.run(&[], &["bash", "-c", script]));
    assert_eq!(ran(limited).await.ok(), "50\nHTTP/1.0 200 OK\r\n");
}

async fn limits_hold_or_are_refused(yard: Yard) {
    let run = async |flags: &[&str], script| ran(yard.run(flags, &["sh", "-c", script])).await;
    run(&["--timeout", "300ms"], "sleep 100").await.assert(124, "its time ran out");

    let forking = "for i in $(seq 40); do sleep 100 & done";
    run(&[], forking).await.ok();
    match run(&["--pids", "20"], forking).await {
        refused if refused.code == 125 => {
            refused.assert(125, "this host cannot enforce --pids");
            programs::skip::<()>("--pids is refused here");
        }
        limited => {
            assert!(limited.code != 0 && limited.stderr.contains("fork"), "{limited:?}");
            run(&["--pids", "20"], "sleep 0 | cat").await.ok();
        }
    }

    let trial = run(&["--memory", "32m"], "true").await;
    if trial.code != 0 {
        trial.assert(125, "this host cannot enforce --memory");
        return programs::skip("--memory is refused here").unwrap_or_default();
    }
    // It fills its group with pages that the kernel can drop. A host may not take an out-of-memory kill well.
    let filling = "truncate -s 100M big; cksum big >sum; cat /proc/self/cgroup >groups; exec reeve-attempt serve 127.0.0.1:3000";
    let supervisor = started(&mut yard.run(&["--memory", "32m"], &["sh", "-c", filling])).await;
    let groups = yard.read("work/groups");
    let (controller, path) = groups
        .lines()
        .find_map(|it| {
            it.split_once(':')?.1.split_once(":/").filter(|_| {
                it.contains("/reeve-") && (it.contains(":memory:") || !groups.contains(":memory:"))
            })
        })
        .unwrap();
    let group = Path::new("/sys/fs/cgroup").join(controller).join(path);
    let bytes = |names: [&str; 2]| {
        let text = names.iter().find_map(|name| std::fs::read_to_string(group.join(name)).ok());
        text.unwrap().trim().parse::<u64>().unwrap()
    };
    assert_eq!(bytes(["memory.max", "memory.limit_in_bytes"]), 32 << 20);
    assert!((1..=32 << 20).contains(&bytes(["memory.current", "memory.usage_in_bytes"])));
    supervisor.signal(Signal::TERM);
    supervisor.exited().await;
    assert!(!group.exists());
}

#[tokio::test]
async fn ps_exec_and_stop_reach_a_sandbox_by_its_name() {
    let yard = Yard::ordinary();
    yard.configure(json!({"providers": {"p": {"credentials": {"TOKEN": {"file": "token"}}}}}));
    yard.policy("  read_write: [/dev/shm]");
    let supervisor = yard.start(&[]).await;
    let sandbox = &yard.status().await["sandboxes"][0];
    assert_eq!((&sandbox["name"], &sandbox["backend"]), (&json!("box"), &json!("native")));
    assert!(ran(yard.reeve(&["ps"])).await.ok().contains("in force: namespaces, user, landlock, seccomp"));

    yard.exec(&["sh", "-c", "echo shared >/dev/shm/note; exit 3"]).await.assert(3, "");
    assert_eq!(yard.exec(&["cat", "/dev/shm/note"]).await.ok(), "shared\n");
    let leak = format!("KEY={SECRET}");
    ran(yard.reeve(&["exec", "--env", &leak, "box", "--", "true"]))
        .await
        .assert(2, "would hand a provider's secret");
    ran(yard.run(&["--name", "box"], &["true"])).await.assert(2, "a sandbox named `box` is running");
    ran(yard.reeve(&["exec", "bxo", "--", "true"])).await.assert(2, "did you mean `box`?");

    ran(yard.reeve(&["stop", "box"])).await.ok();
    assert_eq!(supervisor.exited().await.code(), Some(143));
    assert!(yard.status().await.is_null());
}

#[tokio::test]
async fn stop_ends_a_command_that_ignores_it() {
    let yard = Yard::new();
    let script = "trap '' TERM; exec reeve-attempt serve 127.0.0.1:3000";
    let supervisor = started(&mut yard.run(&["--name", "box"], &["sh", "-c", script])).await;
    ran(yard.reeve(&["stop", "--grace", "100ms", "box"])).await.ok();
    assert_eq!(supervisor.exited().await.code(), Some(137));
}

#[tokio::test]
async fn a_signal_ends_a_run_whose_output_nobody_reads() {
    let yard = Yard::new();
    let mut run = yard.run(&[], &["sh", "-c", "head -c 250000 /dev/zero; touch done"]);
    let supervisor = Process::spawn(run.stdout(Stdio::piped()));
    until("the command to end", || yard.path("work/done").exists()).await;
    until("the supervisor to end", || {
        supervisor.signal(Signal::TERM);
        !is_running(supervisor.pid())
    })
    .await;
}

#[tokio::test]
async fn the_summary_says_what_was_refused_and_how_to_review_it() {
    let yard = Yard::new();
    assert_eq!(yard.sh("true").await.stderr, "");
    let run = yard.sh("for i in 1 2; do reeve-attempt tcp api.test:443; done; true").await;
    run.assert(0, "refused 2 requests");
    run.assert(0, "2 × CONNECT api.test:443: no rule allows");
    let review = run.stderr.rsplit('`').nth(1).unwrap();
    let reviewed = ran(yard.outside(&review.split(' ').collect::<Vec<_>>())).await.ok();
    assert_eq!(reviewed.matches("api.test:443  CONNECT").count(), 2, "{reviewed}");
}

#[tokio::test]
async fn with_the_advisor_on_a_refused_web_request_counts_once() {
    let yard = Yard::new();
    yard.configure(json!({"advisor": {"enabled": true}}));
    let run = yard
        .sh("for i in 1 2; do curl -s http://api.test/a; done; reeve-attempt tcp db.test:5432; true")
        .await;
    for line in ["refused 3 requests", "2 × GET api.test:80/a", "1 × CONNECT db.test:5432"] {
        run.assert(0, line);
    }
    assert!(!run.stderr.contains("CONNECT api.test"), "{}", run.stderr);
    assert_eq!(yard.audit_log().matches(r#""deferred":true"#).count(), 2);

    let silent = "for i in 1 2; do bash -c ': <>/dev/tcp/api.test/80'; done; curl -s http://api.test/a";
    let run = yard.sh(silent).await;
    for line in ["refused 3 requests", "2 × CONNECT api.test:80", "1 × GET api.test:80/a"] {
        run.assert(0, line);
    }
}

#[tokio::test]
async fn a_request_through_the_proxy_hides_no_refused_connection_to_its_host() {
    let script = "curl -s http://api.test/a; curl -sx http://127.0.0.1:7411 http://api.test/a";
    Yard::new().sh(script).await.assert(0, "refused 2 requests");
}

#[tokio::test]
async fn with_no_config_and_no_policy_it_has_the_working_folder_and_no_network() {
    let yard = Yard::ordinary();
    let script = "echo made >made && echo >/tmp/own && ! cat ../token && ! reeve-attempt tcp api.test:443";
    std::fs::rename(yard.path("bin/reeve-attempt"), yard.path("work/reeve-attempt")).unwrap();
    let run = ran(yard.reeve(&["run", "--env", "PATH=.:/usr/bin:/bin", "--", "sh", "-c", script])).await;
    run.assert(0, "refused 1 request");
    assert_eq!(yard.read("work/made"), "made\n");
}

#[tokio::test]
async fn bad_input_is_explained_and_nothing_runs() {
    let yard = Yard::new();
    let provider = json!({"credentials": {"TOKEN": {"file": "token"}}, "endpoints": [{"host": "api.test", "port": 443}]});
    yard.write("boundary.yaml", yard.read("policy.yaml"));
    yard.write("wide.yaml", yard.read("policy.yaml") + &rule("/**", &rest("api.test", "full")));
    yard.configure(json!({"providers": {"github": provider}, "boundary": "boundary.yaml"}));
    for (flags, said) in [
        (["--provider", "githib"], "did you mean `github`?"),
        (["--preset", "pipy"], "pypi"),
        (["--policy", "missing.yaml"], "cannot read the policy"),
        (["--policy", "../wide.yaml"], "wide.yaml against"),
        (["--preset", "npm"], "policy.yaml against"),
        (["--env", &format!("KEY={SECRET}")], "would hand a provider's secret"),
        (["--name", "../up"], "letters, digits"),
        (["--publish", "http"], "expected two ports"),
        (["--backend", "jail"], "native"),
    ] {
        let run = ran(yard.run(&flags, &["touch", "ran"])).await;
        run.assert(2, said);
        assert!(!yard.path("work/ran").exists() && !run.stderr.contains(SECRET));
    }
}

#[tokio::test]
async fn with_no_namespace_the_workload_dies_with_its_init_too() {
    let Some(yard) = Yard::of(User::Ordinary, Fence::Alone) else { return };
    let mark = yard.text("mark");
    let script = format!(
        "(setsid sh -c 'while :; do sleep 1; done' {mark} &); exec reeve-attempt serve 127.0.0.1:3000"
    );
    let supervisor = started(&mut yard.run(&["--name", "box"], &["sh", "-c", &script])).await;
    let init = yard.exec(&["reeve-attempt", "parent"]).await.ok().trim().parse().unwrap();
    kill_process(Pid::from_raw(init).unwrap(), Signal::KILL).unwrap();
    assert_eq!(supervisor.exited().await.code(), Some(125));
    assert_eq!(running_with(&mark), [0; 0]);
}
