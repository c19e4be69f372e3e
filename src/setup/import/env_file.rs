//! An entry's `envFile`: only the lines on whose meaning all readers of such files agree.

use std::path::Path;

use reeve_policies::{Source, saved};

/// The error repeats nothing of the file.
pub(super) fn read(path: &Path) -> Result<Vec<(String, String)>, String> {
    let bytes = saved::read(path, Source::MAX_BYTES);
    let bytes = bytes.map_err(|error| format!("its `envFile` cannot be read: {error}"))?;
    let source = Source::decode("the file", &bytes);
    let source = source.map_err(|error| format!("its `envFile` cannot be read: {}", error.message()))?;
    let lines = (1..).zip(source.text().lines().map(saved::trim));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    lines.map(|(at, line)| pair(line).map_err(|why| format!("line {at} of its `envFile` {why}"))).collect()
}

fn pair(line: &str) -> Result<(String, String), &'static str> {
    const UNCLEAR: &str = "is not a plain NAME=VALUE";
    let line = line.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(line);
    let (name, written) = line.split_once('=').ok_or(UNCLEAR)?;
    let (name, value) = (saved::trim(name), saved::trim(written));
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(UNCLEAR);
    }
    let value = match value.chars().next() {
        Some(first) if saved::CURLY_QUOTES.contains(&first) => return Err("has curly quotes: retype them"),
        Some(quote @ ('"' | '\'')) => {
            let (inside, rest) = value[1..].rsplit_once(quote).ok_or(UNCLEAR)?;
            let is_plain = !inside.contains(quote) && (quote == '\'' || !inside.contains('\\'));
            (is_plain && without_comment(rest).is_empty()).then_some(inside).ok_or(UNCLEAR)?
        }
        _ => without_comment(written),
    };
    Ok((name.into(), value.into()))
}

fn without_comment(text: &str) -> &str {
    let mut marks = text.match_indices('#').map(|(at, _)| &text[..at]);
    saved::trim(marks.find(|before| before.ends_with(char::is_whitespace)).unwrap_or(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs_in(bytes: impl AsRef<[u8]>) -> Result<Vec<(String, String)>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(file.path())
    }

    #[test]
    fn an_env_file_is_read_however_it_was_saved() {
        let clean = "A=x#1\n# why\nB=two words\n";
        let wide = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let narrow = [
            clean.into(),
            format!("\u{feff}{clean}"),
            clean.replace('\n', "\r"),
            clean.replace('\n', " \u{a0}\r\n"),
            "export\tA = x#1\t# why\nB=\"two words\" # why".into(),
        ];
        for bytes in narrow.map(String::into_bytes).into_iter().chain([wide]) {
            let pairs = [("A", "x#1"), ("B", "two words")].map(|(name, value)| (name.into(), value.into()));
            assert_eq!(pairs_in(&bytes).unwrap(), pairs, "{bytes:?}");
        }
    }

    #[test]
    fn a_line_in_doubt_is_named_and_not_repeated() {
        for (bytes, why) in [
            ("\nA=“hunter2”".as_bytes(), "line 2 of its `envFile` has curly quotes"),
            (b"set A=hunter2", "not a plain"),
            (b"A=\"hunter2\\n\"", "not a plain"),
            (b"A='hunter2", "not a plain"),
            (b"A=hunter2\xe9", "not UTF-8"),
        ] {
            let error = pairs_in(bytes).unwrap_err();
            assert!(error.contains(why) && !error.contains("hunter2"), "{error}");
        }
    }
}
