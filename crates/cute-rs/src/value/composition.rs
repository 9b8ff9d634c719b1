//! Composition, on which the divides, the products and all partitioning stand.

use super::coalesce::{continues, merged};
use super::leaf::{ceil_div, is};
use super::{Error, Layout, Leaf, Mode, Result, Tiler, Tuple};

impl<L: Leaf> Layout<L> {
    /// The layout `R` with `R(c) = self(tiler(c))` for every coordinate `c` of the tiler.
    ///
    /// `R`'s shape refines the tiler's. `self`'s last mode is taken as unbounded. A by-mode tiler composes
    /// mode by mode, and drops the modes that it has no entry for.
    ///
    /// # Errors
    ///
    /// [`Error::Divisibility`] or [`Error::Carry`] where no such layout exists.
    pub fn composition(&self, tiler: impl Into<Tiler<L>>) -> Result<Self> {
        self.compose_tiler(&tiler.into())
    }

    fn compose_tiler(&self, tiler: &Tiler<L>) -> Result<Self> {
        match tiler {
            Tiler::Keep => Ok(self.clone()),
            Tiler::Extent(extent) => self.compose_layout(&Self::new(*extent, L::from(1))?),
            Tiler::Layout(inner) => self.compose_layout(inner),
            Tiler::ByMode(tilers) => {
                Tiler::check_rank(tilers, self)?;
                let modes = self.modes().zip(tilers).map(|(mode, tiler)| mode.compose_tiler(tiler));
                Self::from_modes(modes.collect::<Result<Vec<_>>>()?)
            }
        }
    }

    pub(super) fn compose_layout(&self, inner: &Self) -> Result<Self> {
        let mut outer = Digits::of(self);
        let result = inner.0.try_expand(&mut |&mode| outer.walk(mode, inner))?;
        outer.check_no_carry(inner)?;
        Self(result).checked()
    }

    /// The same values in the same order, under another shape of the same size.
    pub fn with_shape(&self, shape: impl Into<Tuple<L>>) -> Result<Self> {
        self.compose_layout(&Self::col_major(shape)?)
    }
}

/// The outer layout, read as the digits of a mixed-radix number.
struct Digits<'a, L> {
    layout: &'a Layout<L>,
    bounded: Vec<Mode<L>>,
    /// The most significant digit, which never overflows.
    last: Mode<L>,
    /// For each bounded digit, the highest value that the inner modes walked so far add up to.
    reached: Vec<i64>,
}

impl<'a, L: Leaf> Digits<'a, L> {
    fn of(layout: &'a Layout<L>) -> Self {
        let leaves = layout.leaves();
        let mut last = leaves.last().copied().unwrap_or_else(Mode::unit);
        let mut bounded = merged(leaves);
        // A last mode of extent 1 was dropped, but its stride still says how the layout extends.
        if !is(last.extent, 1) || bounded.last().is_some_and(|&mode| continues(mode, last)) {
            last = bounded.pop().unwrap_or(last);
        }
        Self { layout, reached: vec![0; bounded.len()], bounded, last }
    }

    /// The modes that the outer layout moves by as `mode` of the inner one counts up.
    fn walk(&mut self, mode: Mode<L>, inner: &Layout<L>) -> Result<Tuple<Mode<L>>> {
        if is(mode.stride.scale(), 0) {
            return Ok(Tuple::Leaf(mode));
        }
        if self.bounded.is_empty() && mode.stride.axis().is_none() {
            return Ok(Tuple::Leaf(Mode {
                extent: mode.extent,
                stride: self.last.stride.times(mode.stride.scale())?,
            }));
        }
        let layout = self.layout;
        let refuse =
            |reason: String| Error::Divisibility(format!("{layout} composed with {inner}: {reason}"));
        let (mut count, mut step) = (mode.extent, mode.stride.constant("a stride of the right operand")?);
        if step < 0 && !is(count, 1) {
            return Err(Error::Range(format!(
                "{layout} composed with {inner}: stride {step} leaves its domain"
            )));
        }
        let mut pieces = Vec::new();
        for (digit, reached) in self.bounded.iter().zip(&mut self.reached) {
            if is(count, 1) {
                break;
            }
            let Some(radix) = digit.extent.as_const().filter(|&radix| radix > 0) else {
                // Within a run-time extent, a tile is only sure not to carry if it divides the extent.
                let span = count.as_const().and_then(|count| count.checked_mul(step));
                if !span.is_some_and(|span| digit.extent.require_multiple_of(span)) {
                    return Err(refuse(format!(
                        "extent {} is not known to be a multiple of {count} * {step}",
                        digit.extent
                    )));
                }
                pieces.push(Mode { extent: count, stride: digit.stride.times(L::from(step))? });
                count = L::from(1);
                break;
            };
            if step % radix == 0 {
                step /= radix;
                continue;
            }
            let room = ceil_div(radix, step);
            let taken = match count.as_const() {
                Some(count) if count <= room => count,
                _ if radix % step != 0 => {
                    return Err(refuse(format!(
                        "stride {step} neither divides nor is a multiple of extent {radix}"
                    )));
                }
                _ if !count.require_multiple_of(room) => {
                    return Err(refuse(format!(
                        "extent {count} is not a multiple of the {room} steps that fit extent {radix}"
                    )));
                }
                _ => room,
            };
            pieces.push(Mode { extent: L::from(taken), stride: digit.stride.times(L::from(step))? });
            *reached = reached.saturating_add((taken - 1).max(0) * step);
            count = if taken == 0 { L::from(1) } else { count / L::from(taken) };
            step = 1;
        }
        if pieces.is_empty() || !is(count, 1) {
            pieces.push(Mode { extent: count, stride: self.last.stride.times(L::from(step))? });
        }
        Ok(Layout::from_leaves(pieces).0)
    }

    /// Composition distributes over the inner modes only if their sum never overflows a digit.
    fn check_no_carry(&self, inner: &Layout<L>) -> Result<()> {
        for (digit, &reached) in self.bounded.iter().zip(&self.reached) {
            if digit.extent.as_const().is_some_and(|radix| reached >= radix) {
                return Err(Error::Carry(format!(
                    "{} composed with {inner}: the modes together reach {reached} in a mode of extent {}",
                    self.layout, digit.extent
                )));
            }
        }
        Ok(())
    }
}
