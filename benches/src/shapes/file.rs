//! Reads a table of shapes as a spreadsheet saves it.

use csv::{ReaderBuilder, StringRecord, Trim};
use cute_runtime::DType;

use super::{Shape, number::parse_extent};

/// The shapes in a CSV file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShapeFile {
    /// One for each row.
    pub shapes: Vec<Shape>,
    /// The headings that mean nothing here, which may be misspellings.
    pub ignored_columns: Vec<String>,
}

/// Why a file is not a table of shapes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShapeFileError {
    /// No line names the required columns.
    #[error("no line is a header with the columns m, n and k, separated by commas, semicolons or tabs")]
    NoHeader,
    /// Nothing follows the header.
    #[error("there are no rows below the header")]
    NoRows,
    /// A line is wrong or ambiguous.
    #[error("line {line}: {problem}")]
    Line {
        /// The line, counted from 1.
        line: u64,
        /// What is wrong with it.
        problem: String,
    },
}

impl ShapeFile {
    /// Reads a file in UTF-8, or in UTF-16 with a byte-order mark.
    pub fn parse(bytes: &[u8]) -> Result<Self, ShapeFileError> {
        let text = decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
        let (delimiter, rows) = b",;\t|"
            .iter()
            .map(|&delimiter| (delimiter, rows_from_header(&text, delimiter)))
            .find(|(_, rows)| !rows.is_empty())
            .ok_or(ShapeFileError::NoHeader)?;
        let on_line = |line| move |problem| ShapeFileError::Line { line, problem };

        let mut table = Table { columns: Vec::new(), delimiter };
        let mut file = Self { shapes: Vec::new(), ignored_columns: Vec::new() };
        for (line, cells) in &rows {
            if is_header(cells) {
                let ignored = table.set_header(cells).map_err(on_line(*line))?;
                file.ignored_columns.extend(ignored);
            } else {
                file.shapes.push(table.shape(cells).map_err(on_line(*line))?);
            }
        }
        if file.shapes.is_empty() { Err(ShapeFileError::NoRows) } else { Ok(file) }
    }
}

fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => match str::from_utf8(bytes) {
            Ok(text) => text.replace('\u{feff}', ""),
            // An old Windows or Mac encoding. Only class names can hold what Latin-1 gets wrong.
            Err(_) => bytes.iter().copied().map(char::from).collect(),
        },
    }
}

/// The header and the rows below it, each with its line, without blank rows and `#` comments.
fn rows_from_header(text: &str, delimiter: u8) -> Vec<(u64, StringRecord)> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    // Text in memory, with rows of any length, has no errors to lose.
    let records = builder.from_reader(text.as_bytes()).into_records().flatten();
    records
        .filter(|cells| cells.iter().any(|cell| !cell.is_empty()))
        .filter(|cells| is_header(cells) || !is_comment(cells))
        .skip_while(|cells| !is_header(cells))
        .map(|cells| {
            // The reader places a row where the last one ended, before any empty lines.
            let (line, byte) = cells.position().map_or((0, 0), |start| (start.line(), start.byte() as usize));
            (line + text[byte..].bytes().take_while(|&byte| byte == b'\n').count() as u64, cells)
        })
        .collect()
}

/// A row of data can start with `#` too, as `#N/A` and `#12` do.
fn is_comment(cells: &StringRecord) -> bool {
    cells[0].starts_with("# ") || (cells[0].starts_with('#') && cells.iter().skip(1).all(str::is_empty))
}

fn is_header(cells: &StringRecord) -> bool {
    [Column::M, Column::N, Column::K]
        .into_iter()
        .all(|needed| cells.iter().any(|cell| Column::named(cell) == Some(needed)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Column {
    Class,
    M,
    N,
    K,
    Batch,
    DType,
    OutDType,
    ALayout,
    BLayout,
    Fusion,
}

impl Column {
    fn named(heading: &str) -> Option<Self> {
        let letters: String = heading.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
        Some(match letters.as_str() {
            "class" => Self::Class,
            "m" => Self::M,
            "n" => Self::N,
            "k" => Self::K,
            "batch" | "batches" | "batchsize" | "batchcount" => Self::Batch,
            "dtype" | "type" | "datatype" => Self::DType,
            "outdtype" | "outtype" | "outputtype" => Self::OutDType,
            "alayout" | "layouta" => Self::ALayout,
            "blayout" | "layoutb" => Self::BLayout,
            "fusion" => Self::Fusion,
            _ => return None,
        })
    }
}

struct Table {
    /// Each heading, and what it means.
    columns: Vec<(String, Option<Column>)>,
    delimiter: u8,
}

impl Table {
    /// Returns the headings that are ignored.
    fn set_header(&mut self, headings: &StringRecord) -> Result<Vec<String>, String> {
        self.columns.clear();
        for heading in headings {
            let column = Column::named(heading);
            if let Some((earlier, _)) =
                self.columns.iter().find(|(_, other)| column.is_some() && *other == column)
            {
                return Err(format!("the columns `{earlier}` and `{heading}` mean the same; remove one"));
            }
            self.columns.push((heading.to_owned(), column));
        }
        let ignored = self.columns.iter().filter(|(heading, column)| column.is_none() && !heading.is_empty());
        Ok(ignored.map(|(heading, _)| heading.clone()).collect())
    }

    fn shape(&self, cells: &StringRecord) -> Result<Shape, String> {
        if let Some(extra) = cells.iter().skip(self.columns.len()).find(|cell| !cell.is_empty()) {
            return Err(format!("`{extra}` lies beyond the header's {} columns", self.columns.len()));
        }
        let is_total =
            |cell: &&str| ["total", "totals", "sum"].contains(&cell.to_lowercase().trim_end_matches(':'));
        if let Some(label) = cells.iter().find(is_total) {
            return Err(format!("`{label}` suggests a sum of the rows above; remove the row, or rename it"));
        }
        let extent = |cell: &str| parse_extent(cell, self.delimiter == b',');
        let order = |cell: &str| cell.parse().map_err(|error| format!("but {error}"));
        let fusion = |cell: &str| match cell {
            "none" | "-" => Ok(None),
            _ => cell.parse().map(Some).map_err(|error| format!("but {error}")),
        };
        let required = |column, name| self.cell(cells, column, extent)?.ok_or(format!("{name} is empty"));

        let (m, n, k) = (required(Column::M, "m")?, required(Column::N, "n")?, required(Column::K, "k")?);
        let usual = Shape::new(m, n, k, self.cell(cells, Column::DType, parse_dtype)?.unwrap_or(DType::BF16));
        Ok(Shape {
            class: self.cell(cells, Column::Class, |cell| Ok(cell.to_owned()))?.unwrap_or(usual.class),
            batch: self.cell(cells, Column::Batch, extent)?.unwrap_or(usual.batch),
            out_dtype: self.cell(cells, Column::OutDType, parse_dtype)?.unwrap_or(usual.out_dtype),
            a_layout: self.cell(cells, Column::ALayout, order)?.unwrap_or(usual.a_layout),
            b_layout: self.cell(cells, Column::BLayout, order)?.unwrap_or(usual.b_layout),
            fusion: self.cell(cells, Column::Fusion, fusion)?.flatten(),
            ..usual
        })
    }

    /// The value in a column; `None` if the column is absent or the cell empty.
    fn cell<T>(
        &self,
        cells: &StringRecord,
        column: Column,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let found = self
            .columns
            .iter()
            .zip(cells)
            .find(|((_, meaning), cell)| *meaning == Some(column) && !cell.is_empty());
        let Some(((heading, _), cell)) = found else { return Ok(None) };
        // The reader leaves the quotes on a cell that follows a space.
        parse(cell.trim_matches('"')).map(Some).map_err(|problem| format!("{heading} is `{cell}`, {problem}"))
    }
}

/// A type by our name for it, or by PyTorch's or NumPy's.
fn parse_dtype(cell: &str) -> Result<DType, String> {
    let name = cell.to_ascii_lowercase();
    let name = match name.trim_start_matches("torch.") {
        "fp16" | "float16" | "half" => "f16",
        "bfloat16" => "bf16",
        "fp32" | "float32" => "f32",
        "fp64" | "float64" | "double" => "f64",
        "float8_e4m3fn" => "e4m3",
        "float8_e5m2" => "e5m2",
        "int8" => "i8",
        "int32" => "i32",
        "fp8" => return Err("which could be e4m3 or e5m2; write one of those".to_owned()),
        other => other,
    };
    let known = name.parse().ok().filter(|_| cute_sys::Scalar::named(name).is_some());
    known.ok_or_else(|| "but the types are f16 bf16 tf32 f32 f64 e4m3 e5m2 i8 i32".to_owned())
}
