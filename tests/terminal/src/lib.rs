//! Runs a program in a pseudo-terminal, types at it, and reads its screen as a terminal would show it.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use parking_lot::{Condvar, Mutex};
use pty_process::Size;
use pty_process::blocking::Pty;
pub use vt100::Screen;

/// Far above what anything takes on a loaded machine.
const DEADLINE: Duration = Duration::from_secs(120);

/// The program is the terminal's session leader. Dropping this kills it.
pub struct Terminal {
    child: Child,
    shared: Arc<Shared>,
}

struct Shared {
    pty: Pty,
    display: Mutex<vt100::Parser<Happenings>>,
    changed: Condvar,
}

#[derive(Default)]
struct Happenings {
    bells: usize,
    /// Within a synchronized update, which a terminal does not show until it ends.
    is_drawing: bool,
    is_closed: bool,
}

impl vt100::Callbacks for Happenings {
    fn audible_bell(&mut self, _: &mut Screen) {
        self.bells += 1;
    }

    fn unhandled_csi(
        &mut self,
        _: &mut Screen,
        mark: Option<u8>,
        _: Option<u8>,
        modes: &[&[u16]],
        verb: char,
    ) {
        if let (Some(b'?'), [[2026]], 'h' | 'l') = (mark, modes, verb) {
            self.is_drawing = verb == 'h';
        }
    }
}

impl Terminal {
    /// Takes the command's program, arguments, environment and folder.
    pub fn run(command: &Command, columns: u16, rows: u16) -> anyhow::Result<Self> {
        let (pty, pts) = pty_process::blocking::open()?;
        pty.resize(Size::new(rows, columns))?;
        let mut inside = pty_process::blocking::Command::new(command.get_program()).args(command.get_args());
        inside = inside.env("TERM", "xterm-256color").env_remove("NO_COLOR");
        for (name, value) in command.get_envs() {
            inside = match value {
                Some(value) => inside.env(name, value),
                None => inside.env_remove(name),
            };
        }
        if let Some(folder) = command.get_current_dir() {
            inside = inside.current_dir(folder);
        }
        let display =
            vt100::Parser::new_with_callbacks(cells(rows)?, cells(columns)?, 0, Happenings::default());
        let shared = Arc::new(Shared { pty, display: Mutex::new(display), changed: Condvar::new() });
        let terminal = Terminal { child: inside.spawn(pts)?, shared: shared.clone() };
        std::thread::spawn(move || shared.show_output());
        Ok(terminal)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn press(&self, keys: &str) -> anyhow::Result<()> {
        Ok((&self.shared.pty).write_all(keys.as_bytes())?)
    }

    pub fn resize(&self, columns: u16, rows: u16) -> anyhow::Result<()> {
        self.shared.display.lock().set_size(cells(rows)?, cells(columns)?);
        Ok(self.shared.pty.resize(Size::new(rows, columns))?)
    }

    pub fn screen(&self) -> Screen {
        self.shared.display.lock().screen().clone()
    }

    /// The screen's text, a line for each row.
    pub fn text(&self) -> String {
        text_of(self.shared.display.lock().screen())
    }

    pub fn bells(&self) -> usize {
        self.shared.display.lock().callbacks().bells
    }

    /// Returns the screen's text as soon as `needle` is in it.
    pub fn wait_for(&self, needle: &str) -> anyhow::Result<String> {
        self.wait_for_screen(needle, |screen| text_of(screen).contains(needle))
    }

    /// Returns the screen's text as soon as `is_met`. An error names `what`.
    pub fn wait_for_screen(&self, what: &str, is_met: impl Fn(&Screen) -> bool) -> anyhow::Result<String> {
        self.wait_until(what, |display| !display.callbacks().is_drawing && is_met(display.screen()))
    }

    /// Waits until `needle` is on the screen and starts in bold.
    pub fn wait_for_bold(&self, needle: &str) -> anyhow::Result<String> {
        self.wait_for_screen(&format!("{needle}, in bold"), |screen| {
            screen.rows(0, u16::MAX).zip(0..).any(|(text, row)| {
                let column = text.split_once(needle).map(|(before, _)| before.chars().count() as u16);
                column.and_then(|column| screen.cell(row, column)).is_some_and(vt100::Cell::bold)
            })
        })
    }

    /// Waits for the program to end, and for all that it wrote.
    pub fn exited(&mut self) -> anyhow::Result<ExitStatus> {
        self.wait_until("the end", |display| display.callbacks().is_closed)?;
        Ok(self.child.wait()?)
    }

    fn wait_until(
        &self,
        what: &str,
        is_met: impl Fn(&vt100::Parser<Happenings>) -> bool,
    ) -> anyhow::Result<String> {
        let (deadline, mut display) = (Instant::now() + DEADLINE, self.shared.display.lock());
        while !is_met(&display) {
            if display.callbacks().is_closed
                || self.shared.changed.wait_until(&mut display, deadline).timed_out()
            {
                bail!("{what:?} did not come. The screen is:\n{}", text_of(display.screen()));
            }
        }
        Ok(text_of(display.screen()))
    }
}

impl Shared {
    fn show_output(&self) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = (&self.pty).read(&mut buffer) {
            self.display.lock().process(&buffer[..length]);
            self.changed.notify_all();
        }
        self.display.lock().callbacks_mut().is_closed = true;
        self.changed.notify_all();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn cells(count: u16) -> anyhow::Result<NonZeroU16> {
    NonZeroU16::new(count).context("a terminal needs a row and a column")
}

fn text_of(screen: &Screen) -> String {
    screen.rows(0, u16::MAX).collect::<Vec<_>>().join("\n")
}
