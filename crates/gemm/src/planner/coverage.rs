//! How a kernel's tiles cover a problem, and how they fall on the SMs.

use super::route::{DEPTH_BYTES, Route};
use crate::kernels::GemmSpec;

/// Pairs are for the kernel's own M and N.
#[derive(Clone, Copy, Debug)]
pub(super) struct Coverage {
    pub(super) extents: [f32; 2],
    /// The rows of a tile that exist, on average.
    pub(super) rows: [f32; 2],
    /// The tiles of one matrix or all of a batch, with a cluster's counted as one.
    pub(super) units: f32,
    /// The tiles on the busiest SM, and in how many rounds it takes them. Under stream-K they are fractions.
    pub(super) turns: f32,
    pub(super) rounds: f32,
    /// The blocks that the busiest SM has room for in its last round, and has no tile for.
    pub(super) spare_turns: f32,
    /// The share of the SMs that have a block.
    pub(super) occupied: f32,
    /// Under stream-K, the blocks that share a divided tile.
    pub(super) contributors: f32,
    /// The K tiles that a block, or each of its warps along K, goes through for one tile.
    pub(super) steps: f32,
    /// The rows of 128 bytes that a K tile has along K.
    pub(super) depth: f32,
    /// The share of the K tiles' elements that lie within K.
    pub(super) filled: f32,
}

impl Coverage {
    pub(super) fn of(route: &Route<'_>, spec: &GemmSpec) -> Self {
        let (config, k) = (&spec.config, route.problem.k.max(1) as f32);
        let (tile, extents) =
            (config.tile.map(f32::from), route.extents(config).map(|extent| extent.max(1) as f32));

        let (sms, units) = (route.usable_sms(config) as f32, route.clusters(config) as f32);
        let stream_k = config.stream_k.map(f32::from);
        let blocks = stream_k.unwrap_or(units * f32::from(config.splits)) * config.cluster_blocks() as f32;
        let per_sm = route.blocks_per_sm(spec) as f32;
        let (turns, rounds) = match stream_k {
            Some(clusters) => (units / clusters * (blocks / sms).ceil(), units / clusters),
            None => ((blocks / sms).ceil(), (blocks / (sms * per_sm)).ceil()),
        };

        let (slices, warps) = (config.slices() as f32, f32::from(config.k_tiles_at_once()));
        let steps = (((k / tile[2]).ceil() / slices).ceil() / warps).ceil();
        Self {
            extents,
            rows: [0, 1].map(|side| extents[side] / (extents[side] / tile[side]).ceil()),
            units,
            turns,
            rounds,
            spare_turns: if stream_k.is_some() { 0.0 } else { rounds * per_sm - turns },
            occupied: (blocks / route.planner.facts.sm_count as f32).min(1.0),
            contributors: stream_k.map_or(0.0, |clusters| (clusters / units).ceil() + 1.0),
            steps,
            depth: tile[2] * route.problem.math.types[0].bytes() as f32 / DEPTH_BYTES as f32,
            filled: k / (steps * slices * warps * tile[2]),
        }
    }
}
