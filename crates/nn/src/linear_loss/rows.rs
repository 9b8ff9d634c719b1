//! The kernels between the GEMMs. In each, a block takes a row.

use cute_gemm::ReduceOp;
use cute_ptx::prelude::*;

use crate::recipe::{Recipe, array_param, extent_param};
use crate::reduce::fold::{Max, Sum, Team};
use crate::share::Share;

/// Subtracts the label's logit from the log-sum-exp. The stored logit is rounded, so this computes it again.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Losses(pub(super) DType);

impl Recipe for Losses {
    fn name(&self) -> &'static str {
        "linear_cross_entropy"
    }

    fn threads(&self) -> i64 {
        256
    }

    fn record(&self, k: &mut Builder) -> Result {
        let [rows, classes, width] = ["rows", "classes", "width"].map(|name| extent_param(k, name, 1));
        let labels = array_param(k, "labels", DType::I32, 1, [rows])?;
        let x = array_param(k, "x", self.0, 1, [width, rows])?;
        let weights = array_param(k, "weights", self.0, 1, [width, classes])?;
        let log_sums = array_param(k, "log_sums", DType::F32, 1, [rows])?;
        let losses = array_param(k, "losses", DType::F32, 1, [rows])?;

        let (row, share) = (block_idx(0), Share { vector: 1, steps: 8, threads: self.threads() });
        let (label, mut logit) = (labels.get::<Int>(row)?, Var::float(0.0));
        let operands = [x.slice((.., row))?, weights.slice((.., label.min(classes - 1).max(0)))?];
        for_range(width.div_ceil(share.tile()), |tile| {
            let part = share.part(&Coords::identity(&[width])?, tile, thread_idx(0))?;
            for (x, weight) in
                part.load::<Float>(&operands[0])?.into_iter().zip(part.load::<Float>(&operands[1])?)
            {
                logit += x * weight;
            }
            Ok(())
        })?;
        let logit = Team::new(share.threads, share.threads).fold::<Sum>(k, logit.get())?;
        // The two sums differ in their last bits, which must not make a loss negative.
        let loss = (log_sums.get::<Float>(row)? - logit).maximum(0.0);
        losses.set_if(
            thread_idx(0).equals(0),
            row,
            label.ge(0).select(label.lt(classes).select(loss, f64::NAN), 0.0),
        )
    }
}

/// Overwrites the logits with their gradient.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Errors {
    pub(super) dtype: DType,
    pub(super) has_factors: bool,
}

impl Recipe for Errors {
    fn name(&self) -> &'static str {
        "linear_cross_entropy_gradient"
    }

    /// An SM holds one such block, so the rows that are being read twice stay in L2.
    fn threads(&self) -> i64 {
        1024
    }

    fn record(&self, k: &mut Builder) -> Result {
        k.blocks_per_sm(1);
        let share = Share { vector: 16 / self.dtype.bytes() as i64, steps: 4, threads: self.threads() };
        let [rows, classes] = ["rows", "classes"].map(|name| extent_param(k, name, 1));
        let (gain, labels) = (k.f32_param("gain"), array_param(k, "labels", DType::I32, 1, [rows])?);
        let losses = array_param(k, "losses", DType::F32, 1, [rows])?;
        let pitch = classes.div_ceil(share.vector) * share.vector;
        let logits = array_param(k, "logits", self.dtype, share.vector, [pitch, rows])?;
        let factors =
            self.has_factors.then(|| array_param(k, "factors", DType::F32, 1, [rows])).transpose()?;

        let row = block_idx(0);
        let (label, loss, logits) =
            (labels.get::<Int>(row)?, losses.get::<Float>(row)?, logits.slice((.., row))?);
        let factor =
            factors.map_or(Ok(gain), |factors| factors.get::<Float>(row).map(|factor| factor * gain))?;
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
