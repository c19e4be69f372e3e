//! What is done early or skipped to start a command sooner changes nothing for it.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::yard::{SECRET, Yard, in_every_yard, ran};
use crate::support::{send_signal, threads_of, words};

in_every_yard!(a_command_is_found_on_its_path_as_a_shell_finds_it);

async fn a_command_is_found_on_its_path_as_a_shell_finds_it(yard: Yard) {
    for (folder, mode) in [("ungranted", 0o755), ("work/plain", 0o644), ("work/a", 0o755), ("work/b", 0o755)]
    {
        let script = yard.write(&format!("{folder}/tool"), format!("#!/bin/sh\necho {folder}\n"));
        set_permissions(script, Permissions::from_mode(mode)).unwrap();
    }
    yard.write("work/nested/tool/file", "");
    yard.write_program("work/stale/tool", "#!/nowhere/python\n");
    let [ungranted, plain, nested, stale, a, b] =
        ["ungranted", "work/plain", "work/nested", "work/stale", "work/a", "work/b"]
            .map(|folder| yard.text(folder));
    for first in ["/nowhere", &ungranted, &plain, &nested, &stale]
        .map(|it| format!("{it}:{a}"))
        .into_iter()
        .chain(["a".into()])
    {
        let run = yard.run(&["--env", &format!("PATH={first}:{b}")], &["tool"]);
        assert_eq!(ran(run).await.ok(), "work/a\n", "{first}");
    }
    assert_eq!(yard.sh("echo $0").await.ok(), "sh\n");
}

#[tokio::test]
async fn a_command_may_use_the_cores_that_reeve_was_given() {
    let yard = Yard::new();
    let show = ["sh", "-c", "taskset --cpu-list --pid $$ | cut -d ' ' -f 6"];
    let all = ran(yard.outside(&show)).await.ok();
    assert_eq!(ran(yard.run(&[], &show)).await.ok(), all);

    let first = all.split(['-', ',', '\n']).next().unwrap();
    let mut on_one = yard.outside(&["taskset", "--cpu-list", first]);
    on_one.args(words(&yard.run(&[], &show)));
    assert_eq!(ran(on_one).await.ok(), format!("{first}\n"));
}

#[tokio::test]
async fn a_mount_that_goes_while_the_config_loads_is_not_in_the_sandbox() {
    let yard = Yard::new();
    yard.write("keys/token", SECRET);
    yard.write("work/alias/beneath", "");
    let alias = yard.text("work/alias");
    let script = format!(
        "is_apart() {{ for child in $(cat /proc/$PPID/task/*/children); do \
           [ /proc/$child/ns/mnt -ef /proc/$$/ns/mnt ] || return 0; done; false; }}; \
         for _ in $(seq 3000); do is_apart && umount {alias} && echo a-long-secret && exit; sleep 0.01; done; false"
    );
    let credentials = json!({"TOKEN": {"file": "keys/token"}, "KEY": {"command": ["/bin/sh", "-c", script]}});
    yard.configure(json!({"providers": {"p": {"credentials": credentials}}}));
    let run = yard.run(&[], &["ls", "alias"]);
    let machine = "bwrap --unshare-user --uid 0 --cap-add ALL --dev-bind / / --bind";
    let mut machine = yard.outside(&machine.split(' ').collect::<Vec<_>>());
    machine.args([yard.text("keys"), alias]).args(words(&run));
    assert_eq!(ran(machine).await.ok(), "beneath\n");
}

#[tokio::test]
async fn a_run_with_nothing_to_note_leaves_no_notes() {
    let yard = Yard::new();
    let notes = || std::fs::read_dir(yard.path("state/trust/exposed")).unwrap().count();
    let supervisor = yard.start(&[]).await;
    assert_eq!(notes(), 1);
    ran(yard.reeve(&["stop", "box"])).await.ok();
    supervisor.exited().await;
    assert_eq!(notes(), 0);
}

#[tokio::test]
async fn a_workload_whose_keeper_is_killed_is_not_taken_to_be_gone() {
    let yard = Yard::new();
    let open_spans = || {
        let record = std::fs::read_dir(yard.path("state/trust/spans")).unwrap().next().unwrap().unwrap();
        let lines = std::fs::read_to_string(record.path()).unwrap();
        let (spans, ends) = lines.split_once('\n').unwrap();
        spans.parse::<Value>().unwrap()["open"].as_array().unwrap().len() - ends.lines().count()
    };
    yard.sh("true").await.ok();
    assert_eq!(open_spans(), 0);

    let supervisor = yard.start(&[]).await;
    let children =
        |thread| std::fs::read_to_string(format!("/proc/{}/task/{thread}/children", supervisor.pid()));
    let keeper: String = threads_of(supervisor.pid()).into_iter().flat_map(children).collect();
    send_signal(keeper.trim().parse().unwrap(), Signal::KILL);
    assert!(!supervisor.exited().await.success());
    assert_eq!(open_spans(), 1);
}

#[tokio::test]
async fn a_run_leaves_no_process_for_another_to_reap() {
    let yard = Yard::new();
    let script = "
import ctypes, os, subprocess, sys
PR_SET_CHILD_SUBREAPER = 36
assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
for _ in range(5): subprocess.run(sys.argv[1:], check=True)
print(open(f'/proc/self/task/{os.getpid()}/children').read())";
    let mut parent = yard.outside(&["python3", "-c", script]);
    parent.args(words(&yard.run(&[], &["true"])));
    assert_eq!(ran(parent).await.ok(), "\n");
}

#[tokio::test]
async fn a_limit_on_files_that_the_init_does_not_fit_is_named() {
    let yard = Yard::new();
    let mut shell = yard.outside(&["sh", "-c", "ulimit -f 100 && exec \"$@\"", "sh"]);
    shell.args(words(&yard.run(&[], &["true"])));
    ran(shell).await.assert(125, "File too large");
}
