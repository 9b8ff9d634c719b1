//! `cute layout`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use clap::Args;
use cute_rs::expr;
use cute_runtime::files::OutputFile;

use crate::failure::Failure;

const EXAMPLES: &str = "\
Examples:
  cute layout 'composition((6,2):(8,2), (4,3):(3,1))'
  cute layout 'zipped_divide((8,8):(8,1), <2,4>)' --table
  cute layout 'tiled_mma(mma_sync((16,8,16), f16, f16, f32), (2,2,1))' --svg mma.svg
  cute layout 'access(shared(f32, (32,32):(32,1)), (32,1):(1,0))'";

/// Evaluate an expression of the layout algebra, and draw it
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Layout {
    /// An expression in CuTe's notation, or `-` to read one from each line of standard input
    #[arg(required_unless_present = "list")]
    expression: Option<String>,
    /// Draw the result as a table
    #[arg(long)]
    table: bool,
    /// Draw the result into this SVG file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// List the operations that an expression can call
    #[arg(long, exclusive = true)]
    list: bool,
}

impl Layout {
    pub(crate) fn run(self) -> Result<(), Failure> {
        match self.expression.as_deref() {
            None => list_operations(),
            Some("-") if self.table || self.svg.is_some() => Err(Failure::Input(
                "--table and --svg draw one expression, so they do not go with `-`".to_owned(),
            )),
            Some("-") => evaluate_standard_input(),
            Some(expression) => self.evaluate(expression),
        }
    }

    fn evaluate(&self, expression: &str) -> Result<(), Failure> {
        let value = expr::evaluate(expression)
            .map_err(|error| Failure::Input(format!("{error}\n{}", error.pointer(expression))))?;
        if let Some(path) = &self.svg {
            OutputFile::new(path)?.write(value.picture()?.svg().to_string().as_bytes())?;
        }
        let mut output = BufWriter::new(io::stdout());
        if self.table {
            write!(output, "{}", value.picture()?.table())?;
        } else {
            writeln!(output, "{value}")?;
        }
        Ok(output.flush()?)
    }
}

fn list_operations() -> Result<(), Failure> {
    let width = expr::operations().map(|operation| operation.to_string().len()).max().unwrap_or(0);
    for operation in expr::operations() {
        writeln!(io::stdout(), "{operation:width$}  {}", operation.summary())?;
    }
    Ok(())
}

/// A refusal is the answer to its line. Only a line that is no expression is bad input.
fn evaluate_standard_input() -> Result<(), Failure> {
    match expr::evaluate_lines(io::stdin().lock(), io::stdout().lock())?.malformed {
        0 => Ok(()),
        1 => Err(Failure::Input("1 line is not an expression".to_owned())),
        lines => Err(Failure::Input(format!("{lines} lines are not expressions"))),
    }
}
