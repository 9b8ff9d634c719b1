//! MMA atoms: which thread holds which element of one multiply-accumulate instruction.

use super::{Error, Layout, Mode, Result, Tuple};
use crate::{DType, MmaKind, Operand};

/// One multiply-accumulate instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MmaAtom {
    kind: MmaKind,
    shape: [i64; 3],
    dtypes: [DType; 3],
    layouts: [Layout; 3],
}

impl MmaAtom {
    /// A fused multiply-add on `f32` or `f64`.
    pub fn fma(dtype: DType) -> Result<Self> {
        if !matches!(dtype, DType::F32 | DType::F64) {
            return Err(Error::Atom(format!("fma takes f32 or f64, not {dtype}")));
        }
        let single = Layout::col_major([1, 1])?;
        Ok(Self {
            kind: MmaKind::Fma,
            shape: [1; 3],
            dtypes: [dtype; 3],
            layouts: [(); 3].map(|()| single.clone()),
        })
    }

    /// The `mma.sync` of this `[M, N, K]` shape, on `[A, B, C]` of these types.
    pub fn warp(shape: [i64; 3], dtypes: [DType; 3]) -> Result<Self> {
        use DType::*;
        let exists = match dtypes {
            [F16, F16, F16 | F32] | [BF16, BF16, F32] => matches!(shape, [16, 8, 8 | 16]),
            [TF32, TF32, F32] => matches!(shape, [16, 8, 4 | 8]),
            [F64, F64, F64] => matches!(shape, [8, 8, 4] | [16, 8, 4 | 8 | 16]),
            [I8 | U8, I8 | U8, I32] => matches!(shape, [8, 8, 16] | [16, 8, 16 | 32]),
            [E4M3 | E5M2, E4M3 | E5M2, F32] => shape == [16, 8, 32],
            _ => false,
        };
        if !exists {
            return Err(no_such("mma.sync", shape, dtypes));
        }
        let [m, n, k] = shape;
        let run = run_in_register(dtypes[0]);
        let layouts = [quads(m, k, run, 1)?, quads(n, k, run, 1)?, quads(m, n, 2, 1)?];
        Ok(Self { kind: MmaKind::Warp, shape, dtypes, layouts })
    }

    /// The `wgmma` with `n` columns that reads A and B from shared memory. M is 64 and K is 32 bytes.
    pub fn warpgroup(n: i64, dtypes: [DType; 3]) -> Result<Self> {
        use DType::*;
        let shape @ [m, n, k] = [64, n, 32 / dtypes[0].bytes() as i64];
        let n_step = match dtypes {
            [F16, F16, F16 | F32]
            | [BF16, BF16, F32]
            | [TF32, TF32, F32]
            | [E4M3 | E5M2, E4M3 | E5M2, F16 | F32] => 8,
            [I8 | U8, I8 | U8, I32] if n <= 24 => 8,
            [I8 | U8, I8 | U8, I32] => 16,
            _ => return Err(no_such("wgmma", shape, dtypes)),
        };
        if !(8..=256).contains(&n) || n % n_step != 0 {
            return Err(no_such("wgmma", shape, dtypes));
        }
        // Every thread names the whole tile through one descriptor.
        let whole = |rows| Layout::from_modes([Layout::new(128, 0)?, Layout::new([rows, k], [1, rows])?]);
        let values = Layout::new([2, 2, n / 8], [m, 8, 8 * m])?;
        let c = Layout::from_modes([quads(m, n, 2, 4)?.mode(0)?, values])?;
        Ok(Self { kind: MmaKind::Warpgroup, shape, dtypes, layouts: [whole(m)?, whole(n)?, c] })
    }

    /// As [`warpgroup`](Self::warpgroup), with A in registers.
    pub fn warpgroup_register_a(n: i64, dtypes: [DType; 3]) -> Result<Self> {
        let mut atom = Self::warpgroup(n, dtypes)?;
        atom.kind = MmaKind::WarpgroupRegisterA;
        atom.layouts[0] = quads(atom.shape[0], atom.shape[2], run_in_register(dtypes[0]), 4)?;
        Ok(atom)
    }

    /// The instruction family.
    pub fn kind(&self) -> MmaKind {
        self.kind
    }

    /// `[M, N, K]`.
    pub fn shape(&self) -> [i64; 3] {
        self.shape
    }

    /// The element type of `operand`.
    pub fn dtype(&self, operand: Operand) -> DType {
        self.dtypes[operand as usize]
    }

    /// Maps `(thread, value)` to a column-major position in `operand`.
    pub fn layout(&self, operand: Operand) -> &Layout {
        &self.layouts[operand as usize]
    }

    /// How many threads execute the instruction together.
    pub fn threads(&self) -> i64 {
        self.layouts[0].extents()[0]
    }

    /// How many elements of `operand` each thread supplies.
    pub fn values(&self, operand: Operand) -> i64 {
        self.layout(operand).extents()[1]
    }
}

fn no_such(instruction: &str, [m, n, k]: [i64; 3], [a, b, c]: [DType; 3]) -> Error {
    Error::Atom(format!("there is no {instruction} of shape {m}x{n}x{k} that adds {a} * {b} to {c}"))
}

/// How many neighbours along K share a register.
fn run_in_register(dtype: DType) -> i64 {
    (4 / dtype.bytes() as i64).max(1)
}

/// The pattern behind every tensor-core fragment: the four lanes of a quad hold a `run` of columns each,
/// eight quads hold eight rows, and `warps` warps share the rows evenly.
fn quads(rows: i64, columns: i64, run: i64, warps: i64) -> Result<Layout> {
    let modes = |modes: &[(i64, i64)]| {
        let modes = modes.iter().filter(|&&(extent, _)| extent != 1);
        Layout::from_leaves(modes.map(|&(extent, stride)| Mode::new(extent, stride)).collect()).0
    };
    let threads = modes(&[(4, run * rows), (8, 1), (warps, rows / warps)]);
    let values = modes(&[(run, rows), (rows / warps / 8, 8), (columns / (4 * run), 4 * run * rows)]);
    Layout(Tuple::Nest(vec![threads, values])).checked()
}
