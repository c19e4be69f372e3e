//! Which requests are near repeats, so that one draft and one row of the TUI stand for the same ones.

/// The path with `mark` for each segment that is a number, a hash or a UUID.
pub fn with_ids_as(mark: &str, path: &str) -> String {
    path.split('/').map(|segment| if is_id(segment) { mark } else { segment }).collect::<Vec<_>>().join("/")
}

fn is_id(segment: &str) -> bool {
    let digits = segment.bytes().filter(u8::is_ascii_digit).count();
    let is_hex = segment.len() >= 7 && segment.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    digits > 0 && (is_hex || digits == segment.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_ids_are_folded() {
        let path = "/v1/repos/deadbeef/issues/12/3f2a9c1/0d9f1c2e-77aa-4b1e-9c53-2f6e1d0a8b47/k8s";
        assert_eq!(super::with_ids_as("*", path), "/v1/repos/deadbeef/issues/*/*/*/k8s");
    }
}
