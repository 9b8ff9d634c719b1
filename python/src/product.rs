//! A product of matrices in PyTorch's memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use cute_gemm::weights::{WeightLayout, WeightsRef};
use cute_gemm::{
    Device, Epilogue, Gemm, Grouping, MatLayout, MatMut, MatRef, Problem, Result, Role, Slice, SliceMut,
};
use pyo3::PyResult;
use pyo3::exceptions::PyValueError;
use smallvec::SmallVec;

pub(crate) const BIAS: Role = Role::Input("bias");
pub(crate) const RESIDUAL: Role = Role::Input("residual");
pub(crate) const RESULT_SCALE: Role = Role::Input("result_scale");

pub(crate) static BATCH_INVARIANT: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub(crate) struct Matrix {
    pub(crate) address: u64,
    pub(crate) layout: MatLayout,
}

pub(crate) type Matrices = SmallVec<[(Role, Matrix); 6]>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Activation {
    None,
    Relu,
    Gelu,
    Silu,
    Swiglu,
}

impl Activation {
    /// By its place in `ACTIVATIONS`, in `_activations.py`.
    pub(crate) fn numbered(number: u8) -> PyResult<Self> {
        let all = [Self::None, Self::Relu, Self::Gelu, Self::Silu, Self::Swiglu];
        all.get(usize::from(number))
            .copied()
            .ok_or_else(|| PyValueError::new_err(format!("there is no activation {number}")))
    }
}

#[derive(Clone)]
pub(crate) struct Product {
    /// With D, A, and B or the weights' bytes, and with both or neither of the groups' two.
    pub(crate) matrices: Matrices,
    pub(crate) weights: Option<WeightLayout>,
    pub(crate) grouping: Grouping,
    pub(crate) activation: Activation,
    pub(crate) tf32: bool,
    pub(crate) fast_accumulation: bool,
}

impl Product {
    pub(crate) fn new(matrices: Matrices, activation: Activation, tf32: bool) -> Self {
        Self { matrices, weights: None, grouping: Grouping::Rows, activation, tf32, fast_accumulation: false }
    }

    fn find(&self, role: Role) -> Option<Matrix> {
        self.matrices.iter().find(|own| own.0 == role).map(|own| own.1)
    }

    /// # Safety
    ///
    /// Each matrix must lie in the memory of `device` until the call has run.
    pub(crate) unsafe fn call<'a>(&self, device: &Device) -> Result<Gemm<'a>> {
        let required = |role| self.find(role).ok_or(cute_gemm::Error::Missing(role));
        // SAFETY: the caller's promise is the same.
        let input = |Matrix { address, layout }| unsafe { MatRef::from_raw_parts(device, address, layout) };
        // SAFETY: likewise, and PyTorch's memory is writable.
        let output = |Matrix { address, layout }| unsafe { MatMut::from_raw_parts(device, address, layout) };
        let (d, a) = (output(required(Role::D)?)?, input(required(Role::A)?)?);
        let call = match (self.weights, required(Role::B)?) {
            (Some(weights), Matrix { address, layout }) => {
                // SAFETY: the callers have checked that the weights are one contiguous row of bytes.
                let bytes = unsafe { Slice::<u8>::from_raw_parts(device, address, layout.extents()[1]) };
                Gemm::quantized(d, a, WeightsRef::new(bytes, weights)?)
            }
            (None, b) => Gemm::new(d, a, input(b)?),
        };
        // A call is large, so settings that it already has are not worth moving it for.
        let (mut call, inputs) = (call, [BIAS, RESIDUAL, RESULT_SCALE].map(|role| self.find(role).is_some()));
        if self.activation != Activation::None || inputs.contains(&true) {
            call = call.epilogue(&epilogue(self.activation, inputs));
        }
        let is_invariant = BATCH_INVARIANT.load(Ordering::Relaxed);
        if self.tf32 || self.fast_accumulation || is_invariant {
            call =
                call.tf32(self.tf32).fast_accumulation(self.fast_accumulation).batch_invariant(is_invariant);
        }
        for &(role, matrix) in &self.matrices {
            call = match role {
                Role::Input(name) => call.input(name, input(matrix)?),
                Role::ScaleA => call.scale_a(input(matrix)?),
                Role::ScaleB => call.scale_b(input(matrix)?),
                Role::MicroscaleA => call.microscales(input(matrix)?, input(required(Role::MicroscaleB)?)?),
                Role::ScaleD => call.scale_d(output(matrix)?),
                Role::GroupSizes => {
                    let (count, flag) = (matrix.layout.extents()[1], required(Role::GroupOverrun)?.address);
                    // SAFETY: `_grouped.py` makes both, as contiguous rows of `i32`.
                    let (sizes, flag) = unsafe {
                        (
                            Slice::<i32>::from_raw_parts(device, matrix.address, count),
                            SliceMut::<i32>::from_raw_parts(device, flag, 1),
                        )
                    };
                    if self.grouping == Grouping::AlongK {
                        call.grouped_along_k(sizes, flag)
                    } else {
                        call.grouped(sizes, flag)
                    }
                }
                _ => continue,
            };
        }
        Ok(call)
    }
}

/// The problem of a call with no activation.
pub(crate) fn plain_problem([d, a, b]: [MatLayout; 3], bias: Option<MatLayout>, tf32: bool) -> Problem {
    let problem = Problem::new(d, a, b)
        .epilogue(&epilogue(Activation::None, [bias.is_some(), false, false]))
        .tf32(tf32)
        .batch_invariant(BATCH_INVARIANT.load(Ordering::Relaxed));
    bias.into_iter().fold(problem, |problem, bias| problem.with(BIAS, bias))
}

/// An epilogue is traced at its first use, so each is kept.
fn epilogue(
    activation: Activation,
    inputs @ [has_bias, has_residual, has_result_scale]: [bool; 3],
) -> Epilogue {
    type Known = HashMap<(Activation, [bool; 3]), Epilogue>;
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    let build = || {
        let linear = if has_bias { Epilogue::new().bias() } else { Epilogue::new() };
        let activated = match activation {
            Activation::None => linear,
            Activation::Relu => linear.relu(),
            Activation::Gelu => linear.gelu(),
            Activation::Silu => linear.silu(),
            Activation::Swiglu => linear.swiglu(),
        };
        let added = if has_residual { activated.residual() } else { activated };
        if has_result_scale { added.then(|x, site| x * site.input("result_scale")) } else { added }
    };
    KNOWN
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .entry((activation, inputs))
        .or_insert_with(build)
        .clone()
}
