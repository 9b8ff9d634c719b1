//! How shared memory serves one warp's instruction.

use std::fmt;

pub(crate) const BANKS: usize = 32;
pub(super) const BANK_BYTES: i64 = 4;
/// What all banks together deliver at once.
pub(super) const WAVEFRONT_BYTES: i64 = BANKS as i64 * BANK_BYTES;

/// One pass through shared memory: for each bank, the first thread that it serves.
pub(crate) type Wavefront = [Option<usize>; BANKS];

/// How often a pattern has to pass through shared memory.
///
/// There are 32 banks of 4 bytes, and a bank delivers one word a pass, to any number of threads. A warp's
/// instruction is served in phases of 128 bytes: all 32 lanes for up to 4 bytes a lane, 16 lanes at a time
/// for 8 bytes, and 8 at a time for 16 bytes and for `ldmatrix`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BankConflicts {
    /// The passes that the worst phase needs; 1 means that there are no conflicts.
    pub ways: usize,
    /// The passes that all phases need together.
    pub wavefronts: usize,
    /// The number of phases, and so of passes if nothing conflicted.
    pub ideal_wavefronts: usize,
}

impl BankConflicts {
    pub(super) fn add_phase(self, passes: usize) -> Self {
        Self {
            ways: self.ways.max(passes),
            wavefronts: self.wavefronts + passes,
            ideal_wavefronts: self.ideal_wavefronts + 1,
        }
    }
}

impl fmt::Display for BankConflicts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ways, wavefronts, ideal_wavefronts } = self;
        match (ways, wavefronts) {
            (_, 1) => write!(f, "no bank conflicts: 1 wavefront"),
            (..=1, _) => write!(f, "no bank conflicts: {wavefronts} wavefronts"),
            _ => write!(
                f,
                "{ways}-way bank conflicts: {wavefronts} wavefronts where {ideal_wavefronts} would do"
            ),
        }
    }
}

/// The passes that serve one phase, in which each `(thread, address)` accesses `bytes` aligned bytes.
pub(super) fn wavefronts(lanes: impl Iterator<Item = (usize, i64)>, bytes: i64) -> Vec<Wavefront> {
    let mut passes: Vec<Wavefront> = Vec::new();
    let mut served = Vec::with_capacity(BANKS);
    for (thread, address) in lanes {
        let first_word = address.div_euclid(BANK_BYTES);
        if served.contains(&first_word) {
            continue;
        }
        served.push(first_word);
        let first_bank = first_word.rem_euclid(BANKS as i64) as usize;
        let pass = passes.iter().position(|pass| pass[first_bank].is_none()).unwrap_or(passes.len());
        passes.resize(passes.len().max(pass + 1), [None; BANKS]);
        passes[pass][first_bank..][..(bytes / BANK_BYTES).max(1) as usize].fill(Some(thread));
    }
    passes
}
