//! A shell inside, started from a shell in a real pseudo-terminal.

use reeve_terminal::Terminal;

use super::yard::{Yard, on_every_backend};

on_every_backend!(a_shell_is_resized_interrupted_and_suspended_and_the_terminal_restored);

/// The operator's shell, at its prompt.
fn shell(yard: &Yard) -> Terminal {
    // A terminal starts its command as the tests' own user.
    let id = yard.id.map(|id| id.to_string());
    let user = id.as_deref().map_or(Vec::new(), |id| vec!["reeve-attempt", "as", id]);
    let mut bash = yard.outside(&[&user[..], &["bash", "--norc", "--noediting"]].concat());
    let terminal = Terminal::run(bash.env("PS1", "outside> "), 200, 60).unwrap();
    terminal.wait_for("outside> ").unwrap();
    terminal
}

/// Types a line, and waits for what must not be in the line itself.
fn enter(terminal: &Terminal, line: &str, answer: &str) {
    terminal.press(&format!("{line}\n")).unwrap();
    terminal.wait_for(answer).unwrap();
}

async fn a_shell_is_resized_interrupted_and_suspended_and_the_terminal_restored(yard: Yard) {
    let terminal = shell(&yard);
    let run = yard.run(&["--env", "PS1=inside>"], &["bash", "--norc"]);
    let words = [run.get_program()].into_iter().chain(run.get_args());
    let run = words.map(|word| format!("'{}' ", word.display())).collect::<String>();
    enter(
        &terminal,
        &format!("modes=$(stty -g); {run}; [ $modes = $(stty -g) ] && echo restored-$((6 * 7))"),
        "\ninside>",
    );
    enter(&terminal, "stty size", "60 200");
    terminal.resize(150, 50).unwrap();
    enter(&terminal, "until stty size | grep '^50 '; do sleep 0.05; done", "50 150");

    enter(&terminal, "sh -c 'echo first-$((1 + 1)); exec sleep 100'", "first-2");
    enter(&terminal, "\x03echo status-$?", "status-130");
    enter(&terminal, "sh -c 'echo second-$((1 + 1)); read line; echo got-$line'", "second-2");
    terminal.press("\x1a").unwrap();
    terminal.wait_for("Stopped").unwrap();
    enter(&terminal, "fg\nword", "got-word");
    enter(&terminal, "exit", "restored-42");
}

#[test]
fn ctrl_z_suspends_the_whole_run_and_fg_resumes_it() {
    let yard = Yard::new();
    let terminal = shell(&yard);
    enter(&terminal, "reeve run -- sh -c 'echo ready-$((1 + 1)); read line; echo got-$line'", "ready-2");
    terminal.press("\x1a").unwrap();
    terminal.wait_for("Stopped").unwrap();
    enter(&terminal, "echo outside-$((2 + 2))", "outside-4");
    enter(&terminal, "fg\nword", "got-word");
}
