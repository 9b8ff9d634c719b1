//! A report as a picture: a bar for each row, from a line at cuBLAS's speed, on a logarithmic scale.

use std::fmt;

use super::{Report, Row};

const WIDTH: f64 = 900.0;
const MARGIN: f64 = 16.0;
const TOP: f64 = 84.0;
const LINE: f64 = 16.0;
/// The bars' area leaves room on the left for the names, and on the right for two columns of figures.
const BARS: (f64, f64) = (280.0, 760.0);

const TICKS: [f64; 13] = [1.0, 0.5, 2.0, 4.0, 0.25, 8.0, 0.125, 1.5, 0.75, 3.0, 1.25, 0.9, 1.1];
const TICK_SPACING: f64 = 34.0;

impl Report {
    /// The chart, as an SVG document.
    pub fn to_svg(&self) -> String {
        let logarithms = || self.rows.iter().filter_map(Row::ratio).map(f64::log2);
        Chart {
            report: self,
            lowest: logarithms().fold(-0.2, f64::min),
            highest: logarithms().fold(0.2, f64::max),
        }
        .to_string()
    }
}

struct Chart<'a> {
    report: &'a Report,
    /// The ends of the scale, as logarithms.
    lowest: f64,
    highest: f64,
}

impl Chart<'_> {
    fn x(&self, ratio: f64) -> f64 {
        BARS.0 + (BARS.1 - BARS.0) * (ratio.log2() - self.lowest) / (self.highest - self.lowest)
    }

    /// The roundest ticks that fit.
    fn grid(&self, f: &mut fmt::Formatter<'_>, bottom: f64) -> fmt::Result {
        let mut drawn: Vec<f64> = Vec::new();
        for tick in TICKS {
            let x = self.x(tick);
            if (BARS.0..=BARS.1).contains(&x) && drawn.iter().all(|other| (x - other).abs() >= TICK_SPACING) {
                let colour = if tick == 1.0 { "#333" } else { "#ddd" };
                writeln!(f, r#"<path d="M{x:.1} {}V{bottom}" stroke="{colour}"/>"#, TOP - 4.0)?;
                text(f, (x, TOP - 10.0), r#"text-anchor="middle""#, &format!("{tick}×"))?;
                drawn.push(x);
            }
        }
        Ok(())
    }

    fn row(&self, f: &mut fmt::Formatter<'_>, row: &Row, y: f64) -> fmt::Result {
        let shape = &row.shape;
        let name = format!(
            "{} {} {}-{}",
            shape.extents().replace('x', "×"),
            shape.dtype,
            shape.a_layout,
            shape.b_layout
        );
        text(f, (2.0 * MARGIN, y), "", &name)?;
        let Some((ratio, timing)) = row.ratio().zip(row.ours.timing) else {
            return figures(f, y, [if row.ours.error.is_some() { "failed" } else { "no cuBLAS" }, ""]);
        };
        let (from, to) = (self.x(1.0), self.x(ratio));
        let (left, width, top) = (from.min(to), (to - from).abs().max(1.0), y - 10.0);
        let colour = if ratio >= 1.0 { "#1f77b4" } else { "#d95f02" };
        writeln!(f, r#"<rect x="{left:.1}" y="{top}" width="{width:.1}" height="11" fill="{colour}"/>"#)?;
        figures(f, y, [&format!("{ratio:.2}×"), &format!("{:.1}", timing.tflops(shape))])
    }
}

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let classes = self.report.classes();
        let bottom = TOP + LINE * (self.report.rows.len() as f64 + 1.5 * classes.len() as f64);
        let (height, font) = (bottom + MARGIN, r##"font-family="sans-serif" font-size="11" fill="#222""##);
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" {font}>"#
        )?;
        writeln!(f, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        text(
            f,
            (MARGIN, 28.0),
            r#"font-size="16" font-weight="bold""#,
            "cute-gemm against cuBLAS: its time over ours, so right is faster",
        )?;
        text(f, (MARGIN, 46.0), "", &self.report.environment.to_string())?;
        figures(f, TOP - 10.0, ["ratio", "TFLOPS"])?;
        self.grid(f, bottom)?;

        let mut y = TOP - LINE / 2.0;
        for class in classes {
            y += 1.5 * LINE;
            let mean = class.geometric_mean(Row::ratio).map(|mean| format!(": geometric mean {mean:.2}×"));
            text(
                f,
                (MARGIN, y),
                r#"font-weight="bold""#,
                &format!("{}{}", class.name, mean.unwrap_or_default()),
            )?;
            for row in class.rows {
                y += LINE;
                self.row(f, row, y)?;
            }
        }
        writeln!(f, "</svg>")
    }
}

fn figures(f: &mut fmt::Formatter<'_>, y: f64, cells: [&str; 2]) -> fmt::Result {
    let mut columns = [WIDTH - MARGIN - 64.0, WIDTH - MARGIN].into_iter().zip(cells);
    columns.try_for_each(|(x, cell)| text(f, (x, y), r#"text-anchor="end""#, cell))
}

fn text(f: &mut fmt::Formatter<'_>, (x, y): (f64, f64), attributes: &str, content: &str) -> fmt::Result {
    let content = content.replace('&', "&amp;").replace('<', "&lt;").replace(char::is_control, " ");
    writeln!(f, r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{content}</text>"#)
}
