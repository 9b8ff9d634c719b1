//! The inverses, which lead from offsets back to indices.

use super::coalesce::merged;
use super::leaf::{checked_mul, constant, is};
use super::tuple::Few;
use super::{Error, Layout, Leaf, Mode, Result};

/// A mode of constant stride, with the index at which it takes its first step.
#[derive(Clone, Copy)]
struct Step<L> {
    extent: L,
    stride: i64,
    weight: L,
}

impl<L: Leaf> Layout<L> {
    /// The indices at which `self` has the offsets 0, 1, 2 and so on, as far as whole modes continue that run.
    ///
    /// Law: `self(R(i)) = i` for every index `i` of `R`. Modes with run-time strides take no part.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::new([4, 8], [8, 1])?.right_inverse()?.to_string(), "(8,4):(4,1)");
    /// assert_eq!(Layout::new([4, 8], [9, 1])?.right_inverse()?.to_string(), "8:4");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn right_inverse(&self) -> Result<Self> {
        self.check_plain("inverse")?;
        if self.is_empty() {
            return Self::single(L::from(0), 0);
        }
        let mut modes = Few::new();
        let mut run = L::from(1);
        for Step { extent, stride, weight } in self.steps_by_stride() {
            if is(run, stride) {
                modes.push(Mode::new(extent, weight));
                run = run * extent;
            }
        }
        Ok(Self::from_leaves(merged(modes)))
    }

    /// The layout that leads from each offset of `self` back to an index that has it.
    ///
    /// Law: `self(R(self(i))) = self(i)`, which for an injective layout is `R(self(i)) = i`.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// let padded = Layout::new([4, 8], [9, 1])?;
    /// assert_eq!(padded.left_inverse()?.to_string(), "(9,4):(4,1)");
    /// assert_eq!(padded.left_inverse()?.eval(padded.eval(13)?)?, 13);
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Divisibility`] unless each stride divides the next larger one, [`Error::NonInjective`] if
    /// modes overlap, and [`Error::Range`] for a negative stride.
    pub fn left_inverse(&self) -> Result<Self> {
        self.check_plain("inverse")?;
        if self.is_empty() {
            return Self::single(L::from(0), 0);
        }
        for mode in self.0.few_leaves().iter().filter(|mode| !is(mode.extent, 1)) {
            if mode.stride.constant("a stride to invert")? < 0 {
                return Err(Error::Range(format!(
                    "{self} has no left inverse: stride {} is negative",
                    mode.stride
                )));
            }
        }
        let steps = self.steps_by_stride();
        let mut modes = Few::new();
        let mut below = Step { extent: L::from(1), stride: 1, weight: L::from(0) };
        for &step in steps.iter().filter(|step| step.stride != 0) {
            let (value, divisor) = (step.stride, below.stride);
            if value % divisor != 0 {
                let message = format!(
                    "{self} has no left inverse: stride {value} is not a multiple of stride {divisor}"
                );
                return Err(Error::Divisibility { value: Some(value), divisor, message });
            }
            if value / divisor < constant(below.extent, "the extent of an inner mode to invert")? {
                return Err(Error::NonInjective(format!(
                    "{self} has no left inverse: stride {value} falls inside the mode {}:{divisor}",
                    below.extent
                )));
            }
            modes.push(Mode::new(value / divisor, below.weight));
            below = step;
        }
        modes.push(Mode::new(steps.last().map_or(L::from(1), |step| step.extent), below.weight));
        Self::from_leaves(merged(modes)).checked()
    }

    /// The coalesced modes of constant stride, smallest stride first.
    fn steps_by_stride(&self) -> Few<Step<L>> {
        let mut steps = Few::new();
        let mut weight = L::from(1);
        for Mode { extent, stride } in merged(self.0.few_leaves()) {
            steps.extend(stride.scale().as_const().map(|stride| Step { extent, stride, weight }));
            weight = weight * extent;
        }
        // Of two modes with one stride, a right inverse uses the first. Sorting by exchange, which is not
        // stable, makes that the same one as in CuTe.
        for settled in 0..steps.len() {
            for other in settled + 1..steps.len() {
                if steps[other].stride < steps[settled].stride {
                    steps.swap(settled, other);
                }
            }
        }
        steps
    }

    /// The indices at which both layouts have the offsets 0, 1, 2 and so on.
    ///
    /// Law: `self(R(i)) = other(R(i)) = i` for every index `i` of `R`. The run ends where a run-time
    /// integer would decide how it goes on.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// let (dense, padded) = (Layout::new([4, 8], [8, 1])?, Layout::new([4, 8], [9, 1])?);
    /// assert_eq!(dense.max_common_layout(&padded)?.to_string(), "8:4");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn max_common_layout(&self, other: &Self) -> Result<Layout> {
        self.check_plain("contiguous elements")?;
        let candidates = other.right_inverse()?;
        if self.is_empty() || other.is_empty() {
            return Layout::single(0, 0);
        }
        let mut digits = self.constant_digits();
        let mut common = Few::new();
        let mut run = 1;
        for mode in candidates.0.few_leaves() {
            let Some(weight) = mode.stride.scale().as_const().filter(|&weight| weight > 0) else { break };
            let Some(digit) = digits.iter_mut().rfind(|digit| weight % digit.weight == 0) else { break };
            let step = weight / digit.weight;
            if digit.stride.checked_mul(step) != Some(run) {
                break;
            }
            // `extent` counts the values that the digit has left.
            let taken = mode.extent.divisor().clamp(1, (digit.extent - 1) / step + 1);
            digit.extent -= (taken - 1) * step;
            common.push(Mode::new(taken, weight));
            run = checked_mul(run, taken)?;
            if !is(mode.extent, taken) {
                break;
            }
        }
        Ok(Layout::from_leaves(merged(common)))
    }

    /// The coalesced modes up to the first of run-time extent, of which its known divisor stands for it.
    /// A run-time stride is given as 0, which continues no run.
    fn constant_digits(&self) -> Few<Step<i64>> {
        let mut digits = Few::new();
        let mut weight = 1;
        for Mode { extent, stride } in merged(self.0.few_leaves()) {
            digits.push(Step {
                extent: extent.divisor().max(1),
                stride: stride.scale().as_const().unwrap_or(0),
                weight,
            });
            let Some(extent) = extent.as_const() else { break };
            weight *= extent;
        }
        digits
    }

    /// How many elements a copy between the two layouts can move as one vector from offset 0.
    ///
    /// Law: both place the offsets `0..n` at the same indices.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// let rows = Layout::row_major([4, 8])?;
    /// assert_eq!(rows.max_common_vector(&Layout::new([4, 8], [9, 1])?)?, 8);
    /// assert_eq!(rows.max_common_vector(&Layout::col_major([4, 8])?)?, 1);
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn max_common_vector(&self, other: &Self) -> Result<i64> {
        Ok(self.max_common_layout(other)?.size())
    }
}
