//! Against what others wrote: labelled cases, and every pair of the policies at hand.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use reeve_policies::yaml::{self, RawJson};
use reeve_policies::{Composer, Policy, Preset, Source};
use reeve_proof::{Machine, Outcome};

/// A path in the reference data beside the checkout. None without it, except in CI, which fails.
fn shared(path: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared").join(path);
    if !path.exists() {
        assert!(env::var("CI").as_deref() != Ok("true"), "{} is missing", path.display());
        // Not `eprintln!`, which the test runner would hide.
        let _ = writeln!(io::stderr(), "skipped: {} is missing", path.display());
    }
    path.exists().then_some(path)
}

fn check(candidate: Policy, boundary: Policy, machine: &Machine) -> Outcome {
    reeve_prover::check(candidate, boundary, machine, Instant::now() + Duration::from_secs(120))
}

#[test]
fn every_labelled_case_gets_its_result() {
    #[derive(serde::Deserialize)]
    struct Case {
        name: String,
        boundary: RawJson,
        candidate: RawJson,
        result: String,
    }
    let Some(path) = shared("cases/prover.yaml") else { return };
    for case in yaml::parse::<Vec<Case>>(&Source::read(&path).unwrap()).unwrap() {
        let load = |json: &RawJson| Policy::from_yaml(json.0.text()).unwrap().policy;
        let outcome = check(load(&case.candidate), load(&case.boundary), &Machine::default());
        println!("{}: {outcome}", case.name);
        assert_eq!(outcome.result(), case.result, "{}", case.name);
    }
}

#[test]
fn every_policy_is_within_itself_and_every_pair_gets_an_answer() {
    let entries = |folder| {
        shared(folder).into_iter().flat_map(|it| fs::read_dir(it).unwrap()).map(|it| it.unwrap().path())
    };
    let is_yaml = |path: &PathBuf| path.extension().is_some_and(|it| it == "yaml") && path.exists();
    let files = entries("corpus/openshell").chain(entries("cases/verdicts").map(|it| it.join("policy.yaml")));
    let mut all: Vec<_> =
        files.filter(is_yaml).map(|it| (it.display().to_string(), Composer::new(None).file(&it))).collect();
    for path in entries("corpus/openshell/profiles").filter(is_yaml) {
        let profile = reeve_policies::schema::Profile::parse(&Source::read(&path).unwrap()).unwrap();
        all.push((path.display().to_string(), Composer::new(None).profile("p", &profile)));
    }
    for preset in Preset::ALL {
        let spec = preset
            .parameter()
            .map_or(preset.name.into(), |it| format!("{}:{}", preset.name, it.to_lowercase()));
        all.push((spec.clone(), Composer::new(None).preset(&spec)));
    }
    let all: Vec<_> = all.into_iter().map(|(name, it)| (name, it.finish().unwrap().policy)).collect();

    let root = tempfile::tempdir().unwrap();
    let rooted = Machine { rootfs: Some(root.path().into()), ..Machine::default() };
    let copy = |policy: &Policy| policy.recipe().compose(None).unwrap().policy;
    for (name, candidate) in &all {
        let outcome = check(copy(candidate), copy(candidate), &Machine::default());
        assert!(outcome.is_within(), "{name}: {outcome}");
        let exported = || Policy::from_yaml(&candidate.export().unwrap()).unwrap().policy;
        assert!(
            check(exported(), copy(candidate), &Machine::default()).is_within(),
            "{name} grew in its export"
        );
        assert!(
            check(copy(candidate), exported(), &Machine::default()).is_within(),
            "{name} shrank in its export"
        );
        for (other, boundary) in &all {
            let outcome = check(copy(candidate), copy(boundary), &rooted);
            assert!(!matches!(outcome, Outcome::Undecided(_)), "{name} against {other}: {outcome}");
        }
    }
    println!("{} policies", all.len());
}
