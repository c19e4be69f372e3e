//! Telling a failure that will pass by itself from one that needs a person.

use std::io;

use rustix::io::Errno;

/// Whether an error's text blames a lack of descriptors, memory or processes. Only text is left of a cause that has
/// come through a diagnostic or a proof.
pub fn tells_of_shortage(error: &str) -> bool {
    let shortages = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::AGAIN];
    shortages.into_iter().any(|errno| error.contains(&io::Error::from(errno).to_string()))
}
