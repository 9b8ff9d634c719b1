//! A factor for gradients that have been computed already.

use cute_ptx::prelude::*;
use cute_runtime::args;

use crate::array::FLOATS;
use crate::recipe::{Recipe, array_param, length, length_param, vector_width};
use crate::share::Share;
use crate::{ArrayMut, ArrayRef, Stream};

/// Multiplies `gradient` by the one `f32` of `factor`, for a caller that learns the loss's own gradient only afterwards.
///
/// A factor of 1, which is the usual one, touches no memory.
pub fn rescale_gradient(
    stream: &Stream,
    gradient: ArrayMut<'_, 1>,
    factor: ArrayRef<'_, 1>,
) -> crate::Result {
    gradient.view().expect("the gradient", FLOATS, gradient.shape())?;
    factor.expect("the factor", &[DType::F32], [1])?;
    let (count, vector) = (gradient.view().len(), vector_width(0, [gradient.view()]));
    let recipe = Rescale { dtype: gradient.view().dtype(), share: Share { vector, steps: 4, threads: 256 } };
    let blocks = recipe.share.tiles(count).min(8 * stream.device().facts().sm_count as usize);
    // SAFETY: the arrays have `count` elements and one.
    unsafe { recipe.launch(stream, blocks, args![length(count)?, gradient, factor]) }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Rescale {
    dtype: DType,
    share: Share,
}

impl Recipe for Rescale {
    fn name(&self) -> &'static str {
        "rescale_gradient"
    }

    fn threads(&self) -> i64 {
        self.share.threads
    }

    fn record(&self, k: &mut Builder) -> Result {
        let (share, count) = (self.share, length_param(k, "count", 1));
        let gradient = array_param(k, "gradient", self.dtype, share.vector, [count])?;
        let factor: Float = array_param(k, "factor", DType::F32, 1, [Int::from(1)])?.get(0)?;
        let tiles = factor.equals(1.0).select(Int::from(0), count.div_ceil(share.tile()));
        for_step_fn(block_idx(0)..tiles, grid_dim(0), |tile| {
            share.in_tile(count, tile, |part| {
                part.store(&gradient, part.load(&gradient)?.into_iter().map(|value: Float| value * factor))
            })
        })
    }
}
