//! The gradient of `f16` logits, whose exponentials would leave that type's range: a pass that overwrites them with it.

use cute_gemm::ReduceOp;
use cute_ptx::prelude::*;

use crate::recipe::{Recipe, array_param, extent_param};
use crate::reduce::fold::{Max, Sum, Team};
use crate::share::Share;

/// The gradient is stored in the top of the range, so that the many small shares do not underflow.
pub(super) const GAIN: f32 = 32768.0;

/// A block takes a row.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct SoftmaxGradient {
    pub(super) has_factors: bool,
}

impl Recipe for SoftmaxGradient {
    fn name(&self) -> &'static str {
        "linear_cross_entropy_gradient"
    }

    /// An SM holds one such block, so the rows that are being read twice stay in L2.
    fn threads(&self) -> i64 {
        1024
    }

    fn record(&self, k: &mut Builder) -> Result {
        k.blocks_per_sm(1);
        let share = Share { vector: 8, steps: 4, threads: self.threads() };
        let [rows, classes] = ["rows", "classes"].map(|name| extent_param(k, name, 1));
        let labels = array_param(k, "labels", DType::I32, 1, [rows])?;
        let losses = array_param(k, "losses", DType::F32, 1, [rows])?;
        let pitch = classes.div_ceil(share.vector) * share.vector;
        let logits = array_param(k, "logits", DType::F16, share.vector, [pitch, rows])?;
        let factors =
            self.has_factors.then(|| array_param(k, "factors", DType::F32, 1, [rows])).transpose()?;

        let row = block_idx(0);
        let (label, loss, logits) =
            (labels.get::<Int>(row)?, losses.get::<Float>(row)?, logits.slice((.., row))?);
        let factor = factors.map_or(Ok(1.0.into()), |factors| factors.get::<Float>(row))? * GAIN;
        let has_label = thread_idx(0).equals(0) & label.ge(0) & label.lt(classes);
        let of_label: Float = logits.get_if(has_label, label.max(0))?;
        // The softmax of the stored logits sums to 1 only with their own log-sum-exp. Its barriers end the reads above.
        let log_sum = log_sum_exp(k, share, &logits, classes)?;

        let (factor, tiles) = (loss.is_nan().select(loss, factor), classes.div_ceil(share.tile()));
        let error = |probability: Float| label.ge(0).select(probability * factor, 0.0);
        // The end of the row was read last.
        for_range(tiles, |done| {
            share.in_tile(classes, (tiles - 1 - done).max(0), |part| {
                part.store(
                    &logits,
                    part.load(&logits)?.into_iter().map(|logit: Float| error((logit - log_sum).exp())),
                )
            })
        })?;
        sync_block();
        logits.set_if(has_label, label.max(0), error((of_label - log_sum).exp() - 1.0))
    }
}

/// That of the first `length` elements of `row`, which the whole block reads once.
fn log_sum_exp(k: &mut Builder, share: Share, row: &Tensor<Global>, length: Int) -> Result<Float> {
    let own = Var::float(f64::NEG_INFINITY);
    for_range(length.div_ceil(share.tile()), |tile| {
        share.in_tile(length, tile, |part| {
            let inside =
                |(index, value): (usize, Float)| Ok(part.holds(index)?.select(value, f64::NEG_INFINITY));
            let values = part.load(row)?.into_iter().enumerate().map(inside).chain([Ok(own.get())]);
            own.set(ReduceOp::LogSumExp.of(&values.collect::<Result<Vec<_>>>()?));
            Ok(())
        })
    })?;
    let team = Team::new(share.threads, share.threads);
    let largest = team.fold::<Max>(k, own.get())?;
    Ok(largest + team.fold::<Sum>(k, (own.get() - largest).exp())?.ln())
}
