use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Event, StateDir};

struct Fixture {
    state: StateDir,
    log: AuditLog,
    _folder: tempfile::TempDir,
}

/// A log of `records` records, two to a file.
fn fixture(records: u64) -> Fixture {
    let folder = tempfile::tempdir().unwrap();
    let state = StateDir::new(folder.path());
    let log = AuditLog::open(&state).unwrap();
    log.set_max_file_bytes(1000);
    (1..=records).for_each(|n| log.append(&call(&format!("t{n}"))).unwrap());
    log.checkpoint().unwrap();
    Fixture { state, log, _folder: folder }
}

fn call(tool: &str) -> Event {
    Event { method: "tools/call".into(), target: Some(tool.into()), ..Event::default() }
}

impl Fixture {
    fn files(&self) -> Vec<PathBuf> {
        let names = crate::state::names_in(&self.state.audit()).unwrap();
        names
            .iter()
            .filter(|name| name.ends_with(".jsonl"))
            .map(|name| self.state.audit().join(name))
            .collect()
    }

    fn edit(&self, file: usize, change: impl FnOnce(&mut Vec<String>)) {
        let path = &self.files()[file];
        let mut lines = fs::read_to_string(path).unwrap().split_inclusive('\n').map(String::from).collect();
        change(&mut lines);
        fs::write(path, lines.concat()).unwrap();
    }

    fn report(&self) -> Report {
        verify(&self.state, false).unwrap()
    }

    #[track_caller]
    fn assert_fault(&self, seq: u64, problem: &str) {
        let fault = self.report().faults.remove(0);
        assert!(fault.seq == Some(seq) && fault.problem.contains(problem), "{fault}");
    }
}

fn targets(reader: &mut Reader) -> Vec<String> {
    std::iter::from_fn(|| reader.read().unwrap())
        .map(|entry| match entry {
            Entry::Record(record) => record.decision().unwrap().target.unwrap(),
            Entry::Unreadable { .. } => "?".into(),
        })
        .collect()
}

#[test]
fn the_chain_runs_across_files_that_only_their_owner_reads() {
    let fixture = fixture(6);
    let report = fixture.report();
    assert_eq!((report.records, report.files, report.faults.len(), report.warnings.len()), (6, 3, 0, 0));
    let mode = |path: &PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&fixture.state.audit()), mode(&fixture.files()[0])), (0o700, 0o600));
}

#[test]
fn removed_and_reordered_records_are_named() {
    let removed = fixture(6);
    removed.edit(1, |lines| drop(lines.remove(0)));
    removed.assert_fault(3, "record 4 is in its place");

    let swapped = fixture(6);
    swapped.edit(2, |lines| lines.swap(0, 1));
    swapped.assert_fault(5, "record 6 is in its place");

    let cut = fixture(6);
    cut.edit(2, |lines| drop(lines.pop()));
    cut.assert_fault(6, "wrote 6 records");
}

#[tokio::test]
async fn records_that_share_a_write_are_each_in_the_file_when_told_so_and_keep_to_its_size() {
    let fixture = fixture(0);
    fixture.log.set_max_file_bytes(3000);
    let texts = || fixture.files().into_iter().map(|file| fs::read_to_string(file).unwrap());
    let append = async |n| {
        fixture.log.append_among_others(&call(&format!("t{n}"))).await.unwrap();
        assert!(texts().any(|text| text.contains(&format!(r#""t{n}""#))));
    };
    futures_util::future::join_all((0..40).map(append)).await;
    assert!(texts().all(|text| text.len() <= 3000));
    assert_eq!(texts().map(|text| text.lines().count()).sum::<usize>(), 40);
    assert!(fixture.report().faults.is_empty());
}

#[tokio::test]
async fn a_shared_write_that_fails_fails_every_record_and_leaves_the_chain_whole() {
    let (fixture, event) = (fixture(0), call("t"));
    fs::remove_dir(fixture.state.audit()).unwrap();
    fs::write(fixture.state.audit(), "").unwrap();
    let (first, second) =
        tokio::join!(fixture.log.append_among_others(&event), fixture.log.append_among_others(&event));
    assert!(first.is_err() && second.is_err());

    fs::remove_file(fixture.state.audit()).unwrap();
    // One that is given up while it waits is written all the same.
    assert!(futures_util::FutureExt::now_or_never(fixture.log.append_among_others(&event)).is_none());
    let text = fs::read_to_string(&fixture.files()[0]).unwrap();
    assert!(text.lines().count() == 1 && text.contains(r#""seq":1,"#), "{text}");
    assert!(fixture.report().faults.is_empty());
}

#[test]
fn a_write_that_is_cut_anywhere_leaves_the_head_of_its_last_whole_line() {
    let (mut head, mut lines, mut ends) = (record::Head::empty(), String::new(), vec![(0, None)]);
    for _ in 0..3 {
        head.extend(&mut lines, "instance", record::DECISION, &record::members(&call("t")).unwrap());
        ends.push((lines.len(), Some(head.clone())));
    }
    for cut in 0..=lines.len() {
        let (_, expected) = ends.iter().rfind(|(end, _)| *end <= cut).unwrap();
        assert_eq!(&record::Head::after(&lines.as_bytes()[..cut]), expected);
    }
}

#[test]
fn a_record_sealed_anew_breaks_the_link_after_it() {
    let fixture = fixture(6);
    let members = record::members(&call("forged")).unwrap();
    fixture.edit(0, |lines| {
        lines[0].clear();
        record::Head::empty().extend(&mut lines[0], fixture.log.instance(), record::DECISION, &members);
    });
    fixture.assert_fault(2, "does not follow");
}

#[test]
fn any_missing_file_is_noticed_and_only_the_oldest_can_be_excused() {
    for (file, seq, excused) in [(0, 1, true), (1, 3, false), (2, 5, false)] {
        let fixture = fixture(6);
        fs::remove_file(&fixture.files()[file]).unwrap();
        fixture.assert_fault(seq, "missing");
        assert_eq!(verify(&fixture.state, true).unwrap().faults.is_empty(), excused);
    }
}

#[test]
fn a_torn_last_line_is_a_warning_and_writing_goes_on() {
    let fixture = fixture(1);
    let mut file = fs::OpenOptions::new().append(true).open(&fixture.files()[0]).unwrap();
    file.write_all(br#"{"version":1,"ti"#).unwrap();
    fixture.log.append(&call("t2")).unwrap();
    let report = fixture.report();
    assert_eq!((report.records, report.faults.len(), report.warnings[0].line), (2, 0, Some(2)));
    assert_eq!(targets(&mut Reader::open(&fixture.state).unwrap()), ["t1", "t2"]);
}

#[test]
fn records_outlive_the_loss_of_their_file_and_the_loss_shows() {
    let losses: [fn(&Fixture); 4] = [
        |fixture| fs::remove_file(&fixture.files()[0]).unwrap(),
        |fixture| fs::write(&fixture.files()[0], "").unwrap(),
        |fixture| fs::remove_dir_all(fixture.state.audit()).unwrap(),
        |fixture| fs::rename(fixture.state.audit(), fixture.state.run()).unwrap(),
    ];
    for lose in losses {
        let fixture = fixture(1);
        lose(&fixture);
        fixture.log.append(&call("after")).unwrap();
        assert_eq!(targets(&mut Reader::open(&fixture.state).unwrap()), ["after"]);
        fixture.assert_fault(1, "missing");
    }
}

#[test]
fn a_failed_append_leaves_no_gap() {
    let fixture = fixture(0);
    fs::remove_dir(fixture.state.audit()).unwrap();
    fs::write(fixture.state.audit(), "in the way").unwrap();
    assert!(fixture.log.append(&call("refused")).is_err() && fixture.log.error().is_some());
    fs::remove_file(fixture.state.audit()).unwrap();
    fixture.log.append(&call("allowed")).unwrap();
    assert_eq!((fixture.report().records, fixture.report().faults.len(), fixture.log.error()), (1, 0, None));
}

#[test]
fn instances_are_merged_by_time_and_followed_across_files() {
    let fixture = fixture(1);
    let other = AuditLog::open(&fixture.state).unwrap();
    let append = |log: &AuditLog, tool| {
        // Two records of the same microsecond have no order.
        std::thread::sleep(std::time::Duration::from_micros(2));
        log.append(&call(tool)).unwrap();
    };
    append(&other, "a");
    append(&fixture.log, "b");
    let mut reader = Reader::open(&fixture.state).unwrap();
    assert_eq!(targets(&mut reader), ["t1", "a", "b"]);
    append(&fixture.log, "c");
    append(&other, "d");
    append(&fixture.log, "e");
    reader.refresh().unwrap();
    assert_eq!(targets(&mut reader), ["c", "d", "e"]);
    reader.refresh().unwrap();
    assert!(targets(&mut reader).is_empty());
}

#[test]
fn threads_share_one_chain_and_a_stalled_subscriber_holds_none_up() {
    let fixture = fixture(0);
    fixture.log.set_max_file_bytes(100_000);
    let mut stalled = fixture.log.subscribe();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..500).for_each(|_| fixture.log.append(&call("t")).unwrap()));
        }
    });
    assert_eq!((fixture.report().records, fixture.report().faults.len()), (2000, 0));
    assert!(matches!(stalled.try_recv(), Err(tokio::sync::broadcast::error::TryRecvError::Lagged(_))));
}

#[test]
fn a_huge_field_is_clipped_and_a_huge_line_is_skipped() {
    let fixture = fixture(0);
    fixture.log.append(&call(&"é".repeat(1 << 20))).unwrap();
    fixture.edit(0, |lines| lines.insert(0, "x".repeat(3 << 20) + "\n"));
    let found = targets(&mut Reader::open(&fixture.state).unwrap());
    assert_eq!(found, ["?".to_owned(), "é".repeat(2048) + "[2093056 more bytes]"]);
}

#[test]
fn a_newer_format_is_named_as_such() {
    let fixture = fixture(1);
    fixture.edit(0, |lines| lines[0] = "{\"version\":2}\n".into());
    fixture.assert_fault(1, "format version 2");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_is_one_printable_line_that_reads_back(text in "(?s).{0,40}") {
        let fixture = fixture(0);
        fixture.log.append(&call(&text)).unwrap();
        let bytes = fs::read(&fixture.files()[0]).unwrap();
        prop_assert!(bytes[..bytes.len() - 1].iter().all(|byte| (b' '..=b'~').contains(byte)));
        prop_assert_eq!(targets(&mut Reader::open(&fixture.state).unwrap()), [text]);
    }

    #[test]
    fn any_changed_byte_is_caught(at in any::<prop::sample::Index>(), flip in 1..=255u8) {
        let fixture = fixture(2);
        let mut bytes = fs::read(&fixture.files()[0]).unwrap();
        *at.get_mut(&mut bytes) ^= flip;
        fs::write(&fixture.files()[0], bytes).unwrap();
        prop_assert_eq!(fixture.report().faults.len(), 1);
    }
}
