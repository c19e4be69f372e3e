//! The threat model names tests as its evidence.

use std::path::Path;

use super::{ROOT, read};

const CRATES: [&str; 8] = ["advisor", "control", "fuzz", "policies", "proxy", "sandbox", "tests/e2e", "tui"];

fn sources(folder: &Path) -> String {
    let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let text = |path: &Path| match path.extension() {
        Some(extension) if extension == "rs" => read(path),
        _ if path.ends_with("target") => String::new(),
        _ => sources(path),
    };
    entries.map(|path| text(&path)).collect()
}

#[test]
fn each_known_failure_names_tests_that_exist() {
    let code = CRATES.map(|name| sources(&Path::new(ROOT).join(name))).concat();
    let page = read("docs/threats.md");
    let tables = page.split_once("\n## Known failures").unwrap().1;
    let rows: Vec<_> =
        tables.lines().filter(|it| it.starts_with("| ") && !it.ends_with("| Tests |")).collect();
    assert!(!rows.is_empty());
    for row in rows {
        let tests: Vec<_> = row.rsplit('|').nth(1).unwrap().split('`').skip(1).step_by(2).collect();
        assert!(!tests.is_empty(), "no test is named in {row}");
        for name in tests {
            assert!(code.contains(&format!("fn {name}(")), "there is no test {name}");
        }
    }
}
