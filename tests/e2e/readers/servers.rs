//! One small application on servers of different makes. Each keeps a journal of what its handlers were made to do.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpStream;

use super::wire::{Case, Way};
use crate::support::{Process, Rig, eventually, programs};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Make {
    Nginx,
    /// With GraphQL Yoga, Jayson and the TypeScript MCP SDK.
    Express,
    /// With the Python MCP SDK.
    Starlette,
}

pub(super) struct Server {
    pub(super) address: String,
    make: Make,
    _process: Process,
    folder: Rig,
}

/// One line of a journal.
#[derive(Debug, Deserialize)]
pub(super) struct Deed {
    /// The tag of the request that led to it.
    pub(super) case: String,
    pub(super) host: String,
    pub(super) did: String,
    /// What the handler acted on, as its framework parsed it.
    pub(super) given: Value,
}

impl Server {
    pub(super) async fn start(make: Make) -> Self {
        let folder = Rig::new();
        for file in ["files/public/readme", "files/public/secret", "files/private/key", "journal.jsonl"] {
            folder.write(file, "");
        }
        let announced = async |command: &mut Command| {
            let process = Process::spawn(command.current_dir(folder.path("")));
            (process.listening().await, process)
        };
        let (address, _process) = match make {
            Make::Nginx => nginx(&folder).await,
            Make::Express => announced(&mut programs::script("reader")).await,
            Make::Starlette => {
                let mut python = Command::new(programs::installed("python/.venv/bin/python"));
                announced(python.arg(programs::installed("python/reader.py"))).await
            }
        };
        Server { address, make, _process, folder }
    }

    /// nginx writes a line only after it has answered, so this waits for that of one last request.
    pub(super) async fn deeds(&self) -> Vec<Deed> {
        Case::new("GET", "/profile").send(Way::Direct, &self.address, "last").await;
        let journal = eventually("the journal's last line", async || {
            let journal = std::fs::read_to_string(self.folder.path("journal.jsonl")).unwrap();
            (journal.contains(r#""last""#) && journal.ends_with('\n')).then_some(journal)
        });
        let mut deeds: Vec<Deed> =
            journal.await.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        deeds.retain(|deed| deed.case != "last");
        // nginx leaves the decoding of a query's values to whatever uses them.
        for deed in deeds.iter_mut().filter(|deed| self.make == Make::Nginx && deed.did != "file") {
            deed.given = percent_decode_str(deed.given.as_str().unwrap()).decode_utf8_lossy().into();
        }
        deeds
    }
}

/// It cannot pick a port. On an address that no other test binds, one that was just free stays so.
async fn nginx(folder: &Rig) -> (String, Process) {
    let address = TcpListener::bind("127.0.0.2:0").unwrap().local_addr().unwrap().to_string();
    folder.write("nginx.conf", include_str!("nginx.conf").replace("ADDRESS", &address));
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/nginx/usr/sbin/nginx");
    let program = [own, "/usr/sbin/nginx".into()].into_iter().find(|it| it.exists());
    let mut command = Command::new(program.unwrap_or("nginx".into()));
    let process = Process::spawn(command.arg("-p").arg(folder.path("")).args(["-c", "nginx.conf"]));
    eventually("nginx to listen", async || TcpStream::connect(&address).await.ok()).await;
    (address, process)
}
