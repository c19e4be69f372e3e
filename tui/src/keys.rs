//! Every key and what it does. The footer and the help are made from this table.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    ApproveOnce,
    ApproveForAnHour,
    ApproveFor,
    ApproveAlways,
    Edit,
    Reject,
    MakeRule,
    RollBack,
    GoToAwaited,
    Move(Motion),
    Scroll(Motion),
    Open,
    Back,
    Filter,
    Search,
    Find(Way),
    Pause,
    /// By its place among the tabs.
    Show(usize),
    Turn(Way),
    Help,
    Redraw,
    Quit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Forward,
    Backward,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Motion {
    Line(Way),
    Page(Way),
    End(Way),
}

pub(crate) struct Binding {
    pub keys: &'static [&'static str],
    pub action: Action,
    /// For the footer.
    pub label: &'static str,
    pub help: &'static str,
}

const fn bind(
    keys: &'static [&'static str],
    action: Action,
    label: &'static str,
    help: &'static str,
) -> Binding {
    Binding { keys, action, label, help }
}

#[rustfmt::skip]
pub(crate) const SECTIONS: [(&str, &[Binding]); 4] = {
    use {Action::*, Motion::*, Way::*};
    [
        ("Answering", &[
            bind(&["a"], ApproveOnce, "once", "Approve a held call, this once"),
            bind(&["t"], ApproveForAnHour, "1 hour", "Approve the rule for an hour"),
            bind(&["T"], ApproveFor, "for…", "Approve the rule for a time that you type"),
            bind(&["A"], ApproveAlways, "always", "Approve the rule for good, or accept a changed tool or file"),
            bind(&["e"], Edit, "edit", "Edit the rule, and have it proved again"),
            bind(&["r"], Reject, "reject", "Reject, with a reason for the agent"),
            bind(&["m"], MakeRule, "make a rule", "Make a rule from a denial, in Live or Denials"),
            bind(&["u"], RollBack, "roll back to this", "Roll back to a revision, in History"),
            bind(&["w"], GoToAwaited, "waiting", "Go to the oldest held call, or else the oldest proposal"),
        ]),
        ("Moving", &[
            bind(&["j", "↓"], Move(Line(Forward)), "down", "Down"),
            bind(&["k", "↑"], Move(Line(Backward)), "up", "Up"),
            bind(&["PgDn", "^d", "^f"], Move(Page(Forward)), "page down", "A page down"),
            bind(&["PgUp", "^u", "^b"], Move(Page(Backward)), "page up", "A page up"),
            bind(&["g", "Home"], Move(End(Backward)), "first", "To the first"),
            bind(&["G", "End"], Move(End(Forward)), "last", "To the last"),
            bind(&["J"], Scroll(Line(Forward)), "scroll", "Scroll the detail down"),
            bind(&["K"], Scroll(Line(Backward)), "scroll up", "Scroll the detail up"),
            bind(&["Space"], Scroll(Page(Forward)), "more", "Scroll the detail a page down"),
            bind(&["Enter", "l", "→"], Open, "zoom", "Give the detail the whole screen"),
            bind(&["Esc", "h", "←"], Back, "back", "Leave the detail, then the search, the filter and the pause"),
        ]),
        ("Finding", &[
            bind(&["f"], Filter, "filter", "Keep the rows that have every word; !word leaves rows out"),
            bind(&["/"], Search, "search", "Search the list, or the detail when it is zoomed or alone"),
            bind(&["n"], Find(Forward), "next", "The next match"),
            bind(&["N"], Find(Backward), "previous", "The previous match"),
            bind(&["p"], Pause, "pause", "Hold the list still, or let it go on"),
        ]),
        ("Screen", &[
            bind(&["Tab", "]"], Turn(Forward), "next view", "The next view; 1 to 7 go straight to one"),
            bind(&["Shift-Tab", "["], Turn(Backward), "previous view", "The previous view"),
            bind(&["^l"], Redraw, "redraw", "Draw the screen again"),
            bind(&["?"], Help, "help", "This help"),
            bind(&["q", "^c"], Quit, "quit", "Quit. Instances go on, and so does the queue"),
        ]),
    ]
};

fn bindings() -> impl Iterator<Item = &'static Binding> {
    SECTIONS.iter().flat_map(|(_, bindings)| *bindings)
}

impl Action {
    pub(crate) fn of(key: KeyEvent) -> Option<Self> {
        let name = name(key)?;
        match name.parse::<usize>() {
            Ok(number) => number.checked_sub(1).map(Action::Show),
            Err(_) => bindings().find(|binding| binding.keys.contains(&&*name)).map(|binding| binding.action),
        }
    }

    pub(crate) fn binding(self) -> Option<&'static Binding> {
        bindings().find(|binding| binding.action == self)
    }
}

/// As [`SECTIONS`] spells it.
fn name(key: KeyEvent) -> Option<String> {
    let name = match (key.code, key.modifiers - KeyModifiers::SHIFT) {
        (KeyCode::Char(letter), KeyModifiers::CONTROL) => return Some(format!("^{letter}")),
        (_, modifiers) if !modifiers.is_empty() => return None,
        (KeyCode::Char(' '), _) => "Space",
        (KeyCode::Char(letter), _) => return Some(letter.into()),
        (KeyCode::Up, _) => "↑",
        (KeyCode::Down, _) => "↓",
        (KeyCode::Left, _) => "←",
        (KeyCode::Right, _) => "→",
        (KeyCode::PageUp, _) => "PgUp",
        (KeyCode::PageDown, _) => "PgDn",
        (KeyCode::Home, _) => "Home",
        (KeyCode::End, _) => "End",
        (KeyCode::Enter, _) => "Enter",
        (KeyCode::Esc, _) => "Esc",
        (KeyCode::Tab, _) => "Tab",
        (KeyCode::BackTab, _) => "Shift-Tab",
        _ => return None,
    };
    Some(name.to_owned())
}

impl Way {
    /// Each of `length` places once, from the one beside `start` round to `start` itself.
    pub(crate) fn round(self, start: usize, length: usize) -> impl Iterator<Item = usize> {
        (1..=length)
            .map(move |step| (start + if self == Way::Forward { step } else { length - step }) % length)
    }
}

impl Motion {
    pub(crate) fn apply(self, place: usize, last: usize, page: usize) -> usize {
        let (way, distance) = match self {
            Motion::Line(way) => (way, 1),
            Motion::Page(way) => (way, page.saturating_sub(1).max(1)),
            Motion::End(way) => (way, usize::MAX),
        };
        let moved =
            if way == Way::Forward { place.saturating_add(distance) } else { place.saturating_sub(distance) };
        moved.min(last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_has_two_meanings() {
        let keys: Vec<_> = bindings().flat_map(|binding| binding.keys).collect();
        assert_eq!(keys.iter().collect::<std::collections::HashSet<_>>().len(), keys.len());
    }

    #[test]
    fn a_key_with_alt_is_not_that_key() {
        assert_eq!(
            Action::of(KeyEvent::new(KeyCode::Char('A'), KeyModifiers::SHIFT)),
            Some(Action::ApproveAlways)
        );
        assert_eq!(Action::of(KeyEvent::new(KeyCode::Char('a'), KeyModifiers::ALT)), None);
    }
}
