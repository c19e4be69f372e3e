//! Makes a sandbox's changes in the working folder. Nothing that it says is trusted.
//!
//! A path is changed only if it is within the bounds, and still holds what was sent in. So nothing is overwritten or
//! removed that the workload has not seen. A file that cannot take its place is set aside, and not lost.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Gid, Mode, RenameFlags, Stat, Uid};
use rustix::io::Errno;

use super::bounds::{self, Files, INCOMING};
use super::disk::{self, Content, State};
use super::incoming::{self, Change, Landing, Turn};
use super::{Original, Remarks, explained};

const SET_ASIDE: &str = "reeve-set-aside-";
const CHANGED_HERE: &str = "it was changed here meanwhile, or was never copied in";

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

struct Applier<'a> {
    original: &'a mut Original,
    fixed: Files,
    landing: Option<Landing<'a>>,
    remarks: Remarks,
    /// Every file so far is in its place, or is set aside.
    has_kept_all: bool,
}

/// A name in an open folder, and what is there now.
struct Spot<'p> {
    parent: File,
    name: &'p OsStr,
    found: Option<(Stat, State)>,
}

impl Original {
    /// Returns what the operator should be told. After an error, nothing has been changed.
    pub(crate) fn bring_back(self, stream: &UnixStream) -> io::Result<Vec<String>> {
        self.merge(&mut BufReader::with_capacity(super::BUFFER, stream)).map_err(explained)
    }

    pub(super) fn merge(mut self, from: &mut impl Read) -> io::Result<Vec<String>> {
        let workdir = self.folder.try_clone()?;
        let harbour = self.harbour.as_ref().map(|(_, folder)| folder.try_clone()).transpose()?;
        let (changes, landing) = incoming::receive(from, harbour.as_ref())?;
        landing.as_ref().map(Landing::secure).transpose()?;
        let _turn = Turn::at(&workdir);
        let fixed = self.bounds.fixed_files();
        let mut applier =
            Applier { original: &mut self, fixed, landing, remarks: Remarks::default(), has_kept_all: true };
        let mut links = Vec::new();
        for (number, (path, change), is_last) in in_order(&changes) {
            let applied = match is_last && !applier.has_kept_all {
                true => Err("it may have been moved to a file that is not copied back".into()),
                false => applier.apply(path, change, number),
            };
            match (applied, change) {
                (Ok(()), Change::To(State { content: Content::Link(target), .. })) => {
                    links.push((path, target))
                }
                (Ok(()), _) => {}
                (Err(why), _) => applier.give_up(path, change, number, &why.to_string()),
            }
        }
        applier.landing.iter().filter(|_| applier.has_kept_all).for_each(Landing::release);
        applier.check_again(links);
        Ok(applier.remarks.finish())
    }
}

/// Each change with its number, and whether it comes last: a removal does, unless it makes way for something else.
fn in_order(changes: &[(PathBuf, Change)]) -> Vec<(usize, &(PathBuf, Change), bool)> {
    let paths = |is_gone| {
        let those = changes.iter().filter(move |(_, change)| matches!(change, Change::Gone) == is_gone);
        those.map(|(path, _)| path.as_path()).collect::<HashSet<_>>()
    };
    let replaced = &paths(true) & &paths(false);
    let is_last = |(path, change): &(PathBuf, Change)| {
        matches!(change, Change::Gone) && !path.ancestors().any(|above| replaced.contains(above))
    };
    let mut all: Vec<_> = changes.iter().enumerate().map(|(number, it)| (number, it, is_last(it))).collect();
    all.sort_by_key(|(.., is_last)| *is_last);
    all
}

impl Applier<'_> {
    fn apply(&mut self, path: &Path, change: &Change, number: usize) -> Outcome {
        let new = match change {
            Change::Unknown(why) => return Err(why.as_str().into()),
            Change::Gone => None,
            Change::To(new) => Some(new),
        };
        let was = self.original.sent.get(path).cloned();
        if new.is_none() && was.is_none() {
            return Ok(());
        } else if path.iter().any(|name| bounds::is_incoming(name.as_ref())) {
            return Err("that name is Reeve's".into());
        }
        self.original.bounds.admit(path, new.is_some_and(|new| new.content == Content::Folder))?;
        let spot = self.find(path)?;
        let content = |state: Option<&State>| state.map(|state| state.content.clone());
        let now = spot.found.as_ref().map(|(_, state)| state);
        let (is_as_sent, is_as_wanted) =
            (content(now) == content(was.as_ref()), content(now) == content(new));
        // A mode that only this side has changed stays as it is here.
        let mode = |new: &State| {
            now.filter(|_| was.as_ref().is_none_or(|it| it.mode == new.mode)).unwrap_or(new).mode
        };
        match new {
            None if is_as_wanted => {}
            None if is_as_sent => spot.remove()?,
            // Only its mode or its time has changed inside, and here it has become something else.
            Some(new) if !is_as_wanted && content(was.as_ref()).as_ref() == Some(&new.content) => {
                return Ok(());
            }
            Some(new @ State { content: Content::Folder, .. }) if is_as_wanted => {
                let folder = disk::open_folder(&spot.parent, spot.name)?;
                if Some(mode(new)) != now.map(|now| now.mode) {
                    fs::fchmod(folder, folder_mode(new.mode))?;
                }
            }
            Some(State { content: Content::Folder, mode }) if now.is_none() => {
                fs::mkdirat(&spot.parent, spot.name, folder_mode(*mode))?
            }
            Some(State { content: Content::Link(_), .. }) if is_as_wanted => return Ok(()),
            Some(State { content: Content::Link(target), .. }) if is_as_sent => {
                self.original
                    .bounds
                    .admit_link(path, target)
                    .map_err(|why| format!("{why} ({})", target.display()))?;
                fs::symlinkat(target, self.landed()?, number.to_string())?;
                spot.replace_with(self.landed()?, number)?;
            }
            Some(new @ State { content: Content::File(_), .. }) if is_as_sent || is_as_wanted => {
                let file = disk::open_file(self.landed()?, number.to_string().as_ref())?;
                if let Some((old, _)) = &spot.found {
                    // Only root can, and only root could otherwise take a file from its owner.
                    let _ =
                        fs::fchown(&file, Some(Uid::from_raw(old.st_uid)), Some(Gid::from_raw(old.st_gid)));
                }
                let is_file = now.is_some_and(|now| matches!(now.content, Content::File(_)))
                    && was.as_ref().is_none_or(|was| matches!(was.content, Content::File(_)));
                fs::fchmod(&file, disk::permissions(if is_file { mode(new) } else { new.mode }))?;
                spot.replace_with(self.landed()?, number)?;
            }
            _ => return Err(CHANGED_HERE.into()),
        }
        if new.is_none() {
            self.original.sent.remove(path);
        }
        Ok(())
    }

    fn landed(&self) -> io::Result<&File> {
        self.landing.as_ref().map(|landing| &landing.folder).ok_or(io::ErrorKind::NotFound.into())
    }

    fn find<'p>(&self, path: &'p Path) -> Outcome<Spot<'p>> {
        let (way, name) = path.parent().zip(path.file_name()).ok_or("it has no name")?;
        let mut parent = self.original.folder.try_clone()?;
        for step in way {
            parent = disk::open_folder(&parent, step)
                .map_err(|error| format!("its folder cannot be entered: {error}"))?;
            self.fixed.admit(&fs::fstat(&parent)?)?;
        }
        let Some(found) = disk::stat(&parent, name)? else { return Ok(Spot { parent, name, found: None }) };
        self.fixed.admit(&found)?;
        let state = disk::state(&parent, name, &found)?;
        Ok(Spot { parent, name, found: Some((found, state)) })
    }

    fn give_up(&mut self, path: &Path, change: &Change, number: usize, why: &str) {
        let shown = path.display();
        let remark = match change {
            Change::Gone => format!("{shown} is not removed: {why}"),
            Change::To(State { content: Content::File(_), .. }) => match self.set_aside(path, number) {
                Ok(place) => {
                    format!("{shown} is not copied back: {why}. The workload's is {}", place.display())
                }
                Err(error) => {
                    self.has_kept_all = false;
                    format!(
                        "{shown} is not copied back: {why}. It cannot be set aside ({error}), and is left as {INCOMING}*/{number}"
                    )
                }
            },
            _ => format!("{shown} is not copied back: {why}"),
        };
        self.remarks.add(remark);
    }

    fn set_aside(&self, path: &Path, number: usize) -> Outcome<PathBuf> {
        let landing = self.landing.as_ref().ok_or("it has not come")?;
        let (harbour, _) = self.original.harbour.as_ref().ok_or("no folder is writable")?;
        let place = harbour.join(format!("{SET_ASIDE}{}", landing.id)).join(path);
        let (way, name) = place.parent().zip(place.file_name()).ok_or("it has no name")?;
        let mut parent = self.original.folder.try_clone()?;
        for step in way {
            fs::mkdirat(&parent, step, Mode::RWXU)
                .or_else(|it| if it == Errno::EXIST { Ok(()) } else { Err(it) })?;
            parent = disk::open_folder(&parent, step)?;
        }
        Spot { parent, name, found: None }.replace_with(&landing.folder, number)?;
        Ok(place)
    }

    /// A symlink that was harmless when it was made may now lead elsewhere, through one that was made after it.
    fn check_again(&mut self, mut links: Vec<(&PathBuf, &PathBuf)>) {
        let is_new = |(path, target): &(&PathBuf, &PathBuf)| {
            self.original.sent.get(*path).is_none_or(|was| was.content != Content::Link((*target).clone()))
        };
        links.retain(is_new);
        let judged =
            links.iter().map(|(path, target)| (path, target, self.original.bounds.admit_link(path, target)));
        let astray: Vec<_> =
            judged.filter_map(|(path, target, verdict)| Some((path, target, verdict.err()?))).collect();
        for (path, target, why) in astray {
            let is_ours = |spot: &Spot<'_>| {
                spot.found.as_ref().is_some_and(|(_, it)| it.content == Content::Link((*target).clone()))
            };
            drop(self.find(path).ok().filter(is_ours).map(|spot| spot.remove()));
            self.remarks.add(format!("{} is not copied back: {why} ({})", path.display(), target.display()));
        }
    }
}

impl Spot<'_> {
    /// Reading a large file takes a while, in which its owner may have saved it again.
    fn is_untouched(&self) -> Outcome {
        match (&self.found, disk::stat(&self.parent, self.name)?) {
            (None, None) => Ok(()),
            (Some((before, _)), Some(after)) if disk::is_same(before, &after) => Ok(()),
            _ => Err(CHANGED_HERE.into()),
        }
    }

    fn remove(&self) -> Outcome {
        self.is_untouched()?;
        let is_folder = self.found.as_ref().is_some_and(|(_, state)| state.content == Content::Folder);
        match fs::unlinkat(
            &self.parent,
            self.name,
            if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() },
        ) {
            Err(Errno::NOTEMPTY | Errno::EXIST) => Err("it still holds files".into()),
            removed => Ok(removed?),
        }
    }

    fn replace_with(&self, landing: &File, number: usize) -> Outcome {
        self.is_untouched()?;
        let flags = if self.found.is_none() { RenameFlags::NOREPLACE } else { RenameFlags::empty() };
        match fs::renameat_with(landing, number.to_string(), &self.parent, self.name, flags) {
            // Some disks have no such flag.
            Err(Errno::INVAL) => Ok(fs::renameat(landing, number.to_string(), &self.parent, self.name)?),
            renamed => Ok(renamed?),
        }
    }
}

/// What it holds must still be put into it.
fn folder_mode(mode: u32) -> Mode {
    disk::permissions(mode) | Mode::RWXU
}
