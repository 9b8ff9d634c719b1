//! Why an operation has no lawful result.

/// The result of an operation of the algebra.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The rule that an operation's arguments break.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One number has to divide another and does not.
    #[error("divisibility: {0}")]
    Divisibility(String),
    /// The right operand's modes each compose, but their sum carries into the next mode.
    #[error("carry: {0}")]
    Carry(String),
    /// Two coordinates share an offset where none may.
    #[error("not injective: {0}")]
    NonInjective(String),
    /// Two tuples do not nest alike.
    #[error("rank: {0}")]
    Rank(String),
    /// A number lies outside its range: a negative extent, say.
    #[error("range: {0}")]
    Range(String),
    /// A size or an offset does not fit 64 bits.
    #[error("overflow: {0}")]
    Overflow(String),
    /// A run-time integer would decide the structure of the result.
    #[error("not constant: {0}")]
    NotConstant(String),
    /// A basis vector stands where a plain integer must, or the reverse.
    #[error("basis: {0}")]
    Basis(String),
    /// A swizzle's source and target bits overlap.
    #[error("swizzle: {0}")]
    Swizzle(String),
    /// The hardware has no such instruction, or threads and values do not fit it.
    #[error("atom: {0}")]
    Atom(String),
    /// Text that is not in CuTe's notation.
    #[error("column {column}: {message}")]
    Parse {
        /// Where the mistake is, counted in characters from 1.
        column: usize,
        /// What was expected there.
        message: String,
    },
}
