//! From quantised matrices to the bytes that the kernels read.

use cute_collective::mainloop::PanelFormat;

use super::layout::{Section, WeightLayout};
use super::quantized::QuantizedWeights;
use super::round::code_range;
use crate::{DType, Error, Result, bf16, f16};

const ROWS: usize = PanelFormat::ROWS as usize;
const DEPTH: usize = PanelFormat::DEPTH as usize;

/// Packs one matrix, or one for each expert, for activations of `dtype`. All have one shape, type and group size.
///
/// A group's scale is rounded to `dtype`, as each weight is when it is dequantised. For `f16`, and for codes that are
/// [read as subnormals](PanelFormat::unit), each row is first scaled by a power of two into the top of that type's range.
/// A whole row's scale keeps all its bits.
pub fn pack(matrices: &[QuantizedWeights], dtype: DType) -> Result<(WeightLayout, Vec<u8>)> {
    let first = matrices.first().ok_or_else(|| Error::HostData("there is no matrix to pack".to_owned()))?;
    let describe = |matrix: &QuantizedWeights| {
        format!(
            "{:?} of {} in groups of {}",
            matrix.shape,
            matrix.dtype,
            matrix.group_size.min(matrix.shape[1])
        )
    };
    for (index, matrix) in matrices.iter().enumerate() {
        matrix.check()?;
        if describe(matrix) != describe(first) {
            return Err(Error::HostData(format!(
                "matrix {index} is {}, but the first is {}",
                describe(matrix),
                describe(first)
            )));
        }
    }
    let orders: Vec<_> = matrices.iter().map(QuantizedWeights::column_order).collect();
    let format = PanelFormat {
        codes: first.dtype,
        dtype,
        group: first.group_size.try_into().ok(),
        has_zeros: matrices.iter().any(|matrix| matrix.zeros.is_some()),
    };
    let [n, k] = first.shape;
    let layout =
        WeightLayout::of(format, [n, k, matrices.len()], !orders.iter().all(|order| order.is_sorted()))?;

    let (mut bytes, [down, across]) = (vec![0; layout.bytes()], layout.panels());
    let packer = Packer::new(layout.format)?;
    for (index, (matrix, order)) in matrices.iter().zip(&orders).enumerate() {
        for row in (0..n).filter(|_| k > 0) {
            let (strip, factor) = (index * down + row / ROWS, packer.row_factor(matrix, row));
            let of_result = (factor * f64::from(matrix.tensor_scale) / layout.format.unit()) as f32;
            if of_result.is_infinite() && factor.is_finite() && matrix.tensor_scale.is_finite() {
                return Err(Error::HostData(format!(
                    "the scales of row {row} of matrix {index} are too near the end of f32's range"
                )));
            }
            bytes[(strip * ROWS + row % ROWS) * size_of::<f32>()..][..size_of::<f32>()]
                .copy_from_slice(&of_result.to_le_bytes());
            let size = layout.format.bytes() as usize;
            let panels = &mut bytes[layout.start(Section::Panels) + strip * across * size..][..across * size];
            for (tile, panel) in panels.chunks_mut(size).enumerate() {
                packer.put_row(panel, (matrix, order), [row, tile * DEPTH], factor);
            }
        }
    }
    let columns = orders.iter().flatten().flat_map(|&column| (column as i32).to_le_bytes());
    bytes[layout.start(Section::Order)..].iter_mut().zip(columns).for_each(|(to, byte)| *to = byte);
    Ok((layout, bytes))
}

struct Packer {
    format: PanelFormat,
    /// The place of each code and of each scale of a panel, row by row.
    codes: Vec<usize>,
    scales: Vec<usize>,
}

impl Packer {
    fn new(format: PanelFormat) -> Result<Self> {
        let places = |layout: cute_rs::value::Layout| -> cute_ptx::Result<_> {
            Ok(layout.select(&[1, 0])?.offsets()?.map(|offset| offset as usize).collect())
        };
        Ok(Self { format, codes: places(format.code_layout()?)?, scales: places(format.scale_layout()?)? })
    }

    /// What the row's scales are divided by.
    fn row_factor(&self, matrix: &QuantizedWeights, row: usize) -> f64 {
        let scales = &matrix.scales[row * matrix.groups_in_row()..][..matrix.groups_in_row()];
        let finite = scales.iter().filter(|scale| scale.is_finite());
        let largest = f64::from(finite.fold(0_f32, |most, scale| most.max(scale.abs())));
        let into_top = |value: f64, max_exp: i32| value.log2().ceil() - f64::from(max_exp - 1);
        match scales {
            _ if self.format.unit() < 1.0 => {
                into_top(largest.max(f32::MIN_POSITIVE.into()), bf16::MAX_EXP).exp2()
            }
            &[only] if only.is_normal() || self.format.group.is_none() => only.into(),
            _ if self.format.dtype == DType::BF16 => 1.0,
            _ => {
                let (lowest, highest) = code_range(matrix.dtype);
                into_top(largest * f64::from(highest - lowest), f16::MAX_EXP).clamp(-126.0, 127.0).exp2()
            }
        }
    }

    /// Writes the part of `row` that starts at the `first` of the ordered columns.
    fn put_row(
        &self,
        panel: &mut [u8],
        (matrix, order): (&QuantizedWeights, &[usize]),
        [row, first]: [usize; 2],
        factor: f64,
    ) {
        let (format, k, start) = (self.format, matrix.shape[1], row % ROWS * DEPTH);
        let (bits, columns) = (format.codes.bits(), &order[first..k.min(first + DEPTH)]);
        for (&place, column) in self.codes[start..].iter().zip(columns) {
            panel[place * bits / 8] |=
                (matrix.codes[row * k + column] & u8::MAX >> (8 - bits)) << (place * bits % 8);
        }
        let Some(group) = format.group else { return };
        for column in (0..columns.len()).step_by(group as usize) {
            let at = row * matrix.groups_in_row() + (first + column) / matrix.group_size;
            let values = [(f64::from(matrix.scales[at]) / factor) as f32, matrix.zero(at)]
                .into_iter()
                .take(1 + usize::from(format.has_zeros));
            for (part, value) in (0..).zip(values) {
                let bits = if format.dtype == DType::F16 {
                    f16::from_f32(value).to_bits()
                } else {
                    bf16::from_f32(value).to_bits()
                };
                let place = (format.start_of_scales() + part * format.bytes_of_scales()) as usize
                    + 2 * self.scales[start + column];
                panel[place..][..2].copy_from_slice(&bits.to_le_bytes());
            }
        }
    }
}
