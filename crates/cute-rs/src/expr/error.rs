//! Why an expression has no value, and where in it.

use std::fmt;

use crate::value;

/// How much of a long expression is shown on each side of a mistake.
const CONTEXT_CHARACTERS: usize = 50;

/// A mistake in an expression, or an operation's refusal of its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    column: usize,
    cause: value::Error,
}

impl Error {
    /// Places a refusal at `column`. A mistake in the text knows its own place.
    pub(super) fn at(column: usize) -> impl Fn(value::Error) -> Self {
        move |cause| match cause {
            value::Error::Parse { column, .. } => Self { column, cause },
            _ => Self { column, cause },
        }
    }

    /// Where the mistake, or the refused call or literal, starts. Characters are counted from 1.
    pub fn column(&self) -> usize {
        self.column
    }

    /// The rule that is broken.
    pub fn cause(&self) -> &value::Error {
        &self.cause
    }

    /// Whether the expression is well formed, and the algebra has no answer to it.
    pub fn is_refusal(&self) -> bool {
        !matches!(self.cause, value::Error::Parse { .. })
    }

    /// Two lines: the part of `expression` around the error, and a caret under its column.
    ///
    /// ```
    /// let expression = "size((4,8):(8;1))";
    /// let error = cute_rs::expr::evaluate(expression).unwrap_err();
    /// assert_eq!(error.to_string(), "column 14: expected `,` or `)`, found `;`");
    /// assert_eq!(error.pointer(expression), "size((4,8):(8;1))\n             ^");
    /// ```
    pub fn pointer(&self, expression: &str) -> String {
        let before = (self.column - 1).min(CONTEXT_CHARACTERS);
        let shown = expression.chars().skip(self.column - 1 - before).take(before + CONTEXT_CHARACTERS);
        // Each character has to take one column, and none may steer the terminal.
        let shown: String = shown.map(|c| if c.is_control() || c == '\u{feff}' { ' ' } else { c }).collect();
        format!("{}\n{:before$}^", shown.trim_end(), "")
    }
}

impl From<value::Error> for Error {
    fn from(cause: value::Error) -> Self {
        Self::at(1)(cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_refusal() && self.column > 1 {
            write!(f, "column {}: ", self.column)?;
        }
        self.cause.fmt(f)
    }
}

impl std::error::Error for Error {}
