//! Opens a page in the user's browser, where there is one.

use std::env;
use std::process::{Command, Stdio};

use url::Url;

/// False if nothing could be started. The URL is http or https, so it is no option and no file.
pub(super) fn open(url: &Url) -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let chosen = env::var("BROWSER").unwrap_or_default();
    let usual = match cfg!(target_os = "macos") {
        true => Some("open").filter(|_| !is_set("SSH_CONNECTION")),
        // With no display, xdg-open would start a text browser in this terminal.
        false => Some("xdg-open").filter(|_| is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")),
    };
    chosen.split(':').chain(usual).any(|command| {
        let mut words = command.split_whitespace();
        let Some(program) = words.next() else { return false };
        let mut browser = Command::new(program);
        browser.args(words.map(|word| word.replace("%s", url.as_str())));
        browser.args((!command.contains("%s")).then_some(url.as_str()));
        browser.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
    })
}
