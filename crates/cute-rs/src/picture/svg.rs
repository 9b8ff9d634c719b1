//! Draws grids as SVG. All lengths are in pixels.

use std::fmt::{self, Formatter};

use super::{Fill, Grid, Picture};

const FONT_SIZE: usize = 12;
/// A little more than a monospace character of that size takes.
const CHARACTER_WIDTH: usize = 8;
const LINE_HEIGHT: usize = 14;
/// From the middle of a line down to where its letters stand.
const BASELINE: usize = 4;
const CELL_PADDING: usize = 5;
/// Around the page and between grids.
const GAP: usize = 16;

/// Light enough for black text.
const CATEGORIES: [&str; 8] =
    ["#a6cee3", "#b2df8a", "#fdbf6f", "#cab2d6", "#fb9a99", "#ffffa8", "#9fe0d2", "#e3c9b0"];
const LIGHTEST: [f64; 3] = [255.0, 252.0, 224.0];
const DARKEST: [f64; 3] = [96.0, 176.0, 216.0];

/// What all the grids of a page share, so that their rows and columns line up.
struct Metrics {
    cell_width: usize,
    cell_height: usize,
    /// Left of a grid: its row numbers.
    margin: usize,
    /// Above a grid: its column numbers, and any caption.
    header: usize,
}

impl Metrics {
    fn of(grids: &[Grid]) -> Self {
        let labels = || grids.iter().flat_map(|grid| &grid.cells).map(|cell| cell.label.split(' '));
        let widest =
            labels().flatten().map(str::len).chain(grids.iter().map(Grid::column_digits)).fold(2, usize::max);
        Self {
            cell_width: widest * CHARACTER_WIDTH + 2 * CELL_PADDING,
            cell_height: labels().map(Iterator::count).fold(1, usize::max) * LINE_HEIGHT + 2 * CELL_PADDING,
            margin: grids.iter().map(Grid::row_digits).fold(1, usize::max) * CHARACTER_WIDTH + CELL_PADDING,
            header: if grids.iter().all(|grid| grid.caption.is_empty()) {
                LINE_HEIGHT
            } else {
                3 * LINE_HEIGHT
            },
        }
    }

    fn height(&self, grid: &Grid) -> usize {
        self.header + grid.rows * self.cell_height
    }

    fn width(&self, grid: &Grid) -> usize {
        self.margin + (grid.columns * self.cell_width).max(grid.caption.len() * CHARACTER_WIDTH)
    }
}

/// Where each row (`axis` 0) or column (1) of the page starts, and last where the page ends.
fn track_starts(grids: &[Grid], axis: usize, first: usize, length: impl Fn(&Grid) -> usize) -> Vec<usize> {
    let mut lengths = vec![0; grids.iter().map(|grid| grid.place[axis] + 1).fold(0, usize::max)];
    for grid in grids {
        lengths[grid.place[axis]] = length(grid).max(lengths[grid.place[axis]]);
    }
    let mut starts = vec![first];
    for length in lengths {
        starts.push(starts[starts.len() - 1] + length + GAP);
    }
    starts
}

pub(super) fn write(f: &mut Formatter<'_>, Picture { title, grids }: &Picture) -> fmt::Result {
    let metrics = Metrics::of(grids);
    let tops = track_starts(grids, 0, 2 * GAP + BASELINE, |grid| metrics.height(grid));
    let lefts = track_starts(grids, 1, GAP, |grid| metrics.width(grid));
    let width = lefts[lefts.len() - 1].max(title.chars().count() * CHARACTER_WIDTH + 2 * GAP);
    let height = tops[tops.len() - 1];
    write!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" "#)?;
    writeln!(f, r#"viewBox="0 0 {width} {height}" font-family="monospace" font-size="{FONT_SIZE}">"#)?;
    writeln!(f, r#"<rect width="{width}" height="{height}" fill="white"/>"#)?;
    let title = title.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    writeln!(f, r#"<text x="{GAP}" y="{}" font-weight="bold">{title}</text>"#, GAP + BASELINE)?;
    for grid in grids {
        let (left, top) = (lefts[grid.place[1]] + metrics.margin, tops[grid.place[0]] + metrics.header);
        writeln!(f, r#"<g transform="translate({left} {top})">"#)?;
        write_headings(f, grid, &metrics)?;
        write_cells(f, grid, &metrics)?;
        writeln!(f, "</g>")?;
    }
    writeln!(f, "</svg>")
}

fn write_headings(f: &mut Formatter<'_>, grid: &Grid, metrics: &Metrics) -> fmt::Result {
    if !grid.caption.is_empty() {
        writeln!(f, r#"<text y="-{}">{}</text>"#, LINE_HEIGHT + 2 * CELL_PADDING, grid.caption)?;
    }
    writeln!(f, r#"<g fill="dimgray" text-anchor="middle">"#)?;
    for column in 0..grid.columns {
        let x = column * metrics.cell_width + metrics.cell_width / 2;
        writeln!(f, r#"<text x="{x}" y="-{CELL_PADDING}">{column}</text>"#)?;
    }
    for row in 0..grid.rows {
        let y = row * metrics.cell_height + metrics.cell_height / 2 + BASELINE;
        writeln!(f, r#"<text x="-{CELL_PADDING}" y="{y}" text-anchor="end">{row}</text>"#)?;
    }
    writeln!(f, "</g>")
}

fn write_cells(f: &mut Formatter<'_>, grid: &Grid, metrics: &Metrics) -> fmt::Result {
    let Metrics { cell_width: width, cell_height: height, .. } = *metrics;
    let cells = || {
        grid.cells
            .iter()
            .enumerate()
            .map(|(index, cell)| (index / grid.rows * width, index % grid.rows * height, cell))
    };
    writeln!(f, r#"<g stroke="gray">"#)?;
    for (x, y, cell) in cells() {
        writeln!(
            f,
            r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{}"/>"#,
            colour(cell.fill)
        )?;
    }
    writeln!(f, r#"</g><g text-anchor="middle">"#)?;
    for (x, y, cell) in cells() {
        for (line, word) in cell.label.split_whitespace().enumerate() {
            let baseline = y + CELL_PADDING + line * LINE_HEIGHT + LINE_HEIGHT / 2 + BASELINE;
            writeln!(f, r#"<text x="{}" y="{baseline}">{word}</text>"#, x + width / 2)?;
        }
    }
    writeln!(f, "</g>")
}

fn colour(fill: Fill) -> String {
    match fill {
        Fill::Blank => "white".to_owned(),
        Fill::Category(category) => {
            CATEGORIES[category.rem_euclid(CATEGORIES.len() as i64) as usize].to_owned()
        }
        Fill::Shade(shade) => {
            let [red, green, blue] =
                [0, 1, 2].map(|i| (LIGHTEST[i] + (DARKEST[i] - LIGHTEST[i]) * shade) as u8);
            format!("#{red:02x}{green:02x}{blue:02x}")
        }
    }
}
