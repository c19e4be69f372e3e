//! Moving, filtering, searching and pausing, and the bounds on what is kept.

use ratatui::crossterm::event::MouseEventKind;
use reeve_control::Verdict;

use super::Desk;
use super::samples::decision;
use crate::link::Update;

#[test]
fn a_pause_holds_the_rows_and_not_the_counts() {
    let mut desk = Desk::busy(80, 24);
    desk.press("p").decide([decision(9, Verdict::Deny, "PUT", "/late")]);
    desk.shows("4 denied").lacks("/late").press("p").shows("┃ PUT /late");
}

#[test]
fn a_filter_applies_as_it_is_typed_and_to_what_comes_later() {
    let mut desk = Desk::busy(80, 24);
    desk.press("fPULLS").shows("1 of 5").lacks("/issues").press("\r");
    desk.decide([decision(9, Verdict::Allow, "GET", "/pulls/9"), decision(10, Verdict::Allow, "GET", "/x")]);
    desk.shows("2 of 7").press("fz").shows("No row passes").press("\x1b").shows("2 of 7");
    desk.press("\x1b").shows("/issues");
}

#[test]
fn a_filter_finds_the_subject_that_a_row_shows() {
    let (mut desk, mut theirs) = (Desk::busy(80, 24), decision(9, Verdict::Allow, "GET", "/x"));
    (theirs.event.subject, theirs.event.binary) = (Some("grace".into()), None);
    desk.decide([theirs]);
    desk.press("fgrace").shows("1 of 6");
}

#[test]
fn a_search_goes_back_from_the_newest() {
    let mut desk = Desk::busy(80, 24);
    desk.press("/acme\r").shows("┃ GET /repos/acme/app/pulls").press("N").shows("┃ DELETE /repos/acme/app");
    desk.press("/nothing\r").shows("Not found: nothing");
}

#[test]
fn the_mouse_picks_scrolls_and_turns() {
    let mut desk = Desk::busy(80, 24);
    desk.click("DELETE").shows("┃ DELETE").point(MouseEventKind::ScrollDown, "DELETE").shows("┃ GET");
    desk.point(MouseEventKind::ScrollDown, "┃ GET").shows("▲ 1 more line");
    desk.click("Servers").shows("Instances and their servers").press("\t").shows("coder");
}

#[test]
fn a_flood_is_counted_in_full_and_kept_in_part() {
    let mut desk = Desk::new(80, 24, true);
    desk.decide((0..12_000).map(|seq| decision(seq, Verdict::Deny, "GET", &format!("/n{seq}"))));
    desk.tell(Update::Missed(7)).shows("12,000 denied").shows("7 missed").shows("10,000 of 10,000");
    desk.press("3").shows("1 of 1,000");

    let long = "x".repeat(1 << 20);
    desk.press("1").decide((0..40).map(|seq| decision(seq, Verdict::Allow, "GET", &long)).chain([decision(
        40,
        Verdict::Allow,
        "GET",
        "/",
    )]));
    desk.shows(" 8 of 8 ");
}

#[test]
fn an_instance_that_falls_silent_is_named_until_it_goes() {
    let mut desk = Desk::busy(80, 24);
    desk.tell(Update::Queue(Err("the store is newer".into()))).shows("cannot show its queue");
    desk.tell(Update::Silent("timed out".into())).shows("instance 5f2c81d09a4e does not answer");
    desk.tell(Update::Gone).lacks("does not answer").shows("/issues/2");
}
