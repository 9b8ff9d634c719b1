//! The same memory, counted in larger or smaller elements.

use super::leaf::{ceil_div, checked_mul, is};
use super::{Error, Layout, Leaf, Mode, Result, Tuple};

impl<L: Leaf> Layout<L> {
    /// The layout over elements `factor` times as large.
    ///
    /// Law: `R(c / n) = self(c) / factor`, where `n` is, for each leaf, how many of its steps fit one
    /// large element. A large element may be only partly covered.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::row_major([4, 64])?.upcast(8)?.to_string(), "(4,8):(8,1)");
    /// assert!(Layout::new([4, 64], [68, 1])?.upcast(8).is_err());
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Divisibility`] if a stride neither divides nor is a multiple of `factor`, and
    /// [`Error::Carry`] if the smaller strides together reach into the next large element.
    pub fn upcast(&self, factor: i64) -> Result<Self> {
        self.check_recast(factor)?;
        let mut reached = 0_i64;
        let modes = self.0.try_expand(&mut |&Mode { extent, stride }| {
            if stride.is(0) || (!is(extent, 1) && stride.scale().require_multiple_of(factor)) {
                return Ok(Tuple::Leaf(Mode::new(extent, stride.scale() / L::from(factor))));
            }
            if is(extent, 1) {
                let step =
                    stride.scale().as_const().map_or(0, |step| step / factor + (step % factor).signum());
                return Ok(Tuple::Leaf(Mode::new(extent, step)));
            }
            let step = self.stride_within(stride.scale(), factor)?;
            let per_element = factor / step;
            let used = extent.as_const().map_or(per_element, |extent| extent.clamp(1, per_element));
            reached = reached.saturating_add((used - 1) * step);
            Ok(Tuple::Leaf(Mode::new(ceil_div(extent, per_element), 1)))
        })?;
        if reached >= factor && !self.is_empty() {
            let message =
                format!("the small strides of {self} together reach {reached} in an element of {factor}");
            return Err(Error::Carry { reached, extent: Some(factor), message });
        }
        Ok(Self(modes))
    }

    /// The value of a stride that is no multiple of `factor`, and so has to divide it.
    fn stride_within(&self, stride: L, factor: i64) -> Result<i64> {
        match stride.as_const() {
            Some(step) if step > 0 && factor % step == 0 => Ok(step),
            Some(step) if (1..factor).contains(&step) => {
                let message = format!("stride {step} of {self} does not divide the factor {factor}");
                Err(Error::Divisibility { value: Some(factor), divisor: step, message })
            }
            value => {
                let message = format!("stride {stride} of {self} is not a multiple of the factor {factor}");
                Err(Error::Divisibility { value, divisor: factor, message })
            }
        }
    }

    /// The layout over elements `factor` times as small.
    ///
    /// Law: each offset `x` becomes the `factor` offsets from `x * factor` on. The mode of stride 1 grows to
    /// hold them.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::row_major([4, 8])?.downcast(8)?.to_string(), "(4,64):(64,1)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::NotContiguous`] if no mode has stride 1.
    pub fn downcast(&self, factor: i64) -> Result<Self> {
        self.check_recast(factor)?;
        let leaves = self.0.few_leaves();
        let contiguous = leaves.iter().enumerate().filter(|(_, mode)| mode.stride.is(1));
        let Some((growing, _)) = contiguous.min_by_key(|(_, mode)| is(mode.extent, 1)) else {
            return Err(Error::NotContiguous(format!(
                "{self} has no mode of stride 1 to hold the smaller elements"
            )));
        };
        let (factor, mut position) = (L::from(factor), 0..);
        let modes = self.0.try_expand(&mut |&Mode { extent, stride }| {
            Ok(Tuple::Leaf(if position.next() == Some(growing) {
                Mode { extent: checked_mul(extent, factor)?, stride }
            } else {
                Mode { extent, stride: stride.times(factor)? }
            }))
        })?;
        Self(modes).checked()
    }

    /// The layout over elements of `to_bits` bits, given this one over elements of `from_bits`.
    ///
    /// Law: an [`upcast`](Self::upcast) to the least common multiple, then a [`downcast`](Self::downcast).
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// let halves = Layout::row_major([4, 64])?;
    /// assert_eq!(halves.recast(16, 32)?.to_string(), "(4,32):(32,1)");
    /// assert_eq!(halves.recast(16, 4)?.to_string(), "(4,256):(256,1)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn recast(&self, from_bits: i64, to_bits: i64) -> Result<Self> {
        if from_bits < 1 || to_bits < 1 {
            return Err(Error::Range(format!("element widths {from_bits} and {to_bits} must be positive")));
        }
        let common = gcd(from_bits, to_bits);
        let larger = self.upcast(to_bits / common)?;
        if from_bits == common { Ok(larger) } else { larger.downcast(from_bits / common) }
    }

    fn check_recast(&self, factor: i64) -> Result<()> {
        if factor < 1 {
            return Err(Error::Range(format!("the factor {factor} is not positive")));
        }
        self.check_plain("elements to recast")
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
