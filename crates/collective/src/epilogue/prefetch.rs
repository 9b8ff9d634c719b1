//! Brings an epilogue's inputs into L2 while the mainloop runs.

use cute_ptx::prelude::*;
use cute_rs::Leaf;

use crate::scheduler::WorkTile;

const LINE_BYTES: i64 = 128;

/// Prefetches `work`'s tile of `tensor`, a cache line for each of `threads` threads at a time. Behind a mainloop's loads,
/// a miss would take microseconds.
pub fn prefetch_tile(work: WorkTile, tensor: &Tensor<Global>, threads: i64) -> Result {
    let work = work.in_matrix(work.output);
    let (tile, coords) = (work.tile(tensor)?, work.coords()?);
    let in_line = LINE_BYTES * 8 / tensor.engine().dtype().bits() as i64;
    let modes: Vec<_> = tile.layout().modes().collect();
    let steps @ [down, across] = [0, 1].map(|mode| match modes[mode].leaves()[0].stride.scale().as_const() {
        Some(0) => work.shape[mode],
        Some(1) => in_line,
        _ => 1,
    });
    let [rows, columns] = [0, 1].map(|mode| num_integer::div_ceil(work.shape[mode], steps[mode]));
    for_step_fn(thread_idx(0) % threads..(rows * columns).into(), threads, |line| {
        let at = (line / columns * down, line % columns * across);
        tile.prefetch_if(coords.is_within(at)?, at)
    })
}
