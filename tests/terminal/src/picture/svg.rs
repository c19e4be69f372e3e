//! A terminal's screen as SVG. Lines and bars are drawn as shapes, so that they join in any font.

use std::fmt::{self, Display, Formatter};

use vt100::{Cell, Color, Screen};

const WIDTH: usize = 9;
const HEIGHT: usize = 18;
const BASELINE: usize = 14;
const MARGIN: usize = 12;
const PAPER: &str = "#101216";
const INK: &str = "#d8dce2";
const FONT: &str = "ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace";

pub(crate) struct Picture(pub Screen);

#[derive(PartialEq)]
struct Look {
    ink: String,
    paper: String,
    is_bold: bool,
    is_italic: bool,
}

impl Look {
    fn of(cell: &Cell) -> Self {
        let (ink, paper) = (colour(cell.fgcolor(), INK), colour(cell.bgcolor(), PAPER));
        let (ink, paper) = if cell.inverse() { (paper, ink) } else { (ink, paper) };
        Look { ink, paper, is_bold: cell.bold(), is_italic: cell.italic() }
    }
}

impl Display for Picture {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let row = |row| (0..u16::MAX).map_while(|column| self.0.cell(row, column)).collect::<Vec<_>>();
        let rows: Vec<_> = (0..u16::MAX).map(row).take_while(|cells| !cells.is_empty()).collect();
        let width = rows.first().map_or(0, Vec::len) * WIDTH + 2 * MARGIN;
        let height = rows.len() * HEIGHT + 2 * MARGIN;
        let size = format!(r#"width="{width}" height="{height}""#);
        write!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}""#)?;
        writeln!(f, r#" font-family="{FONT}" font-size="15"><rect {size} rx="8" fill="{PAPER}"/>"#)?;
        for (row, cells) in rows.iter().enumerate() {
            let mut x = MARGIN;
            for run in cells.chunk_by(|a, b| Look::of(a) == Look::of(b)) {
                draw_run(f, run, x, MARGIN + row * HEIGHT)?;
                x += run.len() * WIDTH;
            }
            writeln!(f)?;
        }
        writeln!(f, "</svg>")
    }
}

/// Cells that look alike.
fn draw_run(f: &mut Formatter<'_>, run: &[&Cell], mut x: usize, y: usize) -> fmt::Result {
    let Look { ink, paper, is_bold, is_italic } = Look::of(run[0]);
    if paper != PAPER {
        let width = run.len() * WIDTH;
        write!(f, r#"<rect x="{x}" y="{y}" width="{width}" height="{HEIGHT}" fill="{paper}"/>"#)?;
    }
    let is_letter = |cell: &Cell| cell.contents().trim() != "" && shape(cell.contents(), 1).is_none();
    for piece in
        run.chunk_by(|a, b| is_letter(a) && is_letter(b) || a.contents() == "─" && b.contents() == "─")
    {
        if let Some((thickness, path)) = shape(piece[0].contents(), piece.len()) {
            write!(f, r#"<path d="M{x} {y}{path}" fill="none" stroke="{ink}" stroke-width="{thickness}"/>"#)?;
        } else if is_letter(piece[0]) {
            let word: String = piece.iter().map(|cell| cell.contents()).collect();
            let word = word.replace('&', "&amp;").replace('<', "&lt;");
            let weight = if is_bold { r#" font-weight="bold""# } else { "" };
            let slant = if is_italic { r#" font-style="italic""# } else { "" };
            write!(f, r#"<text x="{x}" y="{}" fill="{ink}"{weight}{slant}>{word}</text>"#, y + BASELINE)?;
        }
        x += piece.len() * WIDTH;
    }
    Ok(())
}

/// A stroke's thickness, and its path from the top left of the first cell.
fn shape(symbol: &str, cells: usize) -> Option<(usize, String)> {
    Some(match symbol.chars().next()? {
        '─' => (1, format!("m0 9.5h{}", cells * WIDTH)),
        '│' => (1, "m4.5 0v18".into()),
        '┃' => (3, "m4.5 0v18".into()),
        '╭' => (1, "m9 9.5q-4.5 0-4.5 4.5v4".into()),
        '╮' => (1, "m0 9.5q4.5 0 4.5 4.5v4".into()),
        '╰' => (1, "m9 9.5q-4.5 0-4.5-4.5v-5".into()),
        '╯' => (1, "m0 9.5q4.5 0 4.5-4.5v-5".into()),
        bar @ '▁'..='█' => (WIDTH, format!("m4.5 17v-{}", 2 * (1 + u32::from(bar) - u32::from('▁')))),
        _ => return None,
    })
}

/// By xterm's palette. Its first sixteen differ from terminal to terminal, and are drawn as `default`.
fn colour(colour: Color, default: &str) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let [red, green, blue] = match colour {
        Color::Default | Color::Idx(..16) => return default.to_owned(),
        Color::Idx(index @ 232..) => [8 + 10 * (index - 232); 3],
        Color::Idx(index) => [36, 6, 1].map(|place| level((index - 16) / place % 6)),
        Color::Rgb(red, green, blue) => [red, green, blue],
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}
