//! The benchmark suite's shapes, and its reports as a table, as JSON or as a chart.

mod report;
mod shapes;

pub use report::{Entry, Environment, Report, Roofline, Row, Timing};
pub use shapes::{Order, Shape, ShapeFile, ShapeFileError, UnknownOrder};
