//! What it takes to bring one K tile of A and B into an SM.

use std::iter::Sum;

use cute_collective::load::TmaLoader;
use cute_collective::mainloop::PanelFormat;
use cute_ptx::WARP;
use cute_rs::value::Major;

use super::coverage::Coverage;
use super::route::{DEPTH_BYTES, Route};
use crate::kernels::GemmSpec;
use crate::{Mainloop, Role};

/// The bytes of an operand that stay in L1 while an SM goes from block to block.
const L1_BYTES: f32 = 65536.0;

/// The loads of one block for an average K tile. A row is 128 bytes along K.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traffic {
    /// The rows that come from L2.
    pub(super) l2_rows: f32,
    /// Those that start within a cache line. One that starts within a sector counts twice.
    pub(super) straddling_rows: f32,
    /// The lines of TMA's boxes, each at most 128 bytes.
    pub(super) requests: f32,
    /// Those that K ends in, or before.
    pub(super) short_requests: f32,
    /// Those that run along M or N, which ends in them or before.
    pub(super) partial_requests: f32,
    /// The rows past M or N, which TMA fills with zeros. B's count twice, as trials show that they cost more.
    pub(super) absent_rows: f32,
    /// The same, counted once, for the side whose edge tiles are the more.
    pub(super) edge_rows: f32,
    /// The rows that `cp.async` copies.
    pub(super) copied_rows: f32,
    /// The loads by single warps, and the cache lines that they touch.
    pub(super) loads: f32,
    pub(super) lines: f32,
}

impl Traffic {
    pub(super) fn of(route: &Route<'_>, spec: &GemmSpec, coverage: &Coverage) -> Self {
        let loads = (!spec.config.mainloop.has_stages()).then(|| spec.loads());
        let of_side = |side: usize| {
            let mut traffic = Self::of_operand(route, spec, coverage, side);
            if let Some(loads) = &loads {
                let warps = (spec.mma_threads() / WARP) as f32 * f32::from(spec.config.warps_along_k);
                let present = coverage.rows[side] / f32::from(spec.config.tile[side]);
                traffic.loads = warps * loads[side].instructions as f32;
                traffic.lines = traffic.loads * loads[side].lines as f32 * present * coverage.filled;
            }
            traffic
        };
        (0..2).map(of_side).sum()
    }

    /// For the kernel's own A if `side` is 0, and else for its B.
    fn of_operand(route: &Route<'_>, spec: &GemmSpec, coverage: &Coverage, side: usize) -> Self {
        let (config, problem, role) = (&spec.config, &route.problem, [Role::A, Role::B][side]);
        let (element, major) = (problem.math.types[0].bytes(), spec.problem.major(role));
        let (tile, extent) = (f32::from(config.tile[side]), coverage.extents[side]);
        // The blocks that share this operand each load a part of it.
        let multicast = f32::from(config.cluster[1 - side]);
        let is_packed = side == 1 && problem.weights.is_some();
        let tile_rows = tile * coverage.depth / multicast * if is_packed { compression(spec) } else { 1.0 };
        // The slowest block decides a single round, but over many an edge tile is one among the others.
        let edge_share = (1.0 / (extent / tile).ceil()).max(1.0 / coverage.rounds.max(1.0));

        let own_bytes = extent * (problem.k * element) as f32 / config.slices() as f32;
        let stays_in_l1 = !config.mainloop.has_stages() && own_bytes <= L1_BYTES;
        let reuses = if stays_in_l1 { (coverage.turns / problem.batch as f32).max(1.0) } else { 1.0 };
        let present = coverage.rows[side] / tile * coverage.filled;
        let l2_rows = tile_rows * f32::from(config.k_tiles_at_once()) * present / reuses;
        let straddling = route.straddling[side ^ usize::from(config.swapped)]
            * u8::from(config.mainloop != Mainloop::Gemv);
        let mut traffic =
            Self { l2_rows, straddling_rows: l2_rows * f32::from(straddling), ..Self::default() };

        if is_packed {
            // Panels are whole and contiguous.
            let rows =
                if config.mainloop.loads_by_tma() { &mut traffic.requests } else { &mut traffic.copied_rows };
            *rows = tile_rows;
        } else if config.mainloop.loads_by_tma() {
            let contiguous = config.tile[if major == Major::MN { side } else { 2 }];
            let strip = strip_bytes(usize::from(contiguous) * element);
            traffic.requests = tile_rows * DEPTH_BYTES as f32 / strip;
            let short = match major {
                Major::MN => 1.0 - coverage.filled,
                Major::K if problem.k.is_multiple_of(config.tile[2].into()) => 0.0,
                Major::K => 1.0 / (coverage.steps * config.slices() as f32),
            };
            traffic.short_requests = traffic.requests * short;
            if major == Major::MN {
                let tiles = (extent / tile).ceil();
                let strips = ((tiles * tile - extent) * element as f32 / strip).ceil();
                traffic.partial_requests = strips * f32::from(config.tile[2]) / multicast / tiles;
            }
            let is_trimmed = config.trims
                && spec.can_trim(role)
                && (extent / tile).ceil() * tile - extent >= TmaLoader::FEWEST_TRIMMED_ROWS as f32;
            let untrimmed =
                if is_trimmed { (f32::from(config.stages) / coverage.steps).min(1.0) } else { 1.0 };
            let absent = ((extent / tile).ceil() - extent / tile) * edge_share * untrimmed;
            traffic.edge_rows = if extent <= coverage.extents[1 - side] { tile_rows * absent } else { 0.0 };
            traffic.absent_rows = tile_rows * absent * if role == Role::B { 2.0 } else { 1.0 };
        } else if config.mainloop == Mainloop::MmaSync {
            traffic.copied_rows = tile_rows;
            if spec.loads_elements(role) {
                let in_load = if spec.loads_words(role) { 4 / element } else { 1 };
                traffic.loads = tile * f32::from(config.tile[2]) / (WARP as usize * in_load) as f32;
                traffic.lines = traffic.loads * present;
            }
        }
        traffic
    }
}

impl Sum for Traffic {
    fn sum<I: Iterator<Item = Self>>(operands: I) -> Self {
        operands.fold(Self::default(), |x, y| Self {
            l2_rows: x.l2_rows + y.l2_rows,
            straddling_rows: x.straddling_rows + y.straddling_rows,
            requests: x.requests + y.requests,
            short_requests: x.short_requests + y.short_requests,
            partial_requests: x.partial_requests + y.partial_requests,
            absent_rows: x.absent_rows + y.absent_rows,
            edge_rows: x.edge_rows + y.edge_rows,
            copied_rows: x.copied_rows + y.copied_rows,
            loads: x.loads + y.loads,
            lines: x.lines + y.lines,
        })
    }
}

/// The bytes of B as it is stored, over those of its elements in the MMA's type.
pub(super) fn compression(spec: &GemmSpec) -> f32 {
    let dense = |format: PanelFormat| PanelFormat::ROWS * PanelFormat::DEPTH * format.dtype.bytes() as i64;
    spec.problem.math.weights.map_or(1.0, |format| format.bytes() as f32 / dense(format) as f32)
}

/// The width of the swizzled strips that TMA cuts `bytes` contiguous bytes of a tile into.
pub(super) fn strip_bytes(bytes: usize) -> f32 {
    (1 << (bytes | DEPTH_BYTES).trailing_zeros()) as f32
}
