//! The products, which repeat a block, and the casts between element sizes.

use super::leaf::{ceil_div, checked_mul, constant, is};
use super::tuple::too_many_modes;
use super::{Error, Layout, Leaf, Mode, Result, Tiler, Tuple};

impl<L: Leaf> Layout<L> {
    /// `(self, copies)` in each tiled mode, where the copies of `self` are arranged as the tiler says.
    pub fn logical_product(&self, tiler: impl Into<Tiler<L>>) -> Result<Self> {
        tiler.into().apply(self, &Self::times)
    }

    fn times(&self, arrangement: &Self) -> Result<Self> {
        Self::from_modes([self.clone(), self.copies(arrangement)?])
    }

    /// Where each copy of `self` starts, by its coordinate in `arrangement`.
    fn copies(&self, arrangement: &Self) -> Result<Self> {
        self.complement(checked_mul(self.size(), arrangement.cosize()?)?)?.compose_layout(arrangement)
    }

    fn block_and_copies(&self, tiler: &Tiler<L>) -> Result<[Self; 2]> {
        tiler.unzip(tiler.apply(self, &Self::times)?)
    }

    /// The logical product as `((block modes), (copy modes))`.
    pub fn zipped_product(&self, tiler: impl Into<Tiler<L>>) -> Result<Self> {
        Ok(Self::nest(self.block_and_copies(&tiler.into())?))
    }

    /// The logical product as `((block modes), copy modes...)`.
    pub fn tiled_product(&self, tiler: impl Into<Tiler<L>>) -> Result<Self> {
        let [block, copies] = self.block_and_copies(&tiler.into())?;
        Ok(Self::nest(std::iter::once(block).chain(copies.modes())))
    }

    /// The product in which each copy of `self` stays together: `(block, copies)` in each mode.
    pub fn blocked_product(&self, arrangement: &Self) -> Result<Self> {
        self.product_by_mode(arrangement, |block, copies| [block, copies])
    }

    /// The product in which the copies of `self` interleave: `(copies, block)` in each mode.
    pub fn raked_product(&self, arrangement: &Self) -> Result<Self> {
        self.product_by_mode(arrangement, |block, copies| [copies, block])
    }

    fn product_by_mode(&self, arrangement: &Self, pair: fn(Self, Self) -> [Self; 2]) -> Result<Self> {
        let rank = self.rank().max(arrangement.rank());
        let block = self.padded(rank);
        let copies = block.copies(&arrangement.padded(rank))?;
        Self::from_modes(
            block.modes().zip(copies.modes()).map(|(block, copies)| Self::nest(pair(block, copies))),
        )
    }

    /// Repeats `self` until each mode has the size that it has in `shape`. The mode with the lowest
    /// number in `order` repeats first; with no order, the leftmost does.
    pub fn tile_to_shape(&self, shape: impl Into<Tuple<L>>, order: Option<&[i64]>) -> Result<Self> {
        let shape = shape.into();
        if self.rank() > shape.rank() {
            return Err(too_many_modes("the block", self.rank(), &shape, shape.rank()));
        }
        let block = self.padded(shape.rank());
        let mut repeats = Vec::new();
        for (extent, target) in block.extents().into_iter().zip(shape.modes()) {
            let (extent, target) = (constant(extent, "an extent of the block")?, target.size()?);
            if !target.require_multiple_of(extent) {
                return Err(Error::Divisibility(format!(
                    "extent {extent} of {self} does not divide {target}"
                )));
            }
            repeats.push(target / L::from(extent));
        }
        let repeats = Tuple::flat(repeats);
        block.blocked_product(&match order {
            Some(order) => Self::ordered(repeats, order)?,
            None => Self::col_major(repeats)?,
        })
    }

    /// The layout over elements `factor` times as large.
    pub fn upcast(&self, factor: i64) -> Result<Self> {
        if factor < 1 {
            return Err(Error::Range(format!("upcast factor {factor} is not positive")));
        }
        let upcast = &mut |&mode: &Mode<L>| {
            let step = mode.stride.scale();
            if is(step, 0) || step.require_multiple_of(factor) {
                return Ok(Tuple::Leaf(Mode {
                    stride: mode.stride.map(|step| step / L::from(factor)),
                    ..mode
                }));
            }
            let step = mode.stride.constant("a stride to upcast")?;
            if factor % step != 0 {
                return Err(Error::Divisibility(format!(
                    "stride {step} of {self} neither divides nor is a multiple of the factor {factor}"
                )));
            }
            Ok(Tuple::Leaf(Mode::new(ceil_div(mode.extent, factor / step.abs()), step.signum())))
        };
        self.0.try_expand(upcast).map(Self)
    }
}
