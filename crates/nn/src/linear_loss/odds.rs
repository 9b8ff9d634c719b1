//! The gradient of the logits for types that have the range of `f32`, with no pass over them.
//!
//! The GEMM stores each class's odds against the label, `exp(logit - label's logit)`. Once the label's own entry is minus the sum of the
//! others, a row is its gradient but for one factor. That goes into the epilogue of `x`'s gradient, and into a copy of `x` for the
//! weights'.

use cute_ptx::prelude::*;

use crate::recipe::{Recipe, array_param, extent_param};
use crate::share::Share;

/// The logarithm of the largest odds. It leaves the GEMMs that follow half of the range on each side.
pub(super) const MOST_LOG_ODDS: f32 = 40.0;
/// Weights of up to this magnitude, and an `x` of at least its reciprocal, stay within that half.
pub(super) const MOST_MAGNITUDE: f32 = 1e15;

/// Stores the label's entry, the row's factor and the scaled row of `x`. A block takes a row.
///
/// Rows that hold logits have been turned into their gradient already, and lack only the caller's factor.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Normalize {
    pub(super) dtype: DType,
    pub(super) has_factors: bool,
}

impl Recipe for Normalize {
    fn name(&self) -> &'static str {
        "linear_cross_entropy_normalize"
    }

    fn threads(&self) -> i64 {
        256
    }

    fn record(&self, k: &mut Builder) -> Result {
        let [rows, classes, pitch, width] =
            ["rows", "classes", "pitch", "width"].map(|name| extent_param(k, name, 1));
        let labels = array_param(k, "labels", DType::I32, 1, [rows])?;
        let mut of_rows = |name| array_param(k, name, DType::F32, 1, [rows]);
        let (label_logits, log_sums) = (of_rows("label_logits")?, of_rows("log_sums")?);
        let (losses, row_scales) = (of_rows("losses")?, of_rows("row_scales")?);
        let rows_of_logits = array_param(k, "rows_of_logits", DType::I32, 1, [Int::from(1)])?;
        let odds = array_param(k, "odds", self.dtype, 1, [pitch, rows])?;
        let x = array_param(k, "x", self.dtype, 1, [width, rows])?;
        let scaled_x = array_param(k, "scaled_x", self.dtype, 1, [width, rows])?;
        let factors =
            self.has_factors.then(|| array_param(k, "factors", DType::F32, 1, [rows])).transpose()?;

        let (row, is_first) = (block_idx(0), thread_idx(0).equals(0));
        let (label, loss) = (labels.get::<Int>(row)?, losses.get::<Float>(row)?);
        let holds_odds = row.ge(rows_of_logits.get::<Int>(0)?);
        let of_others = (log_sums.get::<Float>(row)? - label_logits.get::<Float>(row)?).exp();
        let factor = factors.map_or(Ok(1.0.into()), |factors| factors.get::<Float>(row))?;
        let scale = loss.is_nan().select(loss, holds_odds.select(factor / (of_others + 1.0), factor));
        let scale = label.ge(0).select(scale, 0.0);
        odds.set_if(
            is_first & holds_odds & label.ge(0) & label.lt(classes),
            (label.max(0), row),
            -of_others,
        )?;
        row_scales.set_if(is_first, row, scale)?;

        let share = Share { vector: 1, steps: 8, threads: self.threads() };
        let (from, to) = (x.slice((.., row))?, scaled_x.slice((.., row))?);
        for_range(width.div_ceil(share.tile()), |tile| {
            let part = share.part(&Coords::identity(&[width])?, tile, thread_idx(0))?;
            part.store(&to, part.load(&from)?.into_iter().map(|value: Float| value * scale))
        })
    }
}
