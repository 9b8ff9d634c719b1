//! One GEMM to run and check: what it computes, where its operands lie, and their values.

mod file;
mod formula;
mod inputs;
mod scales;
mod stored;

use std::{fmt, hint::black_box, ops::Range};

use cute_check::{Geometry, Scalar, View};
use cute_gemm::weights::WeightLayout;
use cute_runtime::DType;
pub use file::{FileOptions, TensorError};
pub use formula::{Activation, Formula, UnknownActivation};
pub use inputs::{Checker, Inputs};
use scales::Scales;
pub(crate) use stored::{Stored, gathered_row};

use crate::{Error, Fusion, Order, Result, Shape};

/// A dense operand's type and layout.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub(crate) dtype: DType,
    pub(crate) scalar: Scalar,
    pub(crate) geometry: Geometry,
}

impl Operand {
    fn dense(dtype: DType, extents @ [batch, rows, cols]: [usize; 3], order: Order) -> Result<Self> {
        let scalar = Scalar::named(dtype.name()).ok_or(Error::NotAGemmType(dtype))?;
        let bytes =
            extents.into_iter().try_fold(dtype.bytes(), |bytes, extent| bytes.checked_mul(extent.max(1)));
        // The margin lets callers add and pad sizes freely.
        if bytes.is_none_or(|bytes| bytes > usize::MAX / 8) {
            return Err(Error::TooLarge { extents });
        }
        let matrix = if order == Order::Row {
            Geometry::row_major(rows, cols)
        } else {
            Geometry::col_major(rows, cols)
        };
        Ok(Self { dtype, scalar, geometry: matrix.batched(batch, (rows * cols) as i64) })
    }

    pub(crate) fn elements(&self) -> usize {
        self.geometry.extents.iter().product()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.elements() * self.dtype.bytes()
    }

    /// Some rows of one matrix, as an operand, and the byte at which they start.
    fn part(&self, matrix: usize, rows: Range<usize>) -> (Self, usize) {
        let (mut part, [apart, down, _]) = (*self, self.geometry.strides.map(|stride| stride as usize));
        part.geometry.extents[..2].copy_from_slice(&[1, rows.len()]);
        (part, (matrix * apart + rows.start * down) * self.dtype.bytes())
    }

    /// Some columns of the first matrix, likewise.
    fn columns(&self, columns: Range<usize>) -> (Self, usize) {
        let mut part = *self;
        part.geometry.extents[2] = columns.len();
        (part, columns.start * self.geometry.strides[2] as usize * self.dtype.bytes())
    }

    fn view<'a>(&self, bytes: &'a [u8]) -> View<'a> {
        View::new(bytes, self.scalar, self.geometry).expect("an operand's values are as long as the operand")
    }
}

/// A GEMM without its values.
#[derive(Clone, Debug)]
pub struct Task {
    pub(crate) shape: Shape,
    pub(crate) formula: Formula,
    pub(crate) a: Operand,
    pub(crate) b: Operand,
    pub(crate) c: Option<Operand>,
    pub(crate) bias: Option<Operand>,
    pub(crate) scales: Option<Scales>,
    /// What our kernel takes in place of B, if that is quantised.
    pub(crate) weights: Option<WeightLayout>,
    pub(crate) d: Operand,
    /// Whether D is saved with a leading batch mode, which may be 1.
    has_batch_mode: bool,
}

impl Task {
    /// A GEMM of this shape. It has a C, of D's type, unless beta is 0.
    pub fn new(shape: &Shape, formula: Formula) -> Result<Self> {
        let Shape { m, n, k, batch, dtype, out_dtype, a_layout, b_layout, fusion, .. } = *shape;
        let lacks = match fusion {
            Some(Fusion::Swiglu) if n % 2 != 0 => Some("an even N"),
            Some(Fusion::Grouped | Fusion::Gathered | Fusion::Masked) if a_layout != Order::Row => {
                Some("a row-major A")
            }
            Some(Fusion::GroupedK) if (a_layout, b_layout) != (Order::Col, Order::Row) => {
                Some("a column-major A and a row-major B")
            }
            Some(own)
                if own.weights().is_some()
                    && (!matches!(dtype, DType::F16 | DType::BF16) || b_layout != Order::Col) =>
            {
                Some("f16 or bf16, and a column-major B")
            }
            Some(own) if own.weights().is_some() && batch == 0 => Some("a matrix of weights"),
            Some(own)
                if own.microscaling().is_some()
                    && (dtype, batch, a_layout, b_layout) != (DType::BF16, 1, Order::Row, Order::Col) =>
            {
                Some("one row-major A and one column-major B, which start as bf16")
            }
            Some(Fusion::Mxfp4 | Fusion::Nvfp4 | Fusion::Mxfp4Weights | Fusion::Nvfp4Weights)
                if k % 2 != 0 =>
            {
                Some("an even K")
            }
            Some(Fusion::BlockScaled) if !matches!(dtype, DType::E4M3 | DType::E5M2) => Some("e4m3 or e5m2"),
            Some(own)
                if formula != Formula::default()
                    && own.weights().is_none()
                    && own.microscaling().is_none() =>
            {
                Some("the plain product to start from")
            }
            _ => None,
        };
        if let Some((fusion, needs)) = fusion.zip(lacks) {
            return Err(Error::Fusion { fusion, needs });
        }
        let ([stack, width], has_bias) = (shape.stack_and_width(), fusion == Some(Fusion::BiasGelu));
        let [in_a, in_b] = if shape.has_groups_along_k() { [1, 1] } else { [stack, batch] };
        let d = Operand::dense(out_dtype, [stack, m, width], Order::Row)?;
        let formula = match fusion {
            Some(Fusion::BiasGelu) => Formula { activation: Some(Activation::Gelu), ..formula },
            Some(Fusion::PlusC) => Formula { beta: 1.0, ..formula },
            _ => formula,
        };
        Ok(Self {
            shape: shape.clone(),
            formula,
            a: Operand::dense(dtype, [in_a, m, k], a_layout)?,
            b: Operand::dense(dtype, [in_b, k, n], b_layout)?,
            c: (formula.beta != 0.0).then_some(d),
            bias: has_bias.then(|| Operand::dense(out_dtype, [1, 1, n], Order::Row)).transpose()?,
            scales: Scales::of(shape),
            weights: fusion
                .and_then(Fusion::weights)
                .map(|scheme| WeightLayout::new(scheme, dtype, [n, k, batch]))
                .transpose()?,
            d,
            has_batch_mode: batch != 1,
        })
    }

    /// The extents, types and layouts.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub(crate) fn input_bytes(&self) -> usize {
        [Some(self.a), Some(self.b), self.c, self.bias].iter().flatten().map(Operand::bytes).sum()
    }
}

/// Refuses work that is sure to run out of host memory, before any time goes into it.
pub(crate) fn require_host_memory(bytes: usize) -> Result<()> {
    // The compiler may drop an allocation that nothing uses, and with it the failure.
    black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).map_err(|_| Error::HostMemory { bytes })
}

/// One line, such as `D = relu(A·B + bias); M=2 N=3 K=4; bf16 to f32; A row, B col`.
impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shape { m, n, k, batch, dtype, out_dtype, a_layout, b_layout, .. } = self.shape;
        write!(f, "{}; M={m} N={n} K={k}", self.formula.equation(self.bias.is_some()))?;
        if self.has_batch_mode {
            write!(f, " batch={batch}")?;
        }
        write!(f, "; {dtype} to {out_dtype}; A {a_layout}, B {b_layout}")
    }
}
