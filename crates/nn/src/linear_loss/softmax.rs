//! A pass that overwrites logits with their gradient, where [their odds](super::odds) would leave the type's range.

use cute_gemm::ReduceOp;
use cute_ptx::prelude::*;

use crate::recipe::{Recipe, array_param, extent_param};
use crate::reduce::fold::{Max, Sum, Team};
use crate::share::Share;

/// An `f16` gradient is stored in the top of the range, so that the many small shares do not underflow.
pub(super) fn gain(dtype: DType) -> f32 {
    if dtype == DType::F16 { 32768.0 } else { 1.0 }
}

/// A block takes a row. The count of rows that hold logits is on the device.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct SoftmaxGradient {
    pub(super) dtype: DType,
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
        let share = Share { vector: 16 / self.dtype.bytes() as i64, steps: 4, threads: self.threads() };
        let [rows, classes] = ["rows", "classes"].map(|name| extent_param(k, name, 1));
        let labels = array_param(k, "labels", DType::I32, 1, [rows])?;
        let losses = array_param(k, "losses", DType::F32, 1, [rows])?;
        let pitch = classes.div_ceil(share.vector) * share.vector;
        let logits = array_param(k, "logits", self.dtype, share.vector, [pitch, rows])?;
        let rows_of_logits = array_param(k, "rows_of_logits", DType::I32, 1, [Int::from(1)])?;
        let factors =
            self.has_factors.then(|| array_param(k, "factors", DType::F32, 1, [rows])).transpose()?;

        let row = block_idx(0);
        when(row.lt(rows_of_logits.get::<Int>(0)?), || {
            let (label, loss, logits) =
                (labels.get::<Int>(row)?, losses.get::<Float>(row)?, logits.slice((.., row))?);
            let factor = factors.as_ref().map_or(Ok(1.0.into()), |factors| factors.get::<Float>(row))?;
            let factor = loss.is_nan().select(loss, factor * gain(self.dtype));
            let has_label = label.ge(0) & label.lt(classes);
            let of_label: Float = logits.get_if(has_label, label.max(0))?;
            let is_writer = has_label & thread_idx(0).equals(0);
            sync_block();
            logits.set_if(is_writer, label.max(0), Float::from(f32::NEG_INFINITY))?;
            sync_block();
            // The softmax of the stored logits sums to 1 only with their own log-sum-exp.
            let of_others = log_sum_exp(k, share, &logits, classes)?;
            let log_sum = ReduceOp::LogSumExp.of(&[of_others, of_label]);

            let error = |logit: Float| label.ge(0).select((logit - log_sum).exp() * factor, 0.0);
            // The end of the row was read last.
            let tiles = classes.div_ceil(share.tile());
            for_range(tiles, |done| {
                share.in_tile(classes, (tiles - 1 - done).max(0), |part| {
                    part.store(&logits, part.load(&logits)?.into_iter().map(error))
                })
            })?;
            sync_block();
            // The label's share less 1 would cancel in a confident row.
            logits.set_if(is_writer, label.max(0), -error(of_others))
        })
    }
}

/// That of the first `length` elements of `row`, which the whole block reads once.
fn log_sum_exp(k: &mut Builder, share: Share, row: &Tensor<Global>, length: Int) -> Result<Float> {
    let own = Var::float(f64::NEG_INFINITY);
    for_range(length.div_ceil(share.tile()), |tile| {
        share.in_tile(length, tile, |part| {
            let counted =
                |(index, value): (usize, Float)| Ok(part.holds(index)?.select(value, f64::NEG_INFINITY));
            let values = part.load(row)?.into_iter().enumerate().map(counted).chain([Ok(own.get())]);
            own.set(ReduceOp::LogSumExp.of(&values.collect::<Result<Vec<_>>>()?));
            Ok(())
        })
    })?;
    let team = Team::new(share.threads, share.threads);
    let largest = team.fold::<Max>(k, own.get())?.max(f32::MIN);
    Ok(largest + team.fold::<Sum>(k, (own.get() - largest).exp())?.ln())
}
