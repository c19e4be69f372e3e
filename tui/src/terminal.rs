//! The real terminal: taking it over, reading it, and giving it back whatever happens.

use std::io::{self, BufWriter, Stdout, Write};
use std::sync::Once;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, Event,
};
use ratatui::crossterm::terminal::{
    self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
};
use ratatui::crossterm::{cursor, execute, queue};
use ratatui::{Frame, Terminal};
use tokio::sync::mpsc;

const MAX_INPUTS: usize = 1024;
/// How soon the reading thread notices that the screen has closed.
const POLL: Duration = Duration::from_millis(50);
/// Holds a whole frame, so that the terminal gets it in one piece.
const FRAME_BYTES: usize = 256 << 10;

/// Something that the operator did, and when: it may be handled much later.
pub(crate) type Input = (Event, Instant);

pub(crate) struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    inputs: mpsc::Receiver<io::Result<Input>>,
    reading: Option<JoinHandle<()>>,
}

impl Screen {
    pub(crate) fn open() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
            }));
        });
        let terminal =
            Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(FRAME_BYTES, io::stdout())))?;
        let (sender, inputs) = mpsc::channel(MAX_INPUTS);
        let mut screen = Screen { terminal, inputs, reading: None };
        terminal::enable_raw_mode()?;
        // A paste arrives as one event, so its letters are never taken for keys.
        execute!(io::stdout(), EnterAlternateScreen, EnableMouseCapture, EnableBracketedPaste)?;
        screen.reading = Some(std::thread::Builder::new().name("input".into()).spawn(move || read(&sender))?);
        Ok(screen)
    }

    pub(crate) async fn input(&mut self) -> io::Result<Input> {
        self.inputs.recv().await.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
    }

    pub(crate) fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        // A terminal that knows these shows a frame whole, and never one row's keys under another's detail.
        queue!(self.terminal.backend_mut(), BeginSynchronizedUpdate)?;
        self.terminal.draw(draw)?;
        execute!(self.terminal.backend_mut(), EndSynchronizedUpdate)
    }

    /// Forgets what is on the screen, so that the next frame is drawn whole.
    pub(crate) fn clear(&mut self) -> io::Result<()> {
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    pub(crate) fn ring(&mut self) -> io::Result<()> {
        self.terminal.backend_mut().write_all(b"\x07")
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.inputs.close();
        // A terminal that has hung up can keep the thread in a read, and has nothing to give back.
        if let Some(reading) = self.reading.take().filter(|_| io::IsTerminal::is_terminal(&io::stdin())) {
            let _ = reading.join();
        }
        restore();
    }
}

fn read(inputs: &mpsc::Sender<io::Result<Input>>) {
    while !inputs.is_closed() {
        let input = match event::poll(POLL) {
            Ok(false) => continue,
            Ok(true) => event::read().map(|event| (event, Instant::now())),
            Err(error) => Err(error),
        };
        let _ = inputs.blocking_send(input);
    }
}

/// Errors are dropped: there is nowhere left to show them.
fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(false) {
        let _ = execute!(
            io::stdout(),
            DisableBracketedPaste,
            DisableMouseCapture,
            LeaveAlternateScreen,
            cursor::Show
        );
        let _ = terminal::disable_raw_mode();
    }
}
