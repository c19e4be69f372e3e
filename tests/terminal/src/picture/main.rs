//! Runs a program in a pseudo-terminal, types at it, and prints its screen as SVG. `make picture` uses it.

mod svg;

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, bail};
use reeve_terminal::Terminal;

const USAGE: &str = "usage: reeve-picture COLUMNSxROWS [wait:TEXT | press:KEYS]... -- PROGRAM [ARGUMENT]...";
/// After each step, for the screen to come to rest.
const REST: Duration = Duration::from_millis(1200);

fn main() -> anyhow::Result<()> {
    let mut words = std::env::args().skip(1);
    let size = words.next().context(USAGE)?;
    let (columns, rows) = size.split_once('x').context(USAGE)?;
    let steps: Vec<_> = words.by_ref().take_while(|word| word != "--").collect();
    let mut command = Command::new(words.next().context(USAGE)?);
    let mut terminal = Terminal::run(command.args(words), columns.parse()?, rows.parse()?)?;
    for step in &steps {
        match step.split_once(':') {
            Some(("wait", text)) => drop(terminal.wait_for(text)?),
            Some(("press", keys)) => terminal.press(keys)?,
            _ => bail!(USAGE),
        }
        std::thread::sleep(REST);
    }
    write!(std::io::stdout(), "{}", svg::Picture(terminal.screen()))?;
    // Interrupted and not killed, so that it can tidy up.
    terminal.press("\x03")?;
    terminal.exited().map(drop)
}
