//! `reeve demo` with a person to answer it.

use super::Operator;
use crate::support::Rig;

fn demo(rig: &Rig, flags: &[&str]) -> Operator {
    std::fs::create_dir(rig.path("tmp")).unwrap();
    Operator::of(rig.reeve(&["demo"]).args(flags).env("TMPDIR", rig.path("tmp")))
}

fn assert_ends_tidily(mut operator: Operator, rig: &Rig) {
    assert!(operator.0.exited().unwrap().success(), "{}", operator.0.text());
    operator.sees("To put Reeve in front of your own servers");
    assert_eq!(std::fs::read_dir(rig.path("tmp")).unwrap().count(), 0);
    assert!(!rig.path("state").exists());
}

#[test]
fn the_agent_does_as_the_person_answers() {
    let rig = Rig::new();
    let operator = demo(&rig, &[]);
    operator
        .sees("1 denied")
        .sees("DELETE /notes/plan")
        .sees("PROPOSAL")
        .presses("w")
        .sees("under: drafts")
        .answers("t 1 hour");
    operator.sees("on Monday").sees("HELD").presses("w").sees("team@notes.test").answers("r reject");
    operator.sees("your reason").presses("later\r").sees("later");
    operator.sees("PROPOSAL").presses("w").sees("The agent's proposal").answers("r reject");
    operator.sees("your reason").presses("never\r").sees("That is the story").presses("q");
    operator.sees("is rejected: never");
    assert_ends_tidily(operator, &rig);
}

#[test]
fn it_can_be_left_at_any_time() {
    let rig = Rig::new();
    let operator = demo(&rig, &[]);
    operator.sees("2 instances").presses("\x03");
    assert_ends_tidily(operator, &rig);
}

#[test]
fn it_can_print_in_a_terminal_too() {
    let rig = Rig::new();
    assert_ends_tidily(demo(&rig, &["--no-tui"]), &rig);
}
