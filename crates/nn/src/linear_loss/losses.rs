//! The kernels before and after the GEMM that computes the logits.

use cute_gemm::ReduceOp;
use cute_ptx::prelude::*;

use super::odds::{MOST_LOG_ODDS, MOST_MAGNITUDE};
use crate::recipe::{Recipe, array_param, extent_param};
use crate::reduce::fold::{Max, Sum, Team};
use crate::share::Share;

/// Finds the logit of each row's label by a dot product, and the largest log-odds that the row may have. A block takes a row.
///
/// A row without a valid label gets +∞, which makes all its odds 0.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct LabelLogits(pub(super) DType);

impl Recipe for LabelLogits {
    fn name(&self) -> &'static str {
        "linear_cross_entropy_labels"
    }

    fn threads(&self) -> i64 {
        256
    }

    fn record(&self, k: &mut Builder) -> Result {
        let [rows, classes, width] = ["rows", "classes", "width"].map(|name| extent_param(k, name, 1));
        let labels = array_param(k, "labels", DType::I32, 1, [rows])?;
        let x = array_param(k, "x", self.0, 1, [width, rows])?;
        let weights = array_param(k, "weights", self.0, 1, [width, classes])?;
        let label_logits = array_param(k, "label_logits", DType::F32, 1, [rows])?;
        let limits = array_param(k, "limits", DType::F32, 1, [rows])?;
        let rows_of_logits = array_param(k, "rows_of_logits", DType::I32, 1, [Int::from(1)])?;

        let (row, share) = (block_idx(0), Share { vector: 1, steps: 8, threads: self.threads() });
        let (label, mut logit) = (labels.get::<Int>(row)?, Var::float(0.0));
        let largest = [(); 2].map(|()| Var::float(0.0));
        let operands = [x.slice((.., row))?, weights.slice((.., label.min(classes - 1).max(0)))?];
        for_range(width.div_ceil(share.tile()), |tile| {
            let part = share.part(&Coords::identity(&[width])?, tile, thread_idx(0))?;
            for (x, weight) in
                part.load::<Float>(&operands[0])?.into_iter().zip(part.load::<Float>(&operands[1])?)
            {
                logit += x * weight;
                largest.iter().zip([x, weight]).for_each(|(most, own)| most.set(most.get().max(own.abs())));
            }
            Ok(())
        })?;
        let team = Team::new(share.threads, share.threads);
        let logit = team.fold::<Sum>(k, logit.get())?;
        let (of_x, of_weights) =
            (team.fold::<Max>(k, largest[0].get())?, team.fold::<Max>(k, largest[1].get())?);
        let is_extreme = of_weights.gt(MOST_MAGNITUDE) | of_x.gt(0.0) & of_x.lt(MOST_MAGNITUDE.recip());
        let is_first = thread_idx(0).equals(0);
        label_logits.set_if(is_first, row, (label.ge(0) & label.lt(classes)).select(logit, f64::INFINITY))?;
        limits.set_if(is_first, row, is_extreme.select(Float::from(f32::NEG_INFINITY), MOST_LOG_ODDS))?;
        rows_of_logits.set_if(is_first & row.equals(0), 0, if self.0 == DType::F16 { rows } else { 0.into() })
    }
}

/// Finds each row's loss from its label's logit and the log-sum-exp of the others. A thread takes a row.
///
/// If any row's odds pass their limit, all rows must hold logits. Each is then stored less its shift, so that the largest round least.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Losses;

impl Recipe for Losses {
    fn name(&self) -> &'static str {
        "linear_cross_entropy"
    }

    fn threads(&self) -> i64 {
        128
    }

    fn record(&self, k: &mut Builder) -> Result {
        let rows = extent_param(k, "rows", 1);
        let labels = array_param(k, "labels", DType::I32, 1, [rows])?;
        let mut of_rows = |name| array_param(k, name, DType::F32, 1, [rows]);
        let (label_logits, log_sums) = (of_rows("label_logits")?, of_rows("log_sums")?);
        let (limits, losses, shifts) = (of_rows("limits")?, of_rows("losses")?, of_rows("shifts")?);
        let rows_of_logits = array_param(k, "rows_of_logits", DType::I32, 1, [Int::from(1)])?;

        let row = block_idx(0) * self.threads() + thread_idx(0);
        when(row.lt(rows), || {
            let label = labels.get::<Int>(row)?;
            let (logit, log_sum) = (label_logits.get::<Float>(row)?, log_sums.get::<Float>(row)?);
            let log_odds = log_sum - logit;
            let loss =
                logit.lt(f64::INFINITY).select(ReduceOp::LogSumExp.of(&[log_odds, 0.0.into()]), f64::NAN);
            losses.set(row, label.ge(0).select(loss, 0.0))?;
            shifts.set(row, log_sum.max(logit))?;
            let overflows = log_odds.gt(limits.get::<Float>(row)?);
            when(overflows, || {
                AtomicRef::new(&rows_of_logits, 0, Scope::Device)?.store(rows, MemoryOrder::Relaxed)
            })
        })
    }
}
