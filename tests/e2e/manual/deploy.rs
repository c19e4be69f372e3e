//! The files of deploy/, held against the program that they start.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use super::{as_json, offline, read};
use crate::policy::run;
use crate::support::{Identity, Process, Rig};

const APPLIANCE: &str = "deploy/kubernetes/appliance";

/// As the kubelet does it: each name is a link through `..data`, which is swapped in one step.
fn project(volume: &Path, version: &str, files: &[(&str, &str)]) {
    fs::create_dir_all(volume.join(version)).unwrap();
    for (name, text) in files {
        fs::write(volume.join(version).join(name), text).unwrap();
        if !volume.join(name).is_symlink() {
            symlink(format!("..data/{name}"), volume.join(name)).unwrap();
        }
    }
    symlink(version, volume.join("..next")).unwrap();
    fs::rename(volume.join("..next"), volume.join("..data")).unwrap();
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
}

#[tokio::test]
async fn the_pods_command_serves_its_volumes_on_its_ports_and_follows_an_edit() {
    let shipped = |name: &str| read(format!("{APPLIANCE}/{name}"));
    let manifests = shipped("gateway.yaml");
    let set = manifests.split("\n---\n").find(|it| it.contains("kind: StatefulSet")).unwrap();
    let container = as_json("the StatefulSet", set)["spec"]["template"]["spec"]["containers"][0].take();

    let rig = Rig::new();
    let inside = |path: &Value| rig.path(&path.as_str().unwrap()[1..]);
    let volume = |name| inside(&named(&container["volumeMounts"], name)["mountPath"]);
    let port = |name| &named(&container["ports"], name)["containerPort"];
    let Identity { certificate, key, .. } = Identity::issue(&["reeve.reeve-gateway.svc"]);
    let (certificate, key) = (certificate.pem(), key.serialize_pem());
    let secrets = [("tls.crt", &*certificate), ("tls.key", &*key), ("ci-bot.token", "a-long-enough-token")];
    project(&volume("secrets"), "..1", &secrets);
    let (config, policy) = (shipped("reeve.yaml"), shipped("policy.yaml"));
    project(&volume("config"), "..1", &[("reeve.yaml", &config), ("policy.yaml", &policy)]);

    let [command, flag, path] = &container["args"].as_array().unwrap()[..] else { panic!("{container}") };
    let mut serve = offline(&rig);
    let reeve = Process::spawn(serve.args([command, flag].map(|it| it.as_str().unwrap())).arg(inside(path)));
    assert_eq!(reeve.listening().await, format!("https://0.0.0.0:{}", port("agents")));
    assert_eq!(reeve.logged("metrics are at ").await, format!("http://0.0.0.0:{}/metrics", port("metrics")));

    project(&volume("config"), "..2", &[("reeve.yaml", &config), ("policy.yaml", "version: 1")]);
    reeve.logged("reloaded").await;
}

#[test]
fn the_unit_is_restarted_after_a_secrets_store_was_down() {
    let rig = Rig::new();
    rig.configure(&[], json!({"providers": {"vault": {"credentials": {"KEY": {"command": ["false"]}}}}}));
    rig.policy("");
    let ran = run(&rig, "serve --listen 127.0.0.1:0 --config reeve.yaml", &[]);
    assert!(ran.code != 0 && format!("{ran:?}").contains("the command for `KEY` failed"), "{ran:?}");

    let unit = read("deploy/systemd/reeve.service");
    let setting = |key: &str| unit.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    assert_eq!(setting("Restart"), Some("on-failure"));
    let mut given_up_on = setting("RestartPreventExitStatus").unwrap_or_default().split(' ');
    assert!(given_up_on.all(|status| status != ran.code.to_string()));
    // By default systemd also gives up after five starts in ten seconds.
    assert!(setting("RestartSec").unwrap().parse::<u32>().unwrap() > 10 / 5);
}
