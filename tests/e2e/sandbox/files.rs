//! `deny`, `protect`, the private home and the user.

use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixListener;

use serde_json::json;

use super::yard::{Fence, User, Yard, ran};
use crate::support::{eventually, words};

#[tokio::test]
async fn what_would_run_outside_is_protected_and_what_is_created_is_named() {
    let yard = Yard::ordinary();
    yard.write("work/.git/config", "[core]");
    yard.write("work/.git/hooks/pre-commit", "true");
    for refused in ["echo >.git/config", "echo >.git/hooks/pre-push", "rm -r .git/hooks", "mv .git .old"] {
        assert_ne!(yard.sh(refused).await.code, 0, "{refused}");
    }
    assert_eq!(yard.read("work/.git/config") + &yard.read("work/.git/hooks/pre-commit"), "[core]true");

    let created = yard.sh("echo >.git/HEAD && mkdir .vscode && echo .. >.git/commondir").await;
    created.assert(0, "work/.vscode was created");
    created.assert(0, "work/.git/commondir was created");
}

#[tokio::test]
async fn a_written_deny_and_protect_hold_inside_the_working_folder_and_after_an_editor() {
    let yard = Yard::ordinary();
    ["work/.env", "work/private/key", "work/kept/a"].iter().for_each(|name| drop(yard.write(name, "words")));
    yard.policy("  deny: ['${workdir}/.env', '${workdir}/private']\n  protect: ['${workdir}/kept']");
    let _sandbox = yard.start(&[]).await;
    for refused in ["cat .env", "cat private/key", "ls private", "mv .env a", "echo >kept/a", "mv kept b"] {
        assert_ne!(yard.exec(&["sh", "-c", refused]).await.code, 0, "{refused}");
    }
    assert_eq!(yard.exec(&["cat", "kept/a"]).await.ok(), "words");

    yard.write("work/.env", "other words");
    eventually("it to be hidden again", async || (yard.exec(&["cat", ".env"]).await.code == 1).then_some(()))
        .await;
}

#[tokio::test]
async fn a_secret_that_is_rotated_in_a_readable_folder_is_never_seen() {
    let yard = Yard::ordinary();
    yard.write("keys/v1/token", "first secret");
    yard.write("keys/notes", "words");
    symlink("v1", yard.path("keys/current")).unwrap();
    yard.configure(json!({"providers": {"p": {"credentials": {"TOKEN": {"file": "keys/current/token"}}}}}));
    yard.policy_granting(&[&yard.path("keys")], "");
    let _sandbox = yard.start(&[]).await;

    yard.write("keys/v1/token", "second secret");
    yard.write("keys/v2/token", "third secret");
    symlink("v2", yard.path("keys/next")).unwrap();
    std::fs::rename(yard.path("keys/next"), yard.path("keys/current")).unwrap();
    assert_eq!(yard.exec(&["grep", "-Rh", ".", &yard.text("keys")]).await.ok(), "words\n");
}

#[tokio::test]
async fn a_secret_with_a_second_name_stops_the_run() {
    let yard = Yard::new();
    yard.configure(json!({"providers": {"p": {"credentials": {"TOKEN": {"file": "token"}}}}}));
    std::fs::hard_link(yard.path("token"), yard.path("work/copy")).unwrap();
    yard.sh("cat copy").await.assert(125, "has a hard link");

    let yard = Yard::new();
    std::fs::hard_link(yard.path("policy.yaml"), yard.path("work/copy")).unwrap();
    yard.sh("echo >>copy").await.assert(125, "has a hard link");
}

super::yard::in_every_yard!(a_secret_is_hidden_at_a_second_mount_too);

async fn a_secret_is_hidden_at_a_second_mount_too(yard: Yard) {
    ["data/keys/token", "data/notes", "alias/point"]
        .iter()
        .for_each(|name| drop(yard.write(name, "some words")));
    yard.configure(json!({"providers": {"p": {"credentials": {"TOKEN": {"file": "data/keys/token"}}}}}));
    yard.policy_granting(&[&yard.path("alias")], "");
    let run = yard.run(&[], &["sh", "-c", "cat ../alias/notes ../alias/keys/token"]);
    let mut machine =
        yard.outside(&["bwrap", "--dev-bind", "/", "/", "--bind", "../data", &yard.text("alias")]);
    machine.args(words(&run));
    let run = ran(machine).await;
    assert!(run.code == 1 && run.stdout == "some words", "{run:?}");
}

#[tokio::test]
async fn a_listed_socket_works_after_its_server_restarts() {
    let yard = Yard::ordinary();
    let path = yard.text("socket");
    let _first = UnixListener::bind(&path).unwrap();
    yard.policy(&format!("  unix_sockets: [{path}]"));
    let _sandbox = yard.start(&[]).await;
    std::fs::remove_file(&path).unwrap();
    let second = UnixListener::bind(&path).unwrap();
    yard.exec(&["reeve-attempt", "unix", &path]).await.ok();
    second.set_nonblocking(true).and_then(|()| second.accept()).unwrap();
}

#[tokio::test]
async fn root_is_told_when_the_policys_user_does_not_exist() {
    let Some(yard) = Yard::of(User::Root, Fence::Namespaces) else { return };
    yard.policy("process: { run_as_group: '4322' }\nlandlock: { compatibility: hard_requirement }");
    yard.sh("true").await.assert(125, "to the host's files it is root");
}

#[tokio::test]
async fn a_symlink_that_a_workload_left_widens_no_grant() {
    let yard = Yard::ordinary();
    yard.write("unseen/a", "words");
    yard.policy("  read_write: ['${workdir}/cache']");
    yard.sh("ln -s ../unseen cache").await.ok();
    yard.sh("cat cache/a || cat ../unseen/a").await.assert(1, "unseen is not granted");
}

#[tokio::test]
async fn a_folder_of_sockets_shows_nothing_else() {
    let yard = Yard::ordinary();
    yard.write("home/agent/key", "words");
    let _listener = UnixListener::bind(yard.path("home/agent/socket")).unwrap();
    yard.policy("  unix_sockets: [~/agent]");
    yard.sh("reeve-attempt unix ~/agent/socket && ! cat ~/agent/key").await.ok();
}

super::yard::on_every_backend!(@on_this_machine the_home_is_private_and_kept_by_name);

async fn the_home_is_private_and_kept_by_name(yard: Yard) {
    yard.write("home/.gitconfig", "granted\n");
    yard.write("home/.ssh/key", "private");
    yard.policy_granting(&["~/.gitconfig".as_ref()], "");
    let run = async |flags: &[&str]| {
        let script = "cat ~/.gitconfig ~/.ssh/key ~/note; echo kept >~/note";
        ran(yard.run(flags, &["sh", "-c", script])).await.ok()
    };
    assert_eq!(run(&["--name", "one"]).await, "granted\n");
    assert_eq!(run(&["--name", "one"]).await, "granted\nkept\n");
    for flags in [&["--name", "two"][..], &[], &[]] {
        assert_eq!(run(flags).await, "granted\n");
    }
    assert!(!yard.path("home/note").exists());
}

#[tokio::test]
async fn the_workload_is_the_policys_user() {
    for (yard, owner) in
        [(Yard::of(User::Root, Fence::Namespaces), Some(4321)), (Some(Yard::ordinary()), None)]
    {
        let Some(yard) = yard else { continue };
        std::fs::set_permissions(yard.path("work"), std::os::unix::fs::PermissionsExt::from_mode(0o777))
            .unwrap();
        yard.policy("process: { run_as_user: '4321', run_as_group: '4322' }");
        assert_eq!(yard.sh("id -u; id -g; whoami; touch made ~/own").await.ok(), "4321\n4322\nsandbox\n");
        let owner_of = |name| yard.path(name).metadata().unwrap().uid();
        assert_eq!(owner_of("work/made"), owner.unwrap_or(owner_of("work")));
    }
}

#[tokio::test]
async fn a_program_that_path_would_find_in_a_writable_folder_stops_the_run() {
    let yard = Yard::new();
    yard.configure(
        json!({"providers": {"p": {"credentials": {"TOKEN": {"command": ["echo", "a secret"]}}}}}),
    );
    yard.sh("true").await.ok();
    let mut run = yard.run(&[], &["true"]);
    run.env("PATH", format!("{}:{}:/usr/bin:/bin", yard.text("work/.venv/bin"), yard.text("bin")));
    ran(run).await.assert(125, "work/.venv/bin/echo, which Reeve would run outside the sandbox");
}
