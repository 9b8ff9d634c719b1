//! Pictures of layouts, thread/value layouts, tiled copies and MMAs, and bank conflicts.
//!
//! A [`Picture`] is one or more grids of labelled cells. It prints as a table for a terminal, or as SVG.
//!
//! ```
//! use cute_rs::picture::Picture;
//! use cute_rs::value::Layout;
//!
//! let picture = Picture::layout(&Layout::row_major([2, 3])?)?;
//! assert_eq!(picture.table().to_string(), "\
//! (2,3):(3,1)
//!     0   1   2
//!   ┌───┬───┬───┐
//! 0 │ 0 │ 1 │ 2 │
//!   ├───┼───┼───┤
//! 1 │ 3 │ 4 │ 5 │
//!   └───┴───┴───┘
//! ");
//! assert!(picture.svg().to_string().starts_with("<svg"));
//! # Ok::<(), cute_rs::value::Error>(())
//! ```

mod offsets;
mod svg;
mod table;
mod threads;

use std::fmt;

use crate::value::{Error, Result};

/// The most elements in a picture, and the most `(thread, value)` pairs that are looked at to draw one grid.
pub const MAX_CELLS: i64 = 1 << 17;

/// Grids of labelled cells, under a title that says what they show.
#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    title: String,
    grids: Vec<Grid>,
}

impl Picture {
    fn new(title: impl fmt::Display, grids: Vec<Grid>) -> Self {
        Self { title: title.to_string(), grids }
    }

    /// The same picture under another title.
    pub fn titled(self, title: impl fmt::Display) -> Self {
        Self::new(title, self.grids)
    }

    /// The title on the first line, then the grids one below the other, drawn with box characters.
    pub fn table(&self) -> impl fmt::Display {
        fmt::from_fn(|f| table::write(f, self))
    }

    /// A standalone SVG document.
    pub fn svg(&self) -> impl fmt::Display {
        fmt::from_fn(|f| svg::write(f, self))
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Grid {
    /// Tells the grids of a picture apart; empty if there is only one.
    caption: String,
    /// The row and the column that the grid takes on a page.
    place: [usize; 2],
    rows: usize,
    columns: usize,
    /// Column by column, as a layout counts.
    cells: Vec<Cell>,
}

impl Grid {
    /// A grid at the top left of the page. `cells` must fill whole columns of `rows`, which must not be 0.
    fn new(rows: usize, cells: Vec<Cell>) -> Self {
        Self { caption: String::new(), place: [0, 0], rows, columns: cells.len() / rows, cells }
    }

    fn placed(self, caption: impl fmt::Display, place: [usize; 2]) -> Self {
        Self { caption: caption.to_string(), place, ..self }
    }

    fn transposed(self) -> Self {
        let cells = (0..self.rows).flat_map(|row| self.row(row)).cloned().collect();
        Self { rows: self.columns, columns: self.rows, cells, ..self }
    }

    fn row(&self, row: usize) -> impl Iterator<Item = &Cell> {
        self.cells[row..].iter().step_by(self.rows)
    }

    /// The characters in the longest column number.
    fn column_digits(&self) -> usize {
        (self.columns - 1).to_string().len()
    }

    /// The characters in the longest row number.
    fn row_digits(&self) -> usize {
        (self.rows - 1).to_string().len()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Cell {
    /// Words that a table sets side by side, and an SVG one above the other.
    label: String,
    fill: Fill,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Fill {
    #[default]
    Blank,
    /// One of a few colours that only tell things apart.
    Category(i64),
    /// A shade from light, at 0, to dark, at 1.
    Shade(f64),
}

/// The number of cells that `subject` needs, if that is at least one and not too many.
fn cell_count(size: i64, subject: impl fmt::Display) -> Result<usize> {
    match size {
        1..=MAX_CELLS => Ok(size as usize),
        ..=0 => Err(Error::Range(format!("{subject} is empty, so there is nothing to draw"))),
        _ => {
            let message = format!(
                "{subject} has {size} elements, and at most {MAX_CELLS} are drawn; take a tile of it"
            );
            Err(Error::TooLarge { size, limit: MAX_CELLS, message })
        }
    }
}
