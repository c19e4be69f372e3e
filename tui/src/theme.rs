//! The colours. Each is a mid-tone that reads on black and on white, and none is the only sign of anything.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().fg(Color::Indexed(244));
pub(crate) const GOOD: Style = Style::new().fg(Color::Indexed(29));
pub(crate) const WARNING: Style = Style::new().fg(Color::Indexed(136));
pub(crate) const BAD: Style = Style::new().fg(Color::Indexed(167));
pub(crate) const ACCENT: Style = Style::new().fg(Color::Indexed(32));
/// Text that an agent or a server wrote.
pub(crate) const FOREIGN: Style = Style::new().fg(Color::Indexed(134)).italic();
/// The stand-in for a hidden character. Text that merely spells one does not look like this.
pub(crate) const ESCAPED: Style = BAD.reversed().underlined();
pub(crate) const FOUND: Style = WARNING.reversed();
pub(crate) const SELECTED: Style = Style::new().fg(Color::Reset).reversed();

pub(crate) const fn badge(style: Style) -> Style {
    style.reversed().bold()
}

pub(crate) fn remove_colour(buffer: &mut Buffer) {
    buffer.set_style(buffer.area, Style::new().fg(Color::Reset).bg(Color::Reset));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// WCAG's relative luminance of a colour in xterm's cube or grey ramp.
    fn luminance(index: u8) -> f64 {
        let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
        let channels = match index {
            232.. => [8 + 10 * (index - 232); 3],
            _ => [36, 6, 1].map(|place| level((index - 16) / place % 6)),
        };
        let linear = |value: u8| ((f64::from(value) / 255.0 + 0.055) / 1.055).powf(2.4);
        channels.into_iter().zip([0.2126, 0.7152, 0.0722]).map(|(value, weight)| linear(value) * weight).sum()
    }

    #[test]
    fn every_colour_stands_out_on_black_and_on_white() {
        for style in [FAINT, GOOD, WARNING, BAD, ACCENT, FOREIGN] {
            let Some(Color::Indexed(index)) = style.fg else { panic!("{style:?} is not a fixed colour") };
            let light = luminance(index) + 0.05;
            assert!(light / 0.05 >= 3.0 && 1.05 / light >= 3.0, "colour {index}");
        }
    }
}
