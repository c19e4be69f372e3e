//! The manual as a whole.

use std::path::Path;

use super::{ROOT, pages, read};

const EXPECTED: [&str; 13] = [
    "approvals",
    "architecture",
    "backends",
    "config",
    "contributing",
    "getting-started",
    "installing",
    "openshell",
    "operating",
    "policy",
    "prover",
    "sandbox",
    "tui",
];

/// The lines that are not code.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2).flat_map(str::lines)
}

fn links(page: &str) -> impl Iterator<Item = &str> {
    prose(page).flat_map(|line| line.split("](").skip(1)).filter_map(|rest| Some(rest.split_once(')')?.0))
}

/// As GitHub makes them of headings.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    prose(page).filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    })
}

#[test]
fn the_index_lists_every_page_and_no_topic_lacks_one() {
    let readme = read("README.md");
    let index: Vec<_> = links(readme.split_once("\n## The manual\n").unwrap().1).collect();
    let present = pages().into_iter().skip(1).map(|page| page.file_stem().unwrap().display().to_string());
    for name in present.chain(EXPECTED.map(Into::into)) {
        assert!(index.contains(&format!("docs/{name}.md").as_str()), "the README's index lacks {name}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in links(&read(&page)).filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !anchors(&read(&target)).any(|it| it == anchor) {
                broken.push(format!("{}: {link}", page.strip_prefix(Path::new(ROOT)).unwrap().display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
