//! Deals the tiles of the result out to the blocks, and cuts each one's part out of the operands.

use std::ops::Range;

use cute_ptx::prelude::*;

use super::params::Params;
use super::spec::GemmSpec;
use crate::Role;
use crate::shape::MAX_EXTENT;

/// The most tiles in a GEMM, which keeps the scheduler's divisions in 32 bits.
pub(crate) const MAX_TILES: i64 = 1 << 30;

/// One tile of the result.
#[derive(Clone, Copy)]
pub(super) struct Work {
    shape: [i64; 2],
    /// The tile's position, counted in tiles from `first_row`.
    position: [Int; 2],
    /// The matrix of the batch, or the group.
    pub(super) batch: Int,
    /// The rows of the group, or all rows.
    first_row: Int,
    end_row: Int,
    /// The matrix of D. Under split-K, each slice has its own.
    output: Int,
    /// The tiles of K to sum: all of them, or a slice.
    pub(super) first_k_tile: Int,
    pub(super) k_tiles: Int,
    /// Which of how many clusters this one is, among those that start on the same rows of A, and of B.
    sharing: [[Int; 2]; 2],
    /// The kernel before this one may still be running.
    may_be_early: bool,
}

impl Work {
    /// Must come before the first access to global memory. What is computed until then costs no time if this
    /// kernel was started early.
    pub(super) fn wait_for_operands(self) {
        if self.may_be_early {
            wait_for_earlier_kernels();
        }
    }

    /// This block's share of the first `count` tiles of K of A or B: where it starts and ends, and its step. The
    /// blocks of the first wave cover each tile about once between them.
    pub(super) fn share_of(self, role: Role, count: Int) -> (Range<Int>, Int) {
        let [index, sharers] = self.sharing[usize::from(role == Role::B)];
        (index..self.k_tiles.min(count), sharers)
    }

    /// Part `index` of the tile, cut into `parts` along M.
    pub(super) fn part(self, parts: i64, index: Int) -> Self {
        let ([rows, columns], [row, column]) = (self.shape, self.position);
        Self { shape: [rows / parts, columns], position: [row * parts + index, column], ..self }
    }

    /// The tile at the start of an ungrouped result, with nothing to sum.
    pub(super) fn first(shape: [i64; 2], params: &Params) -> Self {
        let zero = Int::from(0);
        Self {
            shape,
            position: [zero; 2],
            batch: zero,
            first_row: zero,
            end_row: params.m,
            output: zero,
            first_k_tile: zero,
            k_tiles: zero,
            sharing: [[zero, 1.into()]; 2],
            may_be_early: false,
        }
    }

    /// The tile's position, and its matrix.
    pub(super) fn place(self) -> [Int; 3] {
        [self.position[0], self.position[1], self.batch]
    }

    /// The tile at another [`place`](Self::place).
    pub(super) fn moved_to(self, [row, column, batch]: [Int; 3]) -> Self {
        let position = [(row, 0), (column, 1)]
            .map(|(at, side)| at.assume_within(0..=i64::from(i32::MAX) / self.shape[side] - 1));
        Self { position, batch: batch.assume_within(0..=MAX_EXTENT), ..self }
    }

    /// The same tile of the matrix `batch`.
    pub(super) fn in_matrix(self, batch: Int) -> Self {
        Self { batch, ..self }
    }

    /// The tile of D that the result goes to.
    pub(super) fn in_output(self) -> Self {
        self.in_matrix(self.output)
    }

    /// The same tile of a tensor that has one column for each pair of the product's.
    pub(super) fn paired(self) -> Self {
        Self { shape: [self.shape[0], self.shape[1] / 2], ..self }
    }

    pub(super) fn shape(self) -> [i64; 2] {
        self.shape
    }

    /// This tile of an `(M,N,L,...)` tensor.
    pub(super) fn tile<E: Clone>(self, tensor: &Tensor<E>) -> Result<Tensor<E>> {
        Ok(self.own_rows(tensor)?.local_tile(self.shape, (self.position[0], self.position[1], self.batch))?)
    }

    /// The coordinates of [`tile`](Self::tile), in a tensor with `columns` columns.
    pub(super) fn coords(self, columns: Int) -> Result<Coords> {
        self.tile(&Tensor::identity(&[self.end_row, columns, self.batch + 1])?)
    }

    /// The `(rows, depth, K tiles)` of A or B that this tile is the product of.
    pub(super) fn factor<E: Clone>(self, role: Role, tensor: &Tensor<E>, depth: i64) -> Result<Tensor<E>> {
        let (side, tensor) = if role == Role::A { (0, self.own_rows(tensor)?) } else { (1, tensor.clone()) };
        let along_k = tensor.local_tile([self.shape[side], depth], (self.position[side], .., self.batch))?;
        Ok(along_k.starting_at((0, 0, self.first_k_tile))?)
    }

    /// The coordinates of [`factor`](Self::factor).
    pub(super) fn factor_coords(self, role: Role, params: &Params, depth: i64) -> Result<Coords> {
        let rows = if role == Role::A { self.end_row } else { params.n };
        self.factor(role, &Tensor::identity(&[rows, params.k, self.batch + 1])?, depth)
    }

    fn own_rows<E: Clone>(self, tensor: &Tensor<E>) -> Result<Tensor<E>> {
        // An index that stays within the first mode needs no coordinate for the others.
        Ok(tensor
            .with_layout(tensor.layout().mode(0)?)
            .starting_at(self.first_row)?
            .with_layout(tensor.layout()))
    }
}

/// Runs `body` for each tile of this block. The blocks of a cluster take neighbouring tiles, and clusters
/// take turns. Unless the kernel is persistent, the grid must have a cluster for each turn.
pub(super) fn for_each_tile(spec: &GemmSpec, params: &Params, body: impl FnOnce(Work) -> Result) -> Result {
    let within_limit = |count: Int| count.assume_within(0..=MAX_TILES);
    let (first, is_dependent) = (within_limit(block_idx(0) / cluster_size()), spec.arch >= Arch::Sm90a);
    let step = (grid_dim(0) / cluster_size()).assume_within(1..=MAX_TILES - 1);
    let order = TileOrder::new(spec, params, step);

    let k_tiles = params.k.div_ceil(spec.tile()[2]);
    let work = |Spot { position, sharing }, batch, first_row, end_row| Work {
        position,
        sharing,
        batch,
        first_row,
        end_row,
        output: batch,
        k_tiles,
        may_be_early: is_dependent && !spec.grouped,
        ..Work::first(order.tile, params)
    };

    let Some([sizes, overrun]) = &params.groups else {
        let rows = order.rows_of_clusters(params.m);
        let in_matrix = within_limit(rows * order.columns);
        let (splits, k_limit) = (params.splits, MAX_EXTENT / spec.tile()[2] + 1);
        let (in_cluster, [.., own_slice]) = (i64::from(spec.config.cluster[2]), position_in_cluster(spec)?);
        let per_slice = k_tiles.div_ceil(splits).div_ceil(in_cluster).assume_within(0..=k_limit);
        let turn = |index: Int| {
            let output = (index / in_matrix).assume_within(0..=MAX_EXTENT);
            let slice = output % splits * in_cluster + own_slice;
            let first_k_tile = (slice * per_slice).min(k_tiles).assume_within(0..=k_limit);
            let whole = work(order.spot(index % in_matrix, rows)?, output / splits, 0.into(), params.m);
            let k_tiles = if spec.splits_k || spec.adds_in_cluster() {
                per_slice.min(k_tiles - first_k_tile).assume_within(0..=k_limit)
            } else {
                k_tiles
            };
            body(Work { output, first_k_tile, k_tiles, ..whole })
        };
        let turns = first..within_limit(within_limit(in_matrix * splits) * params.batch);
        return if spec.is_persistent() { for_step(turns, step, turn) } else { turn(first) };
    };

    if is_dependent {
        wait_for_earlier_kernels();
    }
    // Every block walks all the groups, and counts off the tiles of each.
    let (next, next_row) = (Var::int(first, 0..=MAX_TILES), Var::int(0, 0..=MAX_EXTENT));
    for_range(params.batch, |group| {
        let (asked, first_row) = (sizes.get::<Int>((0, group, 0))?, next_row.get());
        let size = asked.min(params.m - first_row).max(0);
        overrun.set_if(!size.equals(asked) & block_idx(0).equals(0) & thread_idx(0).equals(0), 0, 1)?;
        let (rows, end_row) =
            (order.rows_of_clusters(size), (first_row + size).assume_within(0..=MAX_EXTENT));
        let (start, count) = (next.get(), within_limit(rows * order.columns));
        for_step(start..count, step, |index| {
            body(work(order.spot(index, rows)?, group, first_row, end_row))
        })?;
        let taken = (count - start).max(0).div_ceil(step);
        next.set(start + taken * step - count);
        next_row.set(end_row);
        Ok(())
    })
}

/// The blocks of a cluster, by their position along M, N and K.
pub(super) fn cluster_layout(spec: &GemmSpec) -> Result<Layout> {
    Ok(Layout::col_major(spec.config.cluster.map(i64::from))?)
}

/// This block's position in its cluster.
pub(super) fn position_in_cluster(spec: &GemmSpec) -> Result<[Int; 3]> {
    let position = Tensor::identity(&spec.config.cluster.map(|blocks| Int::from(i64::from(blocks))))?
        .coordinate(cluster_rank())?;
    Ok([position[0], position[1], position[2]])
}

/// The fields of a [`Work`] that follow from the order of the tiles.
struct Spot {
    position: [Int; 2],
    sharing: [[Int; 2]; 2],
}

/// The order of the tiles within one matrix: down a band of rows, then across, then the next band.
struct TileOrder<'a> {
    spec: &'a GemmSpec,
    tile: [i64; 2],
    cluster: [i64; 3],
    /// The rows of clusters in a band.
    band: Int,
    /// The clusters side by side along N.
    columns: Int,
    /// The clusters of the grid.
    clusters: Int,
}

impl<'a> TileOrder<'a> {
    fn new(spec: &'a GemmSpec, params: &Params, clusters: Int) -> Self {
        let ([m, n, _], cluster) = (spec.tile(), spec.config.cluster.map(i64::from));
        let band = (params.band / cluster[0]).max(1);
        Self { spec, tile: [m, n], cluster, band, clusters, columns: params.n.div_ceil(n * cluster[1]) }
    }

    fn rows_of_clusters(&self, rows: Int) -> Int {
        rows.div_ceil(self.tile[0] * self.cluster[0])
    }

    /// This block's tile when its cluster has the `index`-th turn among `rows` rows of clusters.
    fn spot(&self, index: Int, rows: Int) -> Result<Spot> {
        let band = self.band;
        let first = (index / (self.columns * band).assume_within(0..=i32::MAX.into()) * band)
            .assume_within(0..=MAX_TILES);
        let (height, in_band) = (
            (rows - first).min(band).assume_within(1..=*band.range().end()),
            (index - first * self.columns).assume_within(0..=MAX_TILES),
        );
        let (down, across) = (in_band % height, in_band / height);
        let (of_cluster, in_cluster) = ([first + down, across], position_in_cluster(self.spec)?);
        let position = std::array::from_fn(|side| {
            let last = MAX_EXTENT / (self.tile[side] * self.cluster[side]);
            of_cluster[side].assume_within(0..=last) * self.cluster[side] + in_cluster[side]
        });
        let width = self.columns.min(self.clusters / height).max(1);
        Ok(Spot { position, sharing: [[across, width], [down, height]] })
    }
}
