//! `--requests`: a line of JSON in, a line of JSON out, so that a program can hold a conversation.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use reeve_policies::files::Folders;
use reeve_policies::json::Json;
use reeve_policies::{Policy, RequestData, Source, saved};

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
    if saved::is_utf16(input.fill_buf().map_err(unreadable)?) {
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
        for request in requests_in(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line)) {
            output::json(&RequestData::decide_json(request, policy, folders))?;
        }
    }
    Ok(())
}

/// One, unless it is blank or is a file whose lines end in lone carriage returns. A line with one astray gets one answer.
fn requests_in(line: &[u8]) -> Vec<&[u8]> {
    let parts = line.split(|byte| *byte == b'\r').map(<[u8]>::trim_ascii).filter(|part| !part.is_empty());
    let parts: Vec<_> = parts.collect();
    let are_lines = parts.len() < 2 || parts.iter().all(|part| Json::parse(part).is_ok());
    if are_lines { parts } else { vec![line.trim_ascii()] }
}
