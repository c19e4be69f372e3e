//! `--requests`: a line of JSON in, a line of JSON out, so that a program can hold a conversation.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use reeve_policies::files::Folders;
use reeve_policies::{Policy, RequestData, Source};

use crate::failure::Failure;
use crate::output;

/// Room for the largest body that is inspected, with every byte escaped.
const MAX_LINE_BYTES: usize = 128 << 20;

pub(super) fn answer(path: &Path, policy: &Policy, folders: Folders<'_>) -> Result<(), Failure> {
    let unreadable = |error| Failure::input(format_args!("cannot read {}: {error}", path.display()));
    let mut input: Box<dyn BufRead> = match path == Path::new("-") {
        true => Box::new(io::stdin().lock()),
        false => Box::new(BufReader::new(File::open(path).map_err(unreadable)?)),
    };
    // PowerShell writes UTF-16, which cannot be split into lines before it is decoded.
    if matches!(
        input.fill_buf().map_err(unreadable)?,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, ..] | [0, ..]
    ) {
        let mut bytes = Vec::new();
        input.take(Source::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        let source = Source::decode(path.display().to_string(), &bytes).map_err(Failure::input)?;
        input = Box::new(Cursor::new(source.text().to_owned()));
    }
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        match input.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line).map_err(unreadable)? {
            0 => break,
            MAX_LINE_BYTES => {
                return Err(Failure::input(format_args!(
                    "{}: line {number} is over {} MiB",
                    path.display(),
                    MAX_LINE_BYTES >> 20
                )));
            }
            _ => {}
        }
        let request = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !request.is_empty() {
            output::json(&RequestData::decide_json(request, policy, folders))?;
        }
    }
    Ok(())
}
