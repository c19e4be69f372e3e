//! For a program that is not sandboxed: hides Reeve's own files from it, and changes nothing else.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use reeve_init::plan::Cover;
use rustix::fs::{Access, access};

use super::covers::Covers;
use super::{probe, program};
use crate::Guarded;
use crate::trail::Trail;

pub struct Shield;

impl Shield {
    /// Why this host cannot shield a program, if it cannot.
    pub fn obstacle() -> Option<&'static str> {
        static TRIED: LazyLock<Result<String, String>> = LazyLock::new(|| probe::try_in_init("covers"));
        TRIED.as_ref().err().map(String::as_str)
    }

    /// The words to put before a command. Only a child of this process can run them.
    pub fn prefix(guarded: &Guarded) -> io::Result<Vec<OsString>> {
        let mut covers = Covers::default();
        let files = guarded.fixed.iter().map(|path| (path, !path.is_dir()));
        for (path, hides) in guarded.secret.iter().map(|path| (path, true)).chain(files) {
            let trail = Trail::of(path);
            covers.add(&trail.real, if hides { Cover::Hide } else { Cover::ReadOnly });
            if trail.real.exists() {
                covers.pin_trail(&trail, |folder: &Path| access(folder, Access::WRITE_OK).is_ok());
            }
        }
        Ok(vec![program::path()?.into(), "shield".into(), serde_json::to_string(&covers.into_list())?.into()])
    }
}
