//! Which key sends which order, and when none may.

use ratatui::crossterm::event::Event;
use ratatui::style::Modifier;
use reeve_control::{Pending, Term};

use super::samples::{call, decisions, held, outside, policies, proposal};
use super::{Desk, INSTANCE};
use crate::app::Effect;
use crate::link::{Addressed, Order, Reply, STORE, Update};

fn approval(id: &str, term: Term) -> Order {
    Order::Approve { id: id.into(), token: format!("token of {id}"), term }
}

#[test]
fn each_answer_has_its_key() {
    let rule = format!("{}\n", call("a").rule.unwrap().trim_end().replacen(':', ": #", 1));
    for (keys, order) in [
        ("a", approval("a", Term::Once)),
        ("t", approval("a", Term::For { seconds: 3600 })),
        ("T15m\r", approval("a", Term::For { seconds: 900 })),
        ("A", approval("a", Term::Always)),
        ("rat last\r", Order::Reject { id: "a".into(), reason: "at last".into() }),
        ("e #\x13", Order::Amend { id: "a".into(), rule }),
    ] {
        assert_eq!(Desk::at_queue(&[call("a")]).press(keys).orders(), [order], "{keys:?}");
    }
    assert_eq!(Desk::at_queue(&[call("a")]).click("A always").orders(), [approval("a", Term::Always)]);
}

#[test]
fn what_a_calls_rule_leaves_open_is_in_sight_however_long_the_call() {
    let mut item = held("a", &"line\n".repeat(200));
    item.findings[0].code = "open_ended".into();
    item.findings[0].message = "the rule also admits more query keys".into();
    Desk::at_queue(&[item]).shows("With t or A, the rule also admits more query keys.");
}

#[test]
fn a_yes_that_the_item_does_not_take_is_not_sent() {
    assert_eq!(Desk::at_queue(&[proposal("a")]).press("a").shows("t approves it for an hour").orders(), []);
    for key in ["a", "t", "T", "A"] {
        assert_eq!(Desk::at_queue(&[outside("a")]).press(key).shows("that way: r rejects it").orders(), []);
    }
}

#[test]
fn a_key_never_lands_on_what_has_just_arrived_moved_or_changed() {
    let amended = Pending { token: "another".into(), ..proposal("a") };
    for (before, after) in [
        (vec![], vec![proposal("a")]),
        (vec![proposal("a")], vec![call("b"), proposal("a")]),
        (vec![proposal("a"), proposal("b")], vec![proposal("b")]),
        (vec![proposal("a")], vec![amended]),
    ] {
        let mut desk = Desk::at_queue(&before);
        assert_eq!(desk.queue(&after).press("A").shows("Ignored").orders(), []);
        assert_eq!(desk.settle().press("A").orders().len(), 1);

        // Nor on what has not even been drawn.
        let mut desk = Desk::at_queue(&before);
        desk.hear(INSTANCE, Update::Queue(Ok(after)));
        desk.app
            .input((Event::Key(ratatui::crossterm::event::KeyCode::Char('A').into()), desk.clock.instant));
        assert_eq!(desk.orders(), []);
    }
}

#[test]
fn what_arrives_below_disturbs_nothing() {
    let mut desk = Desk::at_queue(&[call("a")]);
    assert_eq!(desk.queue(&[call("a"), call("b")]).press("a").orders(), [approval("a", Term::Once)]);
}

#[test]
fn the_footer_shows_when_the_keys_work() {
    let mut desk = Desk::at_queue(&[]);
    let is_lit = |desk: &Desk| desk.buffer()[desk.place_of("a once")].modifier.contains(Modifier::BOLD);
    assert!(!is_lit(desk.queue(&[call("a")])));
    assert!(is_lit(desk.settle()));
}

#[test]
fn a_key_that_is_held_down_answers_one_item() {
    let mut desk = Desk::at_queue(&[call("a"), call("b")]);
    desk.press("a").reply(Ok(Reply::Done("approved once".into()))).shows("✓ approved once");
    assert_eq!(desk.press(&"a".repeat(40)).orders(), []);
}

#[test]
fn the_reason_after_an_ignored_r_approves_nothing() {
    let mut desk = Desk::at_queue(&[]);
    assert_eq!(desk.queue(&[call("a")]).press("rno, sooo big is too much").shows("Ignored").orders(), []);
}

#[test]
fn nor_do_words_that_were_meant_for_another_window() {
    assert_eq!(Desk::at_queue(&[call("a")]).press("cat notes.txt").orders(), []);
}

#[test]
fn a_paste_is_not_keys() {
    assert_eq!(Desk::at_queue(&[call("a")]).input(Event::Paste("a".into())).orders(), []);
}

#[test]
fn a_form_answers_the_item_that_it_was_opened_on() {
    let mut desk = Desk::at_queue(&[proposal("a")]);
    desk.press("T1h").queue(&[call("b"), Pending { token: "another".into(), ..proposal("a") }]);
    assert_eq!(desk.press("\r").orders(), [approval("a", Term::For { seconds: 3600 })]);
}

#[test]
fn a_long_request_is_fetched_before_it_can_be_approved() {
    let whole = held("a", &format!("{}the end", "line\n".repeat(100)));
    let mut desk = Desk::busy(80, 24);
    desk.queue(&[Pending { request: Some("line\n".into()), ..whole.clone() }]).press("w").settle();
    desk.shows("NOT SHOWN: 502 more bytes").press("a").shows("has not arrived yet");
    desk.reply(Ok(Reply::Item(whole.into()))).lacks("NOT SHOWN").shows("more lines");
    assert_eq!(
        desk.press("/the end\r").shows("┃ the end").settle().press("a").orders(),
        [approval("a", Term::Once)]
    );
}

#[test]
fn a_request_too_large_to_lay_out_says_so_wherever_it_is_scrolled() {
    Desk::at_queue(&[held("a", &"x".repeat((1 << 20) + 7))])
        .shows("Not all is shown")
        .press("/NOT SHOWN\r")
        .shows("NOT SHOWN: 7 more bytes");
}

#[test]
fn the_bell_rings_once_for_each_held_call() {
    let mut desk = Desk::busy(80, 24);
    let mut rings = |items: &[Pending]| desk.queue(items).app.effects().contains(&Effect::Ring);
    assert!(!rings(&[proposal("a")]));
    assert!(rings(&[proposal("a"), call("b")]));
    assert!(!rings(&[call("b")]));
    assert!(rings(&[call("b"), call("c")]));
    desk.shows("HELD 0:45").wait(std::time::Duration::from_secs(40)).shows("HELD 0:05");
}

#[test]
fn a_rule_from_a_denial_is_shown_and_not_approved() {
    let mut desk = Desk::busy(80, 24);
    let denial = decisions().pop().unwrap().event;
    assert_eq!(desk.settle().press("m").orders(), [Order::Draft(denial.into())]);
    desk.settle().press("m").reply(Ok(Reply::Item(proposal("a").into()))).shows("A yes adds");
    assert_eq!(desk.press("A").orders(), []);
}

#[test]
fn a_rollback_is_confirmed_first() {
    let mut desk = Desk::busy(80, 24);
    desk.press("7").reply(Ok(policies())).settle().press("u").shows("This revision is in force");
    assert_eq!(desk.settle().press("j").settle().press("u\rn").orders(), []);
    let order = Order::RollBack { policy: "/srv/app/policy.yaml".into(), revision: 1 };
    assert_eq!(desk.settle().press("uy").orders(), [order]);
}

#[test]
fn the_state_folder_answers_once_the_instance_has_gone() {
    let mut desk = Desk::at_queue(&[proposal("a")]);
    desk.hear(STORE, Update::Queue(Ok(vec![proposal("a")]))).draw().shows("Queue (1)").shows("1 instance ");
    for instance in [INSTANCE, STORE] {
        let order = Addressed { instance: instance.into(), body: approval("a", Term::Always) };
        assert_eq!(desk.settle().press("A").app.effects(), [Effect::Send(order)]);
        desk.tell(Update::Gone).shows("waiting for an instance");
    }
}
