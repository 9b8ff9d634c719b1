//! Epilogues: Rust closures that are traced into a kernel.

mod presets;
mod probe;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

pub(crate) use probe::Traced;

use crate::{Error, Float, Int, Result, Role};

/// What happens to each element between `alpha * A * B + beta * C` and its store to D.
///
/// An epilogue is a chain of closures. They run while a kernel is generated, on [`Float`]s that stand for
/// registers: `f64` if the sums or D are `f64` or D is `i32`, else `f32`. Two epilogues that trace alike
/// are equal and share their kernels. Build one once and reuse it; a clone is cheap.
///
/// ```
/// use cute_gemm::Epilogue;
///
/// let ready_made = Epilogue::new().bias().relu();
/// let leaky = Epilogue::new().bias().then(|x, site| x.lt(0.0).select(x * site.scalar("slope"), x));
/// assert_ne!(ready_made, leaky);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Epilogue(Option<Arc<Chain>>);

struct Chain {
    steps: Vec<Step>,
    traced: OnceLock<Result<Traced, String>>,
}

type EachFn = dyn Fn(Float, &Site<'_>) -> Float + Send + Sync;
type PairFn = dyn Fn([Float; 2], &Site<'_>) -> Float + Send + Sync;

#[derive(Clone)]
enum Step {
    Each(Arc<EachFn>),
    Pair(Arc<PairFn>),
}

impl Epilogue {
    /// The epilogue that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a step that maps each element.
    pub fn then(self, step: impl Fn(Float, &Site<'_>) -> Float + Send + Sync + 'static) -> Self {
        self.append(Step::Each(Arc::new(step)))
    }

    /// Appends a step that makes column `j` from columns `2j` and `2j + 1`. From this step on, which may
    /// occur once, tensors have half of B's columns, and so has D.
    pub fn then_pairs(self, step: impl Fn([Float; 2], &Site<'_>) -> Float + Send + Sync + 'static) -> Self {
        self.append(Step::Pair(Arc::new(step)))
    }

    fn append(self, step: Step) -> Self {
        let steps = self.steps().iter().cloned().chain([step]).collect();
        Self(Some(Arc::new(Chain { steps, traced: OnceLock::new() })))
    }

    fn steps(&self) -> &[Step] {
        self.0.as_ref().map_or(&[], |chain| &chain.steps)
    }

    pub(crate) fn is_identity(&self) -> bool {
        self.0.is_none()
    }

    /// What the closures read and write, and what they compute.
    pub(crate) fn traced(&self) -> Result<&Traced> {
        static IDENTITY: Traced = Traced::IDENTITY;
        let Some(chain) = &self.0 else { return Ok(&IDENTITY) };
        let traced = chain.traced.get_or_init(|| probe::trace(self));
        traced.as_ref().map_err(|reason| Error::Epilogue(reason.clone()))
    }

    /// Runs the steps on a thread's elements, in which the even and odd column of each pair are neighbours.
    /// Both elements of a pair that has been merged hold its result.
    pub(crate) fn apply(&self, values: &mut [Float], tensors: &dyn Tensors) {
        let mut paired = false;
        for step in self.steps() {
            paired |= matches!(step, Step::Pair(_));
            let width = if paired { 2 } else { 1 };
            for (element, values) in (0..).step_by(width).zip(values.chunks_exact_mut(width)) {
                let site = Site { tensors, element, paired };
                values.fill(match step {
                    Step::Each(step) => step(values[0], &site),
                    Step::Pair(step) => step([values[0], values[1]], &site),
                });
            }
        }
    }
}

impl PartialEq for Epilogue {
    fn eq(&self, other: &Self) -> bool {
        let same_closures = self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr);
        same_closures || matches!((self.traced(), other.traced()), (Ok(a), Ok(b)) if a == b)
    }
}

impl Eq for Epilogue {}

impl Hash for Epilogue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.traced().ok().map(|traced| traced.digest).hash(state);
    }
}

impl fmt::Debug for Epilogue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epilogue").field("steps", &self.steps().len()).finish_non_exhaustive()
    }
}

/// What a [`Site`] reaches: a kernel's tensors, or the probe's stand-ins.
pub(crate) trait Tensors {
    /// The row, column and matrix of an element, before any pairing.
    fn position(&self, element: usize) -> [Int; 3];
    fn read(&self, role: Role, site: &Site<'_>) -> Float;
    fn write(&self, role: Role, site: &Site<'_>, value: Float);
}

/// The element that a step of an [`Epilogue`] is at.
///
/// A tile may overhang D. Steps run there too, but read zeros and write nothing.
pub struct Site<'a> {
    tensors: &'a dyn Tensors,
    pub(crate) element: usize,
    pub(crate) paired: bool,
}

impl Site<'_> {
    /// The element's row in D.
    pub fn row(&self) -> Int {
        self.tensors.position(self.element)[0]
    }

    /// The element's column.
    pub fn column(&self) -> Int {
        self.tensors.position(self.element)[1] / if self.paired { 2 } else { 1 }
    }

    /// The number of the element's matrix in a batch, or of its group.
    pub fn batch(&self) -> Int {
        self.tensors.position(self.element)[2]
    }

    /// The number given to [`Gemm::scalar`](crate::Gemm::scalar). A new value compiles nothing.
    pub fn scalar(&self, name: &'static str) -> Float {
        self.tensors.read(Role::Scalar(name), self)
    }

    /// This element of the tensor, row vector or column vector given to [`Gemm::input`](crate::Gemm::input).
    pub fn input(&self, name: &'static str) -> Float {
        self.tensors.read(Role::Input(name), self)
    }

    /// Stores `value` to this element of the tensor given to [`Gemm::output`](crate::Gemm::output).
    pub fn output(&self, name: &'static str, value: Float) {
        self.tensors.write(Role::Output(name), self, value);
    }
}

impl fmt::Debug for Site<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Site").field("element", &self.element).finish_non_exhaustive()
    }
}
