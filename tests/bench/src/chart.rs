//! An SVG with one bar for each target: how much of it the median uses.

use crate::table::Row;

const LINE: usize = 22;
const LEFT: f64 = 470.0;
/// The length of a bar that just meets its target.
const TARGET: f64 = 200.0;
/// Longer bars are cut, and their label still tells.
const LONGEST: f64 = 1.8;

pub(crate) fn draw(rows: &[Row]) -> String {
    let bars: Vec<_> = rows.iter().filter_map(|row| Some((&row.work, row.share()?))).collect();
    let (width, height, target) = (LEFT + TARGET * LONGEST + 60.0, LINE * (bars.len() + 2), LEFT + TARGET);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{target}" y="18" text-anchor="middle">the target; shorter is better</text>
<path d="M{target} {LINE}V{height}" stroke="#888" stroke-dasharray="4"/>
"##
    );
    for (at, (work, share)) in bars.into_iter().enumerate() {
        let (work, y) = (work.replace('`', "").replace('&', "&amp;").replace('<', "&lt;"), LINE * (at + 2));
        let (length, colour) =
            (TARGET * share.clamp(0.0, LONGEST), if share <= 1.0 { "#2b7bba" } else { "#d9730d" });
        let (before, top, after, percent) = (LEFT - 8.0, y - 12, LEFT + length + 6.0, share * 100.0);
        svg += &format!(
            r#"<text x="{before}" y="{y}" text-anchor="end">{work}</text>
<rect x="{LEFT}" y="{top}" width="{length:.0}" height="15" fill="{colour}"/><text x="{after:.0}" y="{y}">{percent:.0}%</text>
"#
        );
    }
    svg + "</svg>\n"
}
