//! The divides, which split a layout into a tile and the arrangement of its copies.

use super::{Layout, Leaf, Result, Tiler};

impl<L: Leaf> Layout<L> {
    /// `self` composed with the tile and its complement: `(tile, rest)` in each tiled mode.
    ///
    /// A tile that does not divide its mode rounds up, so the last tile overhangs.
    pub fn logical_divide(&self, tiler: impl Into<Tiler<L>>) -> Result<Self> {
        tiler.into().apply(self, &Self::divide_by)
    }

    fn divide_by(&self, tile: &Self) -> Result<Self> {
        let rest = tile.complement(self.coalesce().shape())?;
        self.compose_layout(&Self::nest([tile.clone(), rest]))
    }

    fn tile_and_rest(&self, tiler: &Tiler<L>) -> Result<[Self; 2]> {
        tiler.unzip(tiler.apply(self, &Self::divide_by)?)
    }

    /// The logical divide as `((tile modes), (rest modes))`.
    pub fn zipped_divide(&self, tiler: impl Into<Tiler<L>>) -> Result<Self> {
        Ok(Self::nest(self.tile_and_rest(&tiler.into())?))
    }

    /// The logical divide as `((tile modes), rest modes...)`.
    pub fn tiled_divide(&self, tiler: impl Into<Tiler<L>>) -> Result<Self> {
        let [tile, rest] = self.tile_and_rest(&tiler.into())?;
        Ok(Self::nest(std::iter::once(tile).chain(rest.modes())))
    }

    /// The logical divide as `(tile modes..., rest modes...)`.
    pub fn flat_divide(&self, tiler: impl Into<Tiler<L>>) -> Result<Self> {
        let [tile, rest] = self.tile_and_rest(&tiler.into())?;
        Ok(Self::nest(tile.modes().chain(rest.modes())))
    }
}
