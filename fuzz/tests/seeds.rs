//! Runs each target once on each of its seeds, among which is every input that has found a fault.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    entries.flatten().map(|entry| entry.path()).collect()
}

#[test]
fn every_target_passes_its_seeds() {
    let scratch = tempfile::tempdir().unwrap();
    let home = Path::new(env!("CARGO_MANIFEST_DIR"));
    for target in files_in(&home.join("fuzz_targets")) {
        let name = target.file_stem().unwrap();
        let seeds = files_in(&home.join("seeds").join(name));
        // Given no file, libFuzzer would run without end.
        assert!(!seeds.is_empty(), "{name:?} has no seeds");
        let program = Path::new(env!("CARGO_BIN_EXE_glob")).with_file_name(name);
        let output = Command::new(program).args(&seeds).current_dir(&scratch).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{name:?}: {said}");
        assert_eq!(said.matches("\nExecuted ").count(), seeds.len(), "{name:?}: {said}");
    }
}
