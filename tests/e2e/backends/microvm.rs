//! The MicroVM, under software emulation.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::json;

use crate::sandbox::yard::{Fence, SECRET, User, Yard, ran};
use crate::support::{Process, eventually, is_running, until};

fn yard() -> Option<Yard> {
    Yard::of(User::Ordinary, Fence::MicroVm)
}

/// The QEMU that a supervisor has started.
async fn qemu_of(supervisor: &Process) -> u32 {
    eventually("QEMU", async || supervisor.descendants_with("-kernel").into_iter().min()).await
}

#[tokio::test]
async fn the_host_and_not_the_guest_keeps_what_is_shared_to_the_policy() {
    let Some(yard) = yard() else { return };
    let files = ["work/.env", "work/private/a", "work/kept", "work/open", "readable/a", "unseen/a"];
    files.iter().for_each(|name| drop(yard.write(name, "words")));
    yard.write("work/token", SECRET);
    yard.configure(json!({"providers": {"p": {"credentials": {"TOKEN": {"file": "work/token"}}}}}));
    let barriers = "  deny: ['${workdir}/.env', '${workdir}/private']\n  protect: ['${workdir}/kept']";
    yard.policy_granting(&[&yard.path("readable"), &yard.path("state")], barriers);
    let supervisor = yard.start(&[]).await;

    // Root in the guest can ask QEMU for anything in this folder. Root here can do no less than QEMU.
    let qemu = qemu_of(&supervisor).await;
    let root = PathBuf::from(format!("/proc/{qemu}/root"));
    let shared = |name: &str| root.join(format!(".reeve/share{}", yard.text(name)));
    assert_eq!(fs::read_to_string(shared("readable/a")).unwrap(), "words");
    for hidden in ["work/.env", "work/private/a", "work/token", "unseen/a", "state/ca/authority.pem", "token"]
    {
        assert!(yard.path(hidden).exists() && fs::read(shared(hidden)).is_err(), "{hidden}");
        assert!(!root.join(&yard.text(hidden)[1..]).exists(), "{hidden}");
    }
    for fixed in ["work/kept", "readable/a", "readable/new"] {
        assert_eq!(
            fs::write(shared(fixed), "").unwrap_err().kind(),
            ErrorKind::ReadOnlyFilesystem,
            "{fixed}"
        );
    }
    fs::write(shared("work/open"), "changed").unwrap();
    assert_eq!(yard.exec(&["cat", "open"]).await.ok(), "changed");

    // A cover that an editor knocks off is put back.
    fs::rename(yard.write("work/new", "other words"), yard.path("work/.env")).unwrap();
    until("the cover", || fs::read(shared("work/.env")).is_err()).await;
    yard.exec(&["cat", ".env"]).await.assert(1, "Permission denied");

    let devices = |table: String| {
        table.lines().filter_map(|it| Some(it.split_once(':')?.0.trim().to_owned())).collect::<Vec<_>>()
    };
    assert_eq!(devices(fs::read_to_string(format!("/proc/{qemu}/net/dev")).unwrap()), ["lo"]);
    assert_eq!(devices(yard.exec(&["cat", "/proc/net/dev"]).await.ok()), ["lo"]);
}

#[tokio::test]
async fn a_guest_has_its_own_kernel_and_limits_and_shares_files_both_ways() {
    let Some(yard) = yard() else { return };
    let supervisor = yard.start(&["--memory", "64m", "--pids", "20"]).await;
    let sh = async |script| yard.exec(&["sh", "-c", script]).await;
    let release = sh("uname -r").await.ok();
    let sandbox = &yard.status().await["sandboxes"][0];
    let detail = format!("Linux {} by software emulation, with 258 MiB", release.trim());
    assert!(
        sandbox["backend"] == "microvm" && sandbox["protections"].to_string().contains(&detail),
        "{sandbox}"
    );
    let boot = "/proc/sys/kernel/random/boot_id";
    assert_ne!(yard.exec(&["cat", boot]).await.ok(), fs::read_to_string(boot).unwrap());
    let clock: u64 = sh("date +%s").await.ok().trim().parse().unwrap();
    assert!(clock.abs_diff(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()) < 60);

    assert_eq!(sh("cat /proc/self/cgroup").await.ok(), "0::/workload\n");
    let total: u64 = sh("head -n 1 /proc/meminfo | tr -cd 0-9").await.ok().parse().unwrap();
    assert!((128 << 10..258 << 10).contains(&total), "{total}");
    // It fills its group with pages that the kernel can drop, though the guest has room for them all.
    let filling = "cat /usr/bin/* 2>/dev/null | head -c 100M | wc -c; grep 'ctive(file)' /proc/meminfo";
    let counts = sh(filling).await.ok();
    let counts: Vec<u64> = counts.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert!(counts[0] == 100 << 20 && (32 << 10..70 << 10).contains(&(counts[1] + counts[2])), "{counts:?}");

    // The file is still open in the guest when the host reads it, and when the host changes it.
    let script = "exec 3>>log; echo guest >&3; until grep -q host log; do sleep 0.1; done; echo again >&3";
    let host = async {
        until("the guest's line", || fs::read(yard.path("work/log")).is_ok_and(|it| it == b"guest\n")).await;
        fs::write(yard.path("work/log"), "guest\nhost\n").unwrap();
    };
    tokio::join!(sh(script), host).0.ok();
    assert_eq!(yard.read("work/log"), "guest\nhost\nagain\n");
    assert_eq!(yard.path("work/log").metadata().unwrap().uid(), yard.path("work").metadata().unwrap().uid());

    let forking = sh("for i in $(seq 40); do sleep 100 & done").await;
    assert!(forking.code != 0 && forking.stderr.contains("fork"), "{forking:?}");
    let qemu = qemu_of(&supervisor).await;
    ran(yard.reeve(&["stop", "box"])).await.ok();
    assert_eq!((supervisor.exited().await.code(), is_running(qemu)), (Some(143), false));
}

#[tokio::test]
async fn qemu_ends_with_an_interrupted_boot_a_killed_supervisor_or_the_time_limit() {
    let Some(yard) = yard() else { return };
    for (signal, is_started) in [(Signal::INT, false), (Signal::KILL, false), (Signal::KILL, true)] {
        let supervisor = match is_started {
            true => yard.start(&[]).await,
            false => Process::spawn(&mut yard.run(&[], &["sleep", "600"])),
        };
        let qemu = qemu_of(&supervisor).await;
        supervisor.signal(signal);
        assert_eq!(supervisor.exited().await.code(), (signal == Signal::INT).then_some(130));
        until("QEMU to end", || !is_running(qemu)).await;
    }
    ran(yard.run(&["--timeout", "1s"], &["sleep", "600"])).await.assert(124, "its time ran out");
}

#[tokio::test]
async fn a_tar_with_no_libc_is_the_root_and_the_policy_governs_it() {
    let Some(yard) = Yard::of(User::Root, Fence::MicroVm) else { return };
    ["etc/private", "app/kept", "var/ungranted"]
        .iter()
        .for_each(|it| drop(yard.write(&format!("tree/{it}"), "words")));
    let pack = "cd ../tree && mkdir -p usr/bin && cp $(command -v busybox) usr/bin && ln -s usr/bin bin && \
        for name in sh cat ls; do ln -s busybox bin/$name; done && tar -cf ../root.tar .";
    ran(yard.outside(&["sh", "-c", pack])).await.ok();
    yard.policy("  read_write: [/app]\n  deny: [/etc/private]\n  protect: [/app/kept]");
    let script = "ls /usr; cat /app/kept; echo >/app/new && echo made >made
        cat /etc/private; cat /var/ungranted; echo >/app/kept; echo >/bin/new";
    let run = ran(yard.run(&["--image", "../root.tar"], &["sh", "-c", script])).await;
    for refused in ["private': Permission", "ungranted': Permission", "kept: Read-only", "new: Permission"] {
        run.assert(1, refused);
    }
    assert_eq!((&*run.stdout, &*yard.read("work/made")), ("bin\nwords", "made\n"));
    let kept = fs::read_dir(yard.path("state/microvm/images")).unwrap().next().unwrap().unwrap().path();
    assert!(kept.join("app/kept").exists() && !kept.join("app/new").exists());
}

#[tokio::test]
async fn an_engines_image_is_the_root_with_its_variables() {
    for engine in [Fence::Docker, Fence::Podman] {
        let Some(yard) = Yard::of(User::Ordinary, engine).and_then(|_| yard()) else { continue };
        // A machine that has this engine, and not the other.
        let only = r#"mkdir ../only && cd ../only && ln -s "$(command -v qemu-system-x86_64)" . &&
            printf '#!/bin/sh\nPATH=%s exec %s "$@"' "$PATH" "$0" >"$0" && chmod +x "$0""#;
        ran(yard.outside(&["sh", "-c", only, engine.backend()])).await.ok();
        let from = |image| {
            let mut run =
                yard.run(&["--image", image], &["sh", "-c", "echo $FROM_THE_IMAGE; readlink /bin/sh"]);
            run.env("PATH", format!("{}:{}", yard.text("bin"), yard.text("only")));
            ran(run)
        };
        assert_eq!(from("localhost/reeve-busybox").await.ok(), "reeve-busybox\nbusybox\n");
        let remains = fs::read_dir(yard.path("state/microvm/unpacking").join(engine.backend()));
        assert_eq!(remains.unwrap().count(), 0);
        from("localhost/absent").await.assert(125, "has no image localhost/absent");
    }
}

#[tokio::test]
async fn doctor_boots_a_guest() {
    let Some(yard) = yard() else { return };
    let doctor = ran(yard.reeve(&["doctor", "--backend", "microvm"])).await.ok();
    for said in ["by software emulation", "with microvm, namespaces, user, landlock, seccomp"] {
        assert!(doctor.contains(said), "{doctor}");
    }
}

#[tokio::test]
async fn what_is_missing_or_cannot_be_kept_stops_the_run_with_the_fix() {
    let Some(yard) = yard() else { return };
    let touch = |flags| yard.run(flags, &["touch", "ran"]);
    let with = |name, value: &str| {
        let mut run = touch(&[]);
        run.env(name, value);
        ran(run)
    };
    with("PATH", &yard.text("bin")).await.assert(125, "help: install QEMU");
    with("REEVE_MICROVM_ACCEL", "fast").await.assert(125, "set it to `kvm` or `tcg`");
    ran(touch(&["--image", "./absent.tar"])).await.assert(125, "cannot unpack ./absent.tar");
    ran(touch(&["--image", "../policy.yaml"])).await.assert(125, "an uncompressed tar");

    let _socket = UnixListener::bind(yard.path("socket")).unwrap();
    yard.policy(&format!("  unix_sockets: [{}]", yard.text("socket")));
    ran(touch(&[])).await.assert(125, "cannot reach the host's sockets");
    yard.policy("");

    yard.write("state/microvm/vmlinuz", "no kernel");
    ran(touch(&[])).await.assert(125, "the guest did not boot with software emulation: qemu");
    let newer = yard.write("state/microvm/kernel.json", r#"{"version": 2}"#);
    ran(touch(&[])).await.assert(125, "a newer Reeve wrote");
    ran(yard.reeve(&["microvm", "prepare", "--from", "/"])).await.assert(1, "a newer Reeve wrote");
    fs::remove_file(newer).unwrap();
    ran(touch(&[])).await.assert(125, "help: run `reeve microvm prepare`");
    assert!(!yard.path("work/ran").exists());

    let Some(yard) = self::yard().map(|yard| yard.lacking("namespaces")) else { return };
    ran(yard.run(&[], &["true"])).await.assert(125, "QEMU must be confined");
}

#[tokio::test]
async fn prepare_says_what_is_wrong_with_a_kernel() {
    let yard = Yard::new();
    let prepare = async |from| ran(yard.reeve(&["microvm", "prepare", "--from", from])).await;
    prepare("absent").await.assert(2, "cannot read absent");
    prepare(".").await.assert(1, "found no kernel");
    for (release, said) in
        [("6.1.0-9", "needs Linux 6.8, and this is 6.1.0-9"), ("6.12.1-cloud", "has no `9pnet`")]
    {
        yard.write(&format!("work/boot/vmlinuz-{release}"), "");
        let built_in = "virtio.ko\nvirtio_ring.ko\nvirtio_mmio.ko\nvirtio_console.ko\nnetfs.ko";
        yard.write(&format!("work/lib/modules/{release}/modules.builtin"), built_in);
        prepare(".").await.assert(1, said);
    }
    assert!(!yard.path("state/microvm/kernel.json").exists());
}
