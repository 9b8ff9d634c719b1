//! Loads by TMA, which one thread issues.

use cute_ptx::prelude::*;
use cute_rs::value::Leaf;

use super::panels::PanelTiles;
use super::stages::{major_of, stage_shape};
use crate::error::ensure;
use crate::scheduler::{WorkTile, position_in_cluster, side_of};

/// How the blocks of a cluster share an operand's tile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Multicast {
    /// Each loads its own.
    #[default]
    None,
    /// In a cluster of this shape, blocks in one row need the same A and those in one column the same B. Each loads a
    /// slice of the tile, and TMA multicasts it to them all.
    Cluster([i64; 3]),
    /// Each block of a `tcgen05` pair loads and keeps half of B's rows, so its stages have half of the tile's N.
    Pair,
}

impl Multicast {
    /// The ranks of the blocks that need the same tile of `side`, less the first one's.
    fn ranks(self, side: usize) -> Result<Layout> {
        Ok(match self {
            Self::Cluster(shape) => Layout::col_major(shape)?.mode(1 - side)?,
            _ => Layout::col_major(1)?,
        })
    }
}

#[derive(Clone, Debug)]
enum Source {
    /// Each launch builds its tensor map.
    Tensor(Box<PredicatedTensor>),
    Map(TensorMap),
}

/// Copies tiles with TMA. Whatever lies outside the tensor becomes 0.
#[derive(Clone, Debug)]
pub struct TmaLoader {
    operand: Operand,
    source: Source,
    stages: Tensor<Shared>,
    /// The part of a stage that this block loads, and which part that is.
    slice_shape: [i64; 2],
    slice: Int,
    /// The ranks of the blocks that receive it, as bits.
    receivers: Option<Int>,
    /// The blocks that each hold a part of the tile's rows.
    holders: i64,
    /// The map for the slice in which the tensor's rows end.
    edge: Option<TensorMap>,
}

impl TmaLoader {
    /// Fewer rows of zeros than this cost nothing, so a tile with so few is not [trimmed](Self::trimmed).
    pub const FEWEST_TRIMMED_ROWS: i64 = 16;

    /// A loader from a tensor parameter, whose tensor map each launch builds.
    #[track_caller]
    pub fn new(
        operand: impl Into<Operand>,
        tensor: &PredicatedTensor,
        stages: &Tensor<Shared>,
        multicast: Multicast,
    ) -> Result<Self> {
        Self::with_source(operand.into(), stages, multicast, |_| Ok(Source::Tensor(tensor.clone().into())))
    }

    /// A loader from a tensor map with the axes `(rows, K, L)`, which `declare` makes for the box that it is given.
    #[track_caller]
    pub fn with_map(
        operand: impl Into<Operand>,
        stages: &Tensor<Shared>,
        multicast: Multicast,
        declare: impl FnOnce(TmaBox) -> Result<TensorMap>,
    ) -> Result<Self> {
        Self::with_source(operand.into(), stages, multicast, |slice_shape| {
            declare(box_of(stages, slice_shape)?).map(Source::Map)
        })
    }

    /// Trims the tiles at the tensor's edge, so that only the rows which exist are loaded. TMA takes longer to fill a row with zeros
    /// than to load it, and in a single wave the slowest block decides the time.
    ///
    /// `declare` makes a second map of the same tensor. The host must [shorten](TmaBox::shortened_to) its box to the rows that
    /// the last box of the first map has within the tensor.
    #[track_caller]
    pub fn trimmed(self, declare: impl FnOnce(TmaBox) -> Result<TensorMap>) -> Result<Self> {
        ensure!(
            self.map().is_some() && self.holders == 1 && major_of(&self.stages)? == Major::K,
            "only a K-major operand that has a tensor map, and is not divided over a pair, can be trimmed"
        );
        Ok(Self { edge: Some(declare(box_of(&self.stages, self.slice_shape)?.shortenable(0)?)?), ..self })
    }

    #[track_caller]
    fn with_source(
        operand: Operand,
        stages: &Tensor<Shared>,
        multicast: Multicast,
        source: impl FnOnce([i64; 2]) -> Result<Source>,
    ) -> Result<Self> {
        let (side, [rows, depth, _]) = (side_of(operand)?, stage_shape(stages)?);
        let ranks = multicast.ranks(side)?;
        let (mut slice_shape, across) = ([rows, depth], 1 - major_of(stages)?.mode());
        ensure!(
            slice_shape[across] % ranks.size() == 0,
            "{} blocks cannot each load an equal slice of a tile of {slice_shape:?}",
            ranks.size()
        );
        slice_shape[across] /= ranks.size();
        let (slice, receivers) = match multicast {
            Multicast::Cluster(shape) if ranks.size() > 1 => {
                let position = position_in_cluster(shape)?;
                let first = Layout::col_major(shape)?.lift::<Int>().mode(side)?.eval(position[side])?;
                let pattern = ranks.offsets()?.fold(0, |bits, rank| bits | 1 << rank);
                (position[1 - side], Some(Int::from(pattern).shift_left(first)))
            }
            _ => (0.into(), None),
        };
        let holders = if multicast == Multicast::Pair && operand == Operand::B { 2 } else { 1 };
        Ok(Self {
            operand,
            source: source(slice_shape)?,
            stages: stages.clone(),
            slice_shape,
            slice,
            receivers,
            holders,
            edge: None,
        })
    }

    /// `(rows, depth, stages)`.
    pub fn stages(&self) -> &Tensor<Shared> {
        &self.stages
    }

    /// The tensor map, unless a launch builds it.
    pub fn map(&self) -> Option<&TensorMap> {
        if let Source::Map(map) = &self.source { Some(map) } else { None }
    }

    /// That map, and any for [the edge](Self::trimmed).
    pub fn maps(&self) -> impl Iterator<Item = &TensorMap> {
        self.map().into_iter().chain(&self.edge)
    }

    /// The K tiles that `work` needs. If its width is chosen at launch, B's map must be
    /// [shortened](TmaBox::shortenable) to that.
    #[track_caller]
    pub fn tiles(&self, work: WorkTile) -> Result<TmaTiles<'_>> {
        let (side, [rows, depth, _]) = (side_of(self.operand)?, stage_shape(&self.stages)?);
        ensure!(
            rows * self.holders == work.shape[side],
            "the stages of {:?} hold {} rows, but the scheduler's tile has {}",
            self.operand,
            rows * self.holders,
            work.shape[side]
        );
        let whole = match &self.source {
            Source::Tensor(tensor) => work.operand_tiles(self.operand, tensor.coords(), depth)?,
            Source::Map(_) => work.operand_coords(self.operand, work.extents[2], depth)?,
        };
        let mut tiles =
            self.mapped_tiles(work, whole.local_tile([rows, depth], (cluster_rank() % self.holders, 0))?)?;
        if side == 1 && work.has_variable_width() {
            tiles.rows = work.width;
        }
        if self.edge.is_some() {
            ensure!(work.end(side) == work.extents[side], "the tiles of groups cannot be trimmed");
            // This must depend on the operand alone, since the blocks that it is multicast to must expect the same bytes.
            let inside = (work.end(side) - work.first(side)).max(0).min(tiles.rows);
            tiles.trimmed_rows =
                Some((tiles.rows - inside).ge(Self::FEWEST_TRIMMED_ROWS).select(inside, tiles.rows));
        }
        Ok(TmaTiles(Kind::Mapped(tiles)))
    }

    /// The tiles at `coords`, which are `(rows, depth, K tiles)` of the tensor's identity tensor.
    #[track_caller]
    pub fn tiles_at(&self, work: WorkTile, coords: Coords) -> Result<TmaTiles<'_>> {
        self.mapped_tiles(work, coords).map(|tiles| TmaTiles(Kind::Mapped(tiles)))
    }

    fn mapped_tiles(&self, work: WorkTile, coords: Coords) -> Result<MappedTiles<'_>> {
        let (rows, sharers) = (stage_shape(&self.stages)?[0].into(), work.sharers[side_of(self.operand)?]);
        Ok(MappedTiles {
            loader: self,
            coords: coords.into(),
            rows,
            trimmed_rows: None,
            is_trimmed: false,
            sharers,
        })
    }

    /// Starts loading this block's slice of the tile at `coords`, into every block that shares it.
    pub fn load(&self, coords: &Coords, slot: RingSlot) -> Result {
        let (map, from, to) = self.ends(coords, slot.stage)?;
        map.load_multicast(&from, &to, slot.full, self.receivers)
    }

    fn ends(&self, coords: &Coords, stage: Int) -> Result<(TensorMap, Coords, Tensor<Shared>)> {
        let from = coords.local_tile(self.slice_shape, self.slice)?;
        let to = self.stages.slice((.., .., stage))?.local_tile(self.slice_shape, self.slice)?;
        let (map, from) = match &self.source {
            Source::Tensor(tensor) => tensor.with_coords(from).map_for(&to)?,
            Source::Map(map) => (map.clone(), from),
        };
        Ok((map, from, to))
    }
}

/// The box for a slice of one of `stages`.
fn box_of(stages: &Tensor<Shared>, slice_shape: [i64; 2]) -> Result<TmaBox> {
    let layout = stages.layout().to_const()?.composition(slice_shape)?.select(&[0, 1])?;
    let (dtype, swizzle) = (stages.engine().dtype(), stages.engine().swizzle());
    TmaBox::of(SharedLayout { dtype, swizzle, layout }, 3)
}

/// The K tiles that TMA copies for one work tile: those of a [`TmaLoader`], or [`PanelTiles`].
#[derive(Clone, Debug)]
pub struct TmaTiles<'a>(Kind<'a>);

#[derive(Clone, Debug)]
enum Kind<'a> {
    Mapped(MappedTiles<'a>),
    Panels(Box<PanelTiles<'a>>),
}

#[derive(Clone, Debug)]
struct MappedTiles<'a> {
    loader: &'a TmaLoader,
    coords: Box<Coords>,
    /// The rows that land in a stage.
    rows: Int,
    /// Those of a trimmed tile, if the loader can trim.
    trimmed_rows: Option<Int>,
    /// Whether only those are loaded.
    is_trimmed: bool,
    sharers: [Int; 2],
}

impl MappedTiles<'_> {
    fn loaded_rows(&self) -> Int {
        self.trimmed_rows.filter(|_| self.is_trimmed).unwrap_or(self.rows)
    }

    fn load(&self, k_tile: Int, slot: RingSlot) -> Result {
        let (loader, coords) = (self.loader, self.coords.slice((.., .., k_tile))?);
        let Some(edge) = loader.edge.as_ref().filter(|_| self.is_trimmed) else {
            return loader.load(&coords, slot);
        };
        let in_slice = self.rows.min(loader.slice_shape[0]);
        let left = self.loaded_rows() - loader.slice * in_slice;
        let load_rest = || {
            let (_, from, to) = loader.ends(&coords, slot.stage)?;
            edge.load_multicast(&from, &to, slot.full, loader.receivers)
        };
        if_else(left.ge(in_slice), || loader.load(&coords, slot), || when(left.gt(0), load_rest))
    }
}

impl<'a> From<PanelTiles<'a>> for TmaTiles<'a> {
    fn from(panels: PanelTiles<'a>) -> Self {
        Self(Kind::Panels(panels.into()))
    }
}

impl TmaTiles<'_> {
    /// The `expect_tx` bytes of one tile.
    pub fn bytes(&self) -> Int {
        match &self.0 {
            Kind::Mapped(tiles @ MappedTiles { loader: TmaLoader { stages, .. }, .. }) => {
                let depth = stages.layout().extents()[1].as_const().unwrap_or(0);
                tiles.loaded_rows() * (depth * stages.engine().dtype().bits() as i64 / 8)
            }
            Kind::Panels(panels) => panels.bytes(),
        }
    }

    /// Starts loading the tile `k_tile` into `slot`.
    #[track_caller]
    pub fn load(&self, k_tile: Int, slot: RingSlot) -> Result {
        match &self.0 {
            Kind::Mapped(tiles) => tiles.load(k_tile, slot),
            Kind::Panels(panels) => panels.load_in_bulk(k_tile, slot),
        }
    }

    /// If the loader [can trim](TmaLoader::trimmed): whether that pays for these tiles, and its stages. So many whole tiles must
    /// come first, and leave their zeros there.
    pub(crate) fn trimming(&self) -> Option<(Pred, Int)> {
        let Kind::Mapped(tiles) = &self.0 else { return None };
        let pays = tiles.trimmed_rows?.lt(tiles.rows);
        Some((pays, tiles.loader.stages.layout().extents()[2]))
    }

    /// The tiles that follow those.
    pub(crate) fn trimmed(&self) -> Self {
        match &self.0 {
            Kind::Mapped(tiles) => Self(Kind::Mapped(MappedTiles { is_trimmed: true, ..tiles.clone() })),
            Kind::Panels(_) => self.clone(),
        }
    }

    /// Prefetches the first `count` tiles into L2, if they have a tensor map. The blocks of the first wave that need them divide
    /// them up.
    pub fn prefetch(&self, count: Int) -> Result {
        let Kind::Mapped(MappedTiles { loader, coords, sharers: [index, sharers], .. }) = &self.0 else {
            return Ok(());
        };
        for_step_fn(*index..count, *sharers, |k_tile| {
            let (map, coords, _) = loader.ends(&coords.slice((.., .., k_tile))?, 0.into())?;
            map.prefetch_tile(&coords)
        })
    }
}
