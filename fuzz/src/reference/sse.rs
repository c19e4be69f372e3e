//! "Interpreting an event stream", from the HTML standard, over a whole stream at once.

use std::time::Duration;

use reeve_proxy::fuzzing::Events;

/// Data stays bytes, and an event with only white space for data is left out, since neither can be a message.
pub fn events(stream: &[u8], limit: usize) -> Events {
    let mut rest = stream.strip_prefix("\u{feff}".as_bytes()).unwrap_or(stream);
    let (mut events, mut name, mut id, mut data) =
        (Events::default(), String::new(), String::new(), Vec::new());
    while let Some(end) = rest.iter().position(|byte| b"\r\n".contains(byte)) {
        let line = &rest[..end];
        rest = rest[end..].strip_prefix(b"\r\n").unwrap_or(&rest[end + 1..]);
        let mut halves = line.splitn(2, |byte| *byte == b':');
        let (field, value) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = String::from_utf8_lossy(value).into_owned();
        match field {
            _ if line.is_empty() => {
                events.last_id = Some(id.clone()).filter(|id| !id.is_empty());
                data.pop();
                if data.len() > limit || !data.trim_ascii().is_empty() {
                    let name = if name.is_empty() { "message" } else { &name };
                    events.all.push((name.into(), (data.len() <= limit).then(|| data.clone())));
                }
                (name, data) = Default::default();
            }
            b"event" => name = text,
            b"data" => data.extend([value, b"\n"].concat()),
            b"id" if !value.contains(&0) => id = text,
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                events.retry = text.parse().ok().map(Duration::from_millis).or(events.retry);
            }
            _ => {}
        }
    }
    events
}
