//! Properties of every file that people write.

use reeve_policies::Diagnostic;

/// A diagnostic in each form that it is shown in. None may hold what a terminal would act on.
pub fn shown(diagnostic: &Diagnostic) -> String {
    let json = serde_json::to_string(diagnostic).expect("a diagnostic serializes");
    let text = format!("{diagnostic}\n{}", diagnostic.one_line());
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    text + &json
}

/// The same text as Windows saves it: in UTF-16, with a byte order mark and CRLF.
pub fn as_windows_saves(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}
