//! A linear layer and the cross-entropy of its logits, which are never all in memory.
//!
//! A part of the rows at a time is stored, and the GEMM's epilogue reduces each row to its log-sum-exp, in `f32`. For the gradients
//! the part is multiplied twice more. That is three GEMMs, as without the fusion.

mod logits;
mod losses;
mod odds;
mod rescale;
mod softmax;

use std::sync::LazyLock;

use cute_gemm::{Epilogue, Gemm};
use logits::{Gradient, Logits, Part};
pub use rescale::rescale_gradient;

use crate::array::{FLOATS, Temporary};
use crate::error::ensure;
use crate::{ArrayMut, ArrayRef, DType, Stream};

/// The most rows of logits at a time. More would speed nothing up.
const MOST_ROWS: usize = 4096;
/// Up to this many rows, one tile holds them all, and parts would only read the weights again.
const FEW_ROWS: usize = 128;

static SCALED: LazyLock<Epilogue> =
    LazyLock::new(|| Epilogue::new().then(|sum, site| sum * site.input("scale")));
/// An ignored row has a factor of 0, and may hold NaNs.
static SCALED_BY_ROWS: LazyLock<Epilogue> = LazyLock::new(|| {
    Epilogue::new().then(|sum, site| {
        let of_row = site.input("row_scales");
        of_row.equals(0.0).select(of_row, sum * of_row) * site.input("scale")
    })
});

/// What [`linear_cross_entropy_with_gradients`] differentiates, and where the gradients go.
#[derive(Debug)]
pub struct LossGradients<'a> {
    /// The gradient of `x`, if it is wanted.
    pub x: Option<ArrayMut<'a, 2>>,
    /// That of the weights, likewise. It is summed in `f32`, and rounded once.
    pub weights: Option<ArrayMut<'a, 2>>,
    /// One `f32`: the gradients are those of `scale * sum(losses)`.
    pub scale: ArrayRef<'a, 1>,
    /// A further `f32` factor for each row's loss. Its magnitude is at most 1, so that nothing overflows in `f16`.
    pub factors: Option<ArrayRef<'a, 1>>,
}

/// [`cross_entropy`](crate::cross_entropy) of `x * transpose(weights)`. `losses` are `f32`.
pub fn linear_cross_entropy(
    stream: &Stream,
    losses: ArrayMut<'_, 1>,
    x: ArrayRef<'_, 2>,
    weights: ArrayRef<'_, 2>,
    labels: ArrayRef<'_, 1>,
) -> crate::Result {
    queue(stream, losses, [x, weights], labels, None)
}

/// As [`linear_cross_entropy`], and its gradients. Of over 128 rows, a quarter at most has its logits in memory at a time.
pub fn linear_cross_entropy_with_gradients(
    stream: &Stream,
    losses: ArrayMut<'_, 1>,
    gradients: LossGradients<'_>,
    x: ArrayRef<'_, 2>,
    weights: ArrayRef<'_, 2>,
    labels: ArrayRef<'_, 1>,
) -> crate::Result {
    gradients.scale.expect("the scale", &[DType::F32], [1])?;
    gradients
        .factors
        .iter()
        .try_for_each(|factors| factors.expect("the factors", &[DType::F32], [x.shape()[0]]))?;
    gradients.x.iter().try_for_each(|dx| dx.view().expect("the gradient of x", FLOATS, x.shape()))?;
    gradients
        .weights
        .iter()
        .try_for_each(|dw| dw.view().expect("the gradient of the weights", FLOATS, weights.shape()))?;
    queue(stream, losses, [x, weights], labels, Some(gradients))
}

fn queue(
    stream: &Stream,
    mut losses: ArrayMut<'_, 1>,
    [x, weights]: [ArrayRef<'_, 2>; 2],
    labels: ArrayRef<'_, 1>,
    mut gradients: Option<LossGradients<'_>>,
) -> crate::Result {
    let ([rows, width], [classes, _], dtype) = (x.shape(), weights.shape(), x.dtype());
    x.expect("x", FLOATS, [rows, width])?;
    weights.expect("the weights", &[dtype], [classes, width])?;
    labels.expect("the labels", &[DType::I32], [rows])?;
    losses.view().expect("the losses", &[DType::F32], [rows])?;
    ensure!(classes > 0, "there are 0 classes, but must be at least 1");

    let step = rows_at_a_time(rows);
    let mut logits = Logits::new(stream, dtype, [step, classes, width])?;
    let of_weights = gradients.as_ref().and_then(|gradients| gradients.weights.as_ref());
    let mut partial = of_weights
        .filter(|dw| step < rows && dw.view().dtype() != DType::F32)
        .map(|_| Temporary::new(stream, DType::F32, weights.shape()))
        .transpose()?;

    for start in (0..rows.max(1)).step_by(step.max(1)) {
        let (range, is_last) = (start..rows.min(start + step), start + step >= rows);
        let part = Part { x: x.slice(range.clone())?, weights, labels: labels.slice(range.clone())? };
        let mut losses = losses.view_mut().slice(range.clone())?;
        logits.find_losses(stream, part, losses.view_mut())?;

        let Some(LossGradients { x: dx, weights: dw, scale, factors }) = &mut gradients else { continue };
        let factors = factors.map(|factors| factors.slice(range.clone())).transpose()?;
        let Gradient { matrix, alpha, row_scales, x } =
            logits.gradient(stream, part, losses.view(), factors)?;
        let scale = scale.matrix()?;
        if let Some(dx) = dx {
            let call = Gemm::new(dx.view_mut().slice(range)?.matrix()?, matrix, weights.matrix()?);
            let call = match row_scales {
                Some(row_scales) => call.epilogue(&SCALED_BY_ROWS).input("row_scales", row_scales),
                None => call.epilogue(&SCALED),
            };
            call.alpha(alpha).input("scale", scale).run(stream)?;
        }

        let Some(dw) = dw else { continue };
        let (sum, earlier) = match &mut partial {
            Some(partial) if !is_last => (partial.view_mut(), None),
            partial => (dw.view_mut(), partial.as_ref()),
        };
        let call = Gemm::new(sum.matrix()?, matrix.transposed(), x).alpha(alpha);
        let call = match earlier {
            Some(earlier) => call.plus(1.0, earlier.view().matrix()?),
            None if start > 0 || !is_last => call.accumulate(f64::from(start > 0)),
            None => call,
        };
        if is_last { call.epilogue(&SCALED).input("scale", scale) } else { call }.run(stream)?;
    }
    Ok(())
}

/// At most a quarter of the rows, in whole tiles if it has one.
fn rows_at_a_time(rows: usize) -> usize {
    let quarter = (rows / 4).min(MOST_ROWS);
    match rows {
        ..=FEW_ROWS => rows,
        _ if quarter < FEW_ROWS => quarter,
        _ => rows.div_ceil(rows.div_ceil(quarter / FEW_ROWS * FEW_ROWS)).next_multiple_of(FEW_ROWS),
    }
}
