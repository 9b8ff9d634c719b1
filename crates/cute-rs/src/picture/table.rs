//! Draws grids with box characters.

use std::fmt::{self, Formatter};

use super::{Grid, Picture};

pub(super) fn write(f: &mut Formatter<'_>, picture: &Picture) -> fmt::Result {
    writeln!(f, "{}", picture.title)?;
    for grid in &picture.grids {
        if !grid.caption.is_empty() {
            writeln!(f, "\n{}", grid.caption)?;
        }
        write_grid(f, grid)?;
    }
    Ok(())
}

fn write_grid(f: &mut Formatter<'_>, grid: &Grid) -> fmt::Result {
    let width = grid.cells.iter().map(|cell| cell.label.len()).fold(grid.column_digits(), usize::max);
    let margin = grid.row_digits();
    let rule = |left, middle, right| {
        let edges = vec!["─".repeat(width + 2); grid.columns].join(middle);
        format!("{:margin$} {left}{edges}{right}", "")
    };

    write!(f, "{:margin$}", "")?;
    (0..grid.columns).try_for_each(|column| write!(f, "   {column:>width$}"))?;
    writeln!(f, "\n{}", rule('┌', "┬", '┐'))?;
    let between_rows = rule('├', "┼", '┤');
    for row in 0..grid.rows {
        if row > 0 {
            writeln!(f, "{between_rows}")?;
        }
        write!(f, "{row:>margin$} │")?;
        grid.row(row).try_for_each(|cell| write!(f, " {:>width$} │", cell.label))?;
        writeln!(f)?;
    }
    writeln!(f, "{}", rule('└', "┴", '┘'))
}
