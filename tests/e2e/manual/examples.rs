//! Every YAML example of the manual, loaded as what it is.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use base64::prelude::*;
use serde_json::Value;

use super::{ROOT, as_json, offline, pages, read};
use crate::policy::run;
use crate::support::{Process, Rig};

const APPLIANCE: &str = "deploy/kubernetes/appliance/reeve.yaml";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Config,
    Policy,
    /// For `policy test`, on the page's first policy.
    Cases,
    /// Of a GitHub workflow.
    Steps,
}

pub(super) struct Example {
    /// `docs/config.md:5`
    pub place: String,
    /// With the `version` that an excerpt leaves out.
    pub text: String,
    pub kind: Kind,
}

/// In the order of their pages, and then the config that is shipped for Kubernetes.
pub(super) fn examples() -> Vec<Example> {
    let policy_keys = run(&Rig::new(), "policy schema", &[]).json()["properties"].take();
    let mut examples = Vec::new();
    let mut add = |place: String, text: String| {
        let written = as_json(&place, &text);
        let kind = match written.as_object() {
            Some(map) if map.keys().all(|key| policy_keys.get(key).is_some()) => Kind::Policy,
            Some(_) => Kind::Config,
            None if written[0].get("uses").is_some() => Kind::Steps,
            None => Kind::Cases,
        };
        let is_excerpt = written.is_object() && written.get("version").is_none();
        examples.push(Example { place, text: if is_excerpt { text + "version: 1\n" } else { text }, kind });
    };
    for page in pages() {
        let text = read(&page);
        let lines: Vec<_> = text.lines().collect();
        for (at, fence) in lines.iter().enumerate().filter(|(_, it)| it.trim() == "```yaml") {
            let indent = fence.find('`').unwrap();
            let block = lines[at + 1..].iter().take_while(|line| line.trim() != "```");
            let block = block.map(|line| line.get(indent..).unwrap_or_default().to_owned() + "\n");
            add(format!("{}:{}", page.strip_prefix(ROOT).unwrap().display(), at + 1), block.collect());
        }
    }
    add(APPLIANCE.into(), read(APPLIANCE));
    examples
}

/// An example with no language on its fence would go untested.
#[test]
fn every_block_says_what_it_is() {
    for page in pages() {
        for block in read(&page).split("```").skip(1).step_by(2) {
            let language = block.lines().next().unwrap();
            let known = ["console", "json", "rust", "sh", "text", "toml", "yaml"];
            assert!(known.contains(&language), "{}: {block}", page.display());
        }
    }
}

#[test]
fn every_policy_loads_and_every_case_holds() {
    let (rig, mut first) = (Rig::new(), BTreeMap::new());
    for Example { place, text, kind } in examples() {
        let page = place.split(':').next().unwrap().to_owned();
        let command = match kind {
            Kind::Config | Kind::Steps => continue,
            Kind::Cases => {
                rig.write("first.yaml", &first[&page]);
                "policy test --policy first.yaml"
            }
            Kind::Policy => {
                first.entry(page).or_insert(text.clone());
                for include in as_json(&place, &text)["include"].as_array().into_iter().flatten() {
                    rig.write(include.as_str().unwrap(), "version: 1");
                }
                "policy validate --strict"
            }
        };
        rig.write("example.yaml", text);
        let ran = run(&rig, command, &["example.yaml"]);
        assert_eq!(ran.code, 0, "{place}: {ran:?}");
    }
    assert!(first.contains_key("README.md"));
}

#[test]
fn every_step_of_a_workflow_fits_the_action() {
    let inputs = as_json("action.yml", &read("action.yml"))["inputs"].take();
    let steps: Vec<_> = examples().into_iter().filter(|example| example.kind == Kind::Steps).collect();
    assert!(!steps.is_empty());
    for Example { place, text, .. } in steps {
        let given = as_json(&place, &text)[0]["with"].take();
        assert!(given.as_object().unwrap().keys().all(|key| inputs.get(key).is_some()), "{place}");
        for (name, input) in inputs.as_object().unwrap() {
            assert!(input["required"] != true || given.get(name).is_some(), "{place} lacks {name}");
        }
    }
}

#[tokio::test]
async fn every_config_is_served() {
    let configs: Vec<_> = examples().into_iter().filter(|example| example.kind == Kind::Config).collect();
    assert!(configs[0].place.starts_with("README.md"));
    for Example { place, text, .. } in configs {
        let (rig, mut config) = (Rig::new(), as_json(&place, &text));
        let mut serve = offline(&rig);
        serve.args(["serve", "--config", "reeve.yaml"]);
        rig.issue_certificate();
        supply(&mut config, &rig, &mut serve);
        rig.write("reeve.yaml", config.to_string());
        println!("{place}");
        Process::spawn(&mut serve).listening().await;
    }
}

/// Makes the files, variables and programs that a config names, and points it at them.
fn supply(config: &mut Value, rig: &Rig, serve: &mut Command) {
    let Some(map) = config.as_object_mut() else { return };
    let pointer = map.get("json").and_then(Value::as_str).map(str::to_owned);
    for (key, value) in map {
        let name = Path::new(value.as_str().or(value[0].as_str()).unwrap_or_default()).file_name();
        let Some(name) = name.map(|name| name.display().to_string()) else {
            supply(value, rig, serve);
            continue;
        };
        let secret = match name.to_lowercase().contains("url") {
            true => "https://secret.test/a-long-secret".into(),
            false => BASE64_STANDARD.encode(format!("a long enough secret for {name}")),
        };
        let mut file = |text: &str| *value = rig.write(&name, text).to_str().into();
        match key.as_str() {
            "policy" | "boundary" | "sandbox" if name != "none" => file("version: 1"),
            "profile" => file("id: example"),
            "file" => file(&pointer.as_deref().map_or(secret.clone(), |at| holding(secret, at))),
            "cert" | "key" => *value = format!("{key}.pem").into(),
            "upstream_ca" => *value = "ca.pem".into(),
            "cwd" => *value = ".".into(),
            "env" => drop(serve.env(name, secret)),
            "command" => {
                let program = rig.write_program(&format!("bin/{name}"), format!("#!/bin/sh\necho {secret}"));
                value[0] = program.to_str().into();
            }
            _ => {}
        }
    }
}

/// JSON with this secret at this pointer.
fn holding(secret: String, pointer: &str) -> String {
    let wrap = |inner, step| Value::from_iter([(step, inner)]);
    pointer[1..].rsplit('/').fold(Value::from(secret), wrap).to_string()
}
