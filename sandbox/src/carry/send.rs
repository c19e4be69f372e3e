//! Copies a view into a sandbox: the granted files, without anything that is hidden or holds a secret.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reeve_init::carry::{self, Body, Item, MAX_PIECE};
use reeve_init::message;
use reeve_init::plan::{Cover, Entry, View};
use rustix::fs::FileType;

use super::bounds::{self, Bounds, Files};
use super::disk::{self, Content, Hasher, State};
use super::{Original, Remarks, Tally, explained, incoming};
use crate::{Layout, Secrets, Spec};

/// A secret that begins in one piece of a file is seen whole, unless it is longer than this.
const LOOKAHEAD: usize = 64 << 10;
const MAX_DEPTH: usize = 256;

/// All that is to be copied in.
pub(crate) struct Cargo {
    view: View,
    bounds: Bounds,
    secrets: Secrets,
}

struct Sender<'a, W> {
    to: W,
    cargo: &'a Cargo,
    hidden: Files,
    /// The entries of the view, and the folders on the way to them, that have been sent.
    placed: BTreeSet<PathBuf>,
    sent: BTreeMap<PathBuf, State>,
    tally: Tally,
    remarks: Remarks,
}

impl Cargo {
    pub(crate) fn new(view: View, spec: &Spec, layout: &Layout) -> Self {
        Cargo { view, bounds: Bounds::of(layout, &spec.workdir), secrets: spec.secrets.clone() }
    }

    /// The places that must be mounts of their own for the view to hold, parents first, and whether each is writable.
    pub(crate) fn mounts(&self) -> BTreeMap<PathBuf, bool> {
        let mut mounts = BTreeMap::<PathBuf, bool>::new();
        let around = |mounts: &BTreeMap<PathBuf, bool>, place: &Path| {
            place.ancestors().find_map(|above| mounts.get(above).copied())
        };
        for (place, entry) in &self.view.entries {
            let writable = match entry {
                Entry::Bind { writable, .. } => *writable,
                Entry::Scratch { .. } => true,
                Entry::Sealed | Entry::Folder | Entry::File(_) => false,
                Entry::Link(_) => continue,
            };
            if writable || around(&mounts, place) != Some(false) {
                mounts.insert(place.clone(), writable);
            }
        }
        // A mount would follow a symlink. Whatever becomes of one inside, it is not copied back.
        let is_mountable =
            |place: &Path| place.symlink_metadata().is_ok_and(|it| it.is_dir() || it.is_file());
        for (place, cover) in self.view.covers.iter().filter(|(place, _)| is_mountable(place)) {
            if around(&mounts, place) == Some(true) {
                mounts.insert(place.clone(), *cover == Cover::Pin);
            }
        }
        mounts
    }

    /// Returns once the other end has it all, with what the operator should be told.
    pub(crate) fn send(self, mut stream: &UnixStream) -> io::Result<(Original, Vec<String>)> {
        let sent = self.write(BufWriter::with_capacity(super::BUFFER, stream)).map_err(explained)?;
        let answer: Result<(), String> = message::receive_blocking(&mut stream).map_err(explained)?;
        answer.map(|()| sent).map_err(io::Error::other)
    }

    pub(super) fn write(self, to: impl Write) -> io::Result<(Original, Vec<String>)> {
        let folder = File::open(&self.bounds.workdir)?;
        let enter = |way: &Path| {
            way.iter().try_fold(folder.try_clone()?, |above, name| disk::open_folder(&above, name))
        };
        let harbour =
            self.bounds.harbour().map(|way| enter(way).map(|it| (way.to_owned(), it))).transpose()?;
        let (placed, sent, tally, mut remarks): (_, _, _, Remarks) = Default::default();
        for (way, name) in harbour
            .iter()
            .flat_map(|(way, it)| incoming::remove_abandoned(it).into_iter().map(move |name| (way, name)))
        {
            remarks.add(format!(
                "{} holds files of an earlier run that never took their places",
                way.join(name).display()
            ));
        }
        let hidden = self.bounds.hidden_files();
        let mut sender = Sender { to, cargo: &self, hidden, placed, sent, tally, remarks };
        self.view.entries.iter().try_for_each(|(place, entry)| sender.entry(place, entry))?;
        sender.item(&Item::End)?;
        sender.to.flush()?;
        let Sender { sent, remarks, .. } = sender;
        Ok((Original { folder, harbour, bounds: self.bounds, sent }, remarks.finish()))
    }
}

impl<W: Write> Sender<'_, W> {
    fn entry(&mut self, place: &Path, entry: &Entry) -> io::Result<()> {
        let way: Vec<_> = place.ancestors().skip(1).filter(|above| above.parent().is_some()).collect();
        for above in way.into_iter().rev() {
            if self.placed.insert(above.into()) {
                self.item(&Item::Folder { path: inside(above), mode: 0o755 })?;
            }
        }
        self.placed.insert(place.into());
        let path = inside(place);
        match entry {
            Entry::Bind { source, .. } => {
                let (parent, name) =
                    source.parent().zip(source.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
                self.copy(&disk::reach(parent)?, name, place, 0)
            }
            Entry::Scratch { mode } => self.item(&Item::Folder { path, mode: *mode }),
            Entry::Sealed | Entry::Folder => self.item(&Item::Folder { path, mode: 0o755 }),
            Entry::Link(target) => self.item(&Item::Link { path, target: target.into() }),
            Entry::File(text) => {
                self.item(&Item::File {
                    path,
                    mode: 0o644,
                    modified: carry::since_1970(Ok(SystemTime::now())),
                })?;
                carry::send_bytes(&mut self.to, text.as_bytes())?;
                carry::end_body(&mut self.to, Body::Whole)
            }
        }
    }

    fn copy(&mut self, parent: &File, name: &OsStr, place: &Path, depth: usize) -> io::Result<()> {
        let found = match disk::stat(parent, name) {
            Ok(Some(found)) => found,
            Ok(None) => return Ok(()),
            Err(error) => return self.withhold(place, false, Some(&error)),
        };
        let (kind, mode, path) = (disk::kind(&found), disk::mode(&found), inside(place));
        if self.cargo.bounds.hides(place) || self.hidden.has(&found) {
            return self.withhold(place, kind.is_dir(), None);
        }
        // What is judged must be what was opened, and the name may have been given to another file meanwhile.
        let opened =
            |file: io::Result<File>| match rustix::fs::fstat(file.as_ref().map_err(ToString::to_string)?) {
                Ok(now) if !self.hidden.has(&now) => file.map_err(|error| error.to_string()),
                _ => Err("it was replaced as it was read".to_owned()),
            };
        match kind {
            FileType::Symlink => {
                let target = disk::link(parent, name)?;
                self.note(place, State { content: Content::Link(target.clone()), mode });
                self.item(&Item::Link { path, target: target.into() })
            }
            FileType::RegularFile => match opened(disk::open_file(parent, name)) {
                Ok(file) => self.file(file, place, mode),
                Err(why) => self.withhold(place, false, Some(&why)),
            },
            FileType::Directory if depth == MAX_DEPTH => self.withhold(place, true, Some(&"it is too deep")),
            FileType::Directory => match opened(disk::open_folder(parent, name)) {
                Ok(folder) => self.folder(&folder, place, mode, depth),
                Err(why) => self.withhold(place, true, Some(&why)),
            },
            _ if depth == 0 => self.withhold(place, false, Some(&"it is not a file or a folder")),
            _ => Ok(()),
        }
    }

    fn folder(&mut self, folder: &File, place: &Path, mode: u32, depth: usize) -> io::Result<()> {
        self.item(&Item::Folder { path: inside(place), mode })?;
        self.note(place, State { content: Content::Folder, mode });
        for name in disk::names(folder)?.iter().filter(|name| !bounds::is_incoming(name.as_ref())) {
            let (below, entries) = (place.join(name), &self.cargo.view.entries);
            // The view's own entry for it comes later.
            if entries.binary_search_by(|(entry, _)| entry.cmp(&below)).is_err() {
                self.copy(folder, name, &below, depth + 1)?;
            }
        }
        Ok(())
    }

    fn file(&mut self, mut file: File, place: &Path, mode: u32) -> io::Result<()> {
        let modified = carry::since_1970(file.metadata()?.modified());
        self.item(&Item::File { path: inside(place), mode, modified })?;
        let (mut hasher, mut window) = (Hasher::new(), Vec::new());
        loop {
            let room = MAX_PIECE + LOOKAHEAD - window.len();
            let is_last = (&mut file).take(room as u64).read_to_end(&mut window)? < room;
            if self.cargo.secrets.are_in(&window) {
                self.remarks
                    .add(format!("{} is not copied in: it holds a secret of the config's", place.display()));
                return carry::end_body(&mut self.to, Body::Withheld);
            }
            let piece = &window[..if is_last { window.len() } else { MAX_PIECE }];
            self.tally.add(0, piece.len())?;
            hasher.update(piece);
            carry::send_bytes(&mut self.to, piece)?;
            if is_last {
                self.note(place, State { content: hasher.finish(), mode });
                return carry::end_body(&mut self.to, Body::Whole);
            }
            window.drain(..MAX_PIECE);
        }
    }

    /// Sends an empty stand-in that cannot be opened. It is not noted, so nothing that is done to it comes back.
    fn withhold(
        &mut self,
        place: &Path,
        is_folder: bool,
        why: Option<&dyn std::fmt::Display>,
    ) -> io::Result<()> {
        why.inspect(|why| self.remarks.add(format!("{} is not copied in: {why}", place.display())));
        if is_folder {
            return self.item(&Item::Folder { path: inside(place), mode: 0 });
        }
        self.item(&Item::File { path: inside(place), mode: 0, modified: Default::default() })?;
        carry::end_body(&mut self.to, Body::Withheld)
    }

    fn item(&mut self, item: &Item) -> io::Result<()> {
        self.tally.add(1, 0)?;
        message::send_blocking(&mut self.to, item)
    }

    fn note(&mut self, place: &Path, state: State) {
        if state.content == Content::Folder {
            self.placed.insert(place.into());
        }
        self.sent
            .extend(place.strip_prefix(&self.cargo.bounds.workdir).ok().map(|path| (path.into(), state)));
    }
}

fn inside(place: &Path) -> std::ffi::OsString {
    place.strip_prefix("/").unwrap_or(place).into()
}
