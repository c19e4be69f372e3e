//! One command in a sandbox, from outside.

mod attach;
mod terminal;

use std::io;

pub use attach::attach;
use reeve_init::channel::{Channel, Side, Stream};
use reeve_init::message::{self, End, Launch, Order, Report};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::task::JoinSet;

pub struct Session {
    pub input: Stream,
    pub output: Stream,
    pub errors: Stream,
    pub life: Life,
}

/// Dropping it hangs up on the command.
pub struct Life {
    control: Stream,
    _driver: JoinSet<io::Result<()>>,
}

impl Session {
    /// `stream` leads to the init. The sandbox ends with its main session.
    pub async fn start(
        mut stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        launch: &Launch,
        is_main: bool,
    ) -> io::Result<Self> {
        message::send(&mut stream, &Order::Session { is_main }).await?;
        let (reading, writing) = tokio::io::split(stream);
        let (channel, _, driver) = Channel::new(Side::Outside, reading, writing);
        let [mut control, input, output, errors] = [(); 4].map(|()| channel.open());
        message::send(&mut control, launch).await?;
        Ok(Session { input, output, errors, life: Life { control, _driver: JoinSet::from_iter([driver]) } })
    }
}

impl Life {
    /// Returns once the command's output has all arrived, too.
    pub async fn ended(&mut self) -> io::Result<End> {
        loop {
            if let Report::Ended(end) = message::receive(&mut self.control).await? {
                return self.control.read(&mut [0]).await.map(|_| end);
            }
        }
    }
}
