//! Telling a failure that will pass by itself from one that needs a person.

use std::io;

use rustix::io::Errno;

const SHORTAGES: [Errno; 4] = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::AGAIN];

/// Whether the system's number for an error blames a lack of descriptors, memory or processes.
pub fn is_shortage(os_error: Option<i32>) -> bool {
    SHORTAGES.into_iter().any(|errno| os_error == Some(errno.raw_os_error()))
}

/// The same, by an error's text, which is all that is left of a cause that has come through a diagnostic.
pub fn tells_of_shortage(error: &str) -> bool {
    SHORTAGES.into_iter().any(|errno| error.contains(&io::Error::from(errno).to_string()))
}
