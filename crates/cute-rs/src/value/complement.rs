//! The complement and the inverses, which all read a layout's modes in order of stride.

use super::coalesce::merged;
use super::leaf::{ceil_div, checked_mul, constant, is};
use super::{Error, Layout, Leaf, Mode, Result, Tuple};

/// A mode of constants, with the index at which it starts to count.
#[derive(Clone, Copy)]
struct Step {
    extent: i64,
    stride: i64,
    weight: i64,
}

impl<L: Leaf> Layout<L> {
    /// The increasing layout of the offsets at which copies of `self` fit side by side, until together
    /// they reach the size of `cotarget`.
    pub fn complement(&self, cotarget: impl Into<Tuple<L>>) -> Result<Self> {
        let mut modes = Vec::new();
        let mut covered = 1;
        for Step { extent, stride, .. } in self.filter().steps_by_stride()? {
            if stride < covered {
                return Err(Error::NonInjective(format!(
                    "{self} has no complement: stride {stride} falls inside the {covered} offsets below it"
                )));
            }
            modes.push(Mode::new(stride / covered, covered));
            covered = checked_mul(stride, extent)?;
        }
        if covered == 0 {
            return Err(Error::Range(format!("{self} is empty, so it has no complement")));
        }
        // Each extent of the cotarget is rounded up apart, after the copies so far are taken out of it.
        let (mut to_remove, mut stride) = (covered, L::from(covered));
        for extent in cotarget.into().leaves() {
            let copies = ceil_div(extent, to_remove);
            to_remove = extent.as_const().map_or(1, |extent| ceil_div(to_remove, extent.max(1)));
            modes.push(Mode::new(copies, stride));
            stride = checked_mul(stride, copies)?;
        }
        Self::from_leaves(merged(modes)).checked()
    }

    /// The layout `R` with `self(R(i)) = i` for all of `R`'s indices.
    pub fn right_inverse(&self) -> Result<Self> {
        let mut modes = Vec::new();
        let mut covered = 1;
        for Step { extent, stride, weight } in self.coalesce().steps_by_stride()? {
            if stride == covered {
                modes.push(Mode::new(extent, weight));
                covered = checked_mul(stride, extent)?;
            }
        }
        Ok(Self::from_leaves(merged(modes)))
    }

    /// The layout `R` with `self(R(self(i))) = self(i)`, which for an injective layout is `R(self(i)) = i`.
    pub fn left_inverse(&self) -> Result<Self> {
        let steps = self.coalesce().steps_by_stride()?;
        let mut modes = Vec::new();
        let mut below = Step { extent: 1, stride: 1, weight: 0 };
        for step in steps.iter().copied().filter(|step| step.stride != 0) {
            if step.stride % below.stride != 0 {
                return Err(Error::Divisibility(format!(
                    "{self} has no left inverse: stride {} is not a multiple of stride {}",
                    step.stride, below.stride
                )));
            }
            if step.stride / below.stride < below.extent {
                return Err(Error::NonInjective(format!(
                    "{self} has no left inverse: stride {} falls inside the mode {}:{}",
                    step.stride, below.extent, below.stride
                )));
            }
            modes.push(Mode::new(step.stride / below.stride, below.weight));
            below = step;
        }
        modes.push(Mode::new(steps.last().map_or(1, |step| step.extent), below.weight));
        Self::from_leaves(merged(modes)).checked()
    }

    fn steps_by_stride(&self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        let mut weight = 1;
        for mode in self.leaves().into_iter().filter(|mode| !is(mode.extent, 1)) {
            let extent = constant(mode.extent, "an extent to invert or complement")?;
            steps.push(Step {
                extent,
                stride: mode.stride.constant("a stride to invert or complement")?,
                weight,
            });
            weight *= extent;
        }
        steps.sort_by_key(|step| step.stride);
        Ok(steps)
    }
}
