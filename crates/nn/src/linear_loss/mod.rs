//! A linear layer and the cross-entropy of its logits, which are never all in memory.
//!
//! The GEMM's epilogue reduces each row to its log-sum-exp, in `f32`. For the gradients, a part of the rows at a time is stored,
//! turned into its own gradient in place, and multiplied twice. That is three GEMMs, as without the fusion.

mod rescale;
mod rows;

use std::sync::LazyLock;

use cute_gemm::{Epilogue, Gemm, MatLayout, MatMut, MatRef, Per, ReduceOp};
use cute_runtime::{Arg, args};
pub use rescale::rescale_gradient;
use rows::{Errors, Losses};

use crate::array::{FLOATS, Temporary};
use crate::error::ensure;
use crate::recipe::{Recipe, extent};
use crate::row::RowPlan;
use crate::{ArrayMut, ArrayRef, DType, Stream};

/// The most rows of logits at a time. More would speed nothing up.
const MOST_ROWS: usize = 4096;
/// Up to this many rows, one tile holds them all, and parts would only read the weights again.
const FEW_ROWS: usize = 128;

static LOG_SUMS: LazyLock<Epilogue> =
    LazyLock::new(|| Epilogue::new().reduce("log_sums", ReduceOp::LogSumExp, Per::Row));
static SCALED: LazyLock<Epilogue> =
    LazyLock::new(|| Epilogue::new().then(|sum, site| sum * site.input("scale")));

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

    let (step, vector) = (rows_at_a_time(rows), 16 / dtype.bytes());
    let pitch = classes.next_multiple_of(vector);
    let mut logits = Temporary::new(stream, dtype, [step, pitch])?;
    let mut log_sums = Temporary::new(stream, DType::F32, [step])?;
    let of_weights = gradients.as_ref().and_then(|gradients| gradients.weights.as_ref());
    let mut partial = of_weights
        .filter(|_| step < rows)
        .map(|_| Temporary::new(stream, DType::F32, weights.shape()))
        .transpose()?;
    // f16 holds a softmax in the top of its range, so that the many small shares do not underflow.
    let gain: f32 = if dtype == DType::F16 { 32768.0 } else { 1.0 };

    for start in (0..rows.max(1)).step_by(step.max(1)) {
        let (part, is_last) = (start..rows.min(start + step), start + step >= rows);
        let (x, labels, count) = (x.slice(part.clone())?, labels.slice(part.clone())?, part.len());
        let layout = MatLayout::strided(dtype, [count, classes], [pitch as i64, 1]);
        Gemm::new(
            MatMut::new(logits.view_mut().into_bytes(), 0, layout)?,
            x.matrix()?,
            weights.matrix()?.transposed(),
        )
        .epilogue(&LOG_SUMS)
        .output("log_sums", log_sums.view_mut().slice(0..count)?.matrix()?.transposed())
        .run(stream)?;
        let ([rows, columns], mut losses) =
            (RowPlan::extents([count, classes])?, losses.view_mut().slice(part.clone())?);
        let args = args![
            rows,
            columns,
            extent("the width of x", width)?,
            labels,
            x,
            weights,
            log_sums.view(),
            losses.view_mut()
        ];
        // SAFETY: the shapes have been checked, and the kernel checks each label.
        unsafe { Losses(dtype).launch(stream, count, args) }?;

        let Some(LossGradients { x: dx, weights: dw, scale, factors }) = &mut gradients else { continue };
        let mut args: Vec<Arg<'_>> =
            args![rows, columns, gain, labels, losses.view(), logits.view_mut()].to_vec();
        args.extend(factors.map(|factors| factors.slice(part.clone())).transpose()?.map(Arg::from));
        // SAFETY: likewise, and the logits' rows have whole vectors.
        unsafe { Errors { dtype, has_factors: factors.is_some() }.launch(stream, count, &args) }?;

        let (errors, scale) = (MatRef::new(logits.view().bytes(), 0, layout)?, scale.matrix()?);
        let alpha = 1.0 / f64::from(gain);
        if let Some(dx) = dx {
            scaled(Gemm::new(dx.view_mut().slice(part)?.matrix()?, errors, weights.matrix()?), alpha, scale)
                .run(stream)?;
        }
        let beta = f64::from(start > 0);
        match (dw, &mut partial) {
            (Some(_), Some(partial)) if !is_last => {
                let call = Gemm::new(partial.view_mut().matrix()?, errors.transposed(), x.matrix()?);
                call.alpha(alpha).accumulate(beta).run(stream)?;
            }
            (Some(dw), partial) => {
                let call = Gemm::new(dw.view_mut().matrix()?, errors.transposed(), x.matrix()?);
                let call = if let Some(partial) = partial {
                    call.plus(beta, partial.view().matrix()?)
                } else {
                    call
                };
                scaled(call, alpha, scale).run(stream)?;
            }
            (None, _) => {}
        }
    }
    Ok(())
}

fn scaled<'a>(call: Gemm<'a>, alpha: f64, scale: MatRef<'a>) -> Gemm<'a> {
    call.alpha(alpha).epilogue(&SCALED).input("scale", scale)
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
