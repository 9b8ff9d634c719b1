//! One part of the rows: its logits, its losses, and the logits' gradient.

use std::sync::LazyLock;

use cute_gemm::{Epilogue, Float, Gemm, MatLayout, MatMut, MatRef, Per, ReduceOp, Site};
use cute_runtime::{Arg, args};

use super::losses::{LabelLogits, Losses};
use super::odds::Normalize;
use super::softmax::{SoftmaxGradient, gain};
use crate::array::Temporary;
use crate::recipe::{Recipe, extent};
use crate::{ArrayMut, ArrayRef, DType, Result, Stream};

/// −∞ in the label's column. The labels come as the bits of `f32`s, since that type cannot hold them all.
fn without_label(logit: Float, site: &Site<'_>) -> Float {
    site.column().equals(site.input("labels").to_f32().to_bits()).select(f64::NEG_INFINITY.into(), logit)
}

static LOGITS: LazyLock<Epilogue> = LazyLock::new(|| {
    Epilogue::new().then(|logit, site| {
        site.reduce("log_sums", ReduceOp::LogSumExp, Per::Row, without_label(logit, site));
        logit
    })
});
static ODDS: LazyLock<Epilogue> =
    LazyLock::new(|| LOGITS.clone().then(|logit, site| (logit - site.input("label_logits")).exp()));
static SHIFTED: LazyLock<Epilogue> =
    LazyLock::new(|| Epilogue::new().then(|logit, site| logit - site.input("shifts")));

/// The operands of one part.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub(super) x: ArrayRef<'a, 2>,
    pub(super) weights: ArrayRef<'a, 2>,
    pub(super) labels: ArrayRef<'a, 1>,
}

/// The gradient of a part's logits is `alpha * matrix`, with each row multiplied by its `row_scales` if there are any.
pub(super) struct Gradient<'a> {
    pub(super) matrix: MatRef<'a>,
    pub(super) alpha: f64,
    pub(super) row_scales: Option<MatRef<'a>>,
    /// The part's `x`, with the same factors.
    pub(super) x: MatRef<'a>,
}

/// Scratch for one part at a time. Its operands' shapes must have been checked.
pub(super) struct Logits {
    /// The logits, or [their odds](super::odds).
    stored: Temporary<2>,
    label_logits: Temporary<1>,
    /// Of the logits besides the label's.
    log_sums: Temporary<1>,
    limits: Temporary<1>,
    shifts: Temporary<1>,
    row_scales: Temporary<1>,
    scaled_x: Temporary<2>,
    /// How many rows hold logits and not odds, which is all or none, and the flag that a grouped GEMM asks for.
    rows_of_logits: Temporary<1>,
}

impl Logits {
    pub(super) fn new(stream: &Stream, dtype: DType, [rows, classes, width]: [usize; 3]) -> Result<Self> {
        let of_rows = || Temporary::new(stream, DType::F32, [rows]);
        Ok(Self {
            stored: Temporary::new(stream, dtype, [rows, classes.next_multiple_of(16 / dtype.bytes())])?,
            label_logits: of_rows()?,
            log_sums: of_rows()?,
            limits: of_rows()?,
            shifts: of_rows()?,
            row_scales: of_rows()?,
            scaled_x: Temporary::new(stream, dtype, [rows, if dtype == DType::F16 { 0 } else { width }])?,
            rows_of_logits: Temporary::new(stream, DType::I32, [2])?,
        })
    }

    fn layout(&self, Part { x, weights, .. }: Part<'_>) -> MatLayout {
        let pitch = self.stored.view().shape()[1] as i64;
        MatLayout::strided(x.dtype(), [x.shape()[0], weights.shape()[0]], [pitch, 1])
    }

    pub(super) fn find_losses(&mut self, stream: &Stream, part: Part<'_>, losses: ArrayMut<'_, 1>) -> Result {
        let (Part { x, weights, labels }, layout) = (part, self.layout(part));
        let (count, [rows, classes, width]) = (labels.len(), part.extents()?);
        let (label_logits, limits) = (self.label_logits.view_mut(), self.limits.view_mut());
        let args = args![
            rows,
            classes,
            width,
            labels,
            x,
            weights,
            label_logits,
            limits,
            self.rows_of_logits.view_mut()
        ];
        // SAFETY: the shapes have been checked, and the kernel checks each label.
        unsafe { LabelLogits(x.dtype()).launch(stream, count, args) }?;

        let stored = MatMut::new(self.stored.view_mut().into_bytes(), 0, layout)?;
        let call = Gemm::new(stored, x.matrix()?, weights.matrix()?.transposed())
            .input("labels", column(ArrayRef::from_bytes(labels.bytes(), DType::F32, [count])?, count)?)
            .output("log_sums", self.log_sums.view_mut().slice(0..count)?.matrix()?.transposed());
        match x.dtype() {
            DType::F16 => call.epilogue(&LOGITS),
            _ => call.epilogue(&ODDS).input("label_logits", column(self.label_logits.view(), count)?),
        }
        .run(stream)?;

        let (label_logits, log_sums) = (self.label_logits.view(), self.log_sums.view());
        let (limits, shifts) = (self.limits.view(), self.shifts.view_mut());
        let args = args![
            rows,
            labels,
            label_logits,
            log_sums,
            limits,
            losses,
            shifts,
            self.rows_of_logits.view_mut()
        ];
        // SAFETY: each array has at least `rows` elements.
        unsafe { Losses.launch(stream, count.div_ceil(Losses.threads() as usize), args) }
    }

    /// Follows [`find_losses`](Self::find_losses).
    pub(super) fn gradient<'a>(
        &'a mut self,
        stream: &Stream,
        part: Part<'a>,
        losses: ArrayRef<'_, 1>,
        factors: Option<ArrayRef<'_, 1>>,
    ) -> Result<Gradient<'a>> {
        let (Part { x, weights, labels }, layout) = (part, self.layout(part));
        let (count, [rows, classes, width], has_factors) = (labels.len(), part.extents()?, factors.is_some());
        if x.dtype() == DType::F16 {
            self.differentiate_logits(stream, part, losses, factors)?;
            let (matrix, alpha) =
                (MatRef::new(self.stored.view().bytes(), 0, layout)?, gain(DType::F16).recip().into());
            return Ok(Gradient { matrix, alpha, row_scales: None, x: x.matrix()? });
        }

        if count > 0 {
            // One group, whose size on the device is nearly always 0.
            let stored = MatMut::new(self.stored.view_mut().into_bytes(), 0, layout)?;
            let (size, flag) = self.rows_of_logits.view_mut().split_at(1)?;
            Gemm::new(stored, x.matrix()?, weights.matrix()?.transposed())
                .grouped(size.view().bytes().cast()?, flag.into_bytes().cast()?)
                .epilogue(&SHIFTED)
                .input("shifts", column(self.shifts.view(), count)?)
                .run(stream)?;
            self.differentiate_logits(stream, part, losses, None)?;
        }

        let pitch = extent("the number of classes", self.stored.view().shape()[1])?;
        let mut args =
            args![rows, classes, pitch, width, labels, self.label_logits.view(), self.log_sums.view()]
                .to_vec();
        args.extend(args![losses, self.row_scales.view_mut(), self.rows_of_logits.view()]);
        args.extend(args![self.stored.view_mut(), x, self.scaled_x.view_mut()]);
        args.extend(factors.map(Arg::from));
        // SAFETY: the shapes have been checked, and the kernel checks each label.
        unsafe { Normalize { dtype: x.dtype(), has_factors }.launch(stream, count, &args) }?;
        Ok(Gradient {
            matrix: MatRef::new(self.stored.view().bytes(), 0, layout)?,
            alpha: 1.0,
            row_scales: Some(column(self.row_scales.view(), count)?),
            x: self.scaled_x.view().slice(0..count)?.matrix()?,
        })
    }

    /// Overwrites the rows that hold logits with their gradient.
    fn differentiate_logits(
        &mut self,
        stream: &Stream,
        part: Part<'_>,
        losses: ArrayRef<'_, 1>,
        factors: Option<ArrayRef<'_, 1>>,
    ) -> Result {
        let ([rows, classes, _], kernel) =
            (part.extents()?, SoftmaxGradient { dtype: part.x.dtype(), has_factors: factors.is_some() });
        let mut args =
            args![rows, classes, part.labels, losses, self.stored.view_mut(), self.rows_of_logits.view()]
                .to_vec();
        args.extend(factors.map(Arg::from));
        // SAFETY: the shapes have been checked, the kernel checks each label, and the logits' rows have whole vectors.
        unsafe { kernel.launch(stream, part.labels.len(), &args) }
    }
}

impl Part<'_> {
    /// The rows, the classes and the width, as arguments.
    fn extents(self) -> Result<[i32; 3]> {
        let ([rows, width], [classes, _]) = (self.x.shape(), self.weights.shape());
        Ok([
            extent("the number of rows", rows)?,
            extent("the number of classes", classes)?,
            extent("the width of x", width)?,
        ])
    }
}

/// The first `count` of `values`, one for each row of a matrix.
fn column(values: ArrayRef<'_, 1>, count: usize) -> Result<MatRef<'_>> {
    Ok(values.slice(0..count)?.matrix()?.transposed())
}
