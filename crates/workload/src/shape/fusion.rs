//! Work that our kernel does in one launch, and what it is held against.

use std::{fmt, ops::Range, str::FromStr};

use cute_gemm::{Grouping, microscaling::Microscaling, weights::Scheme};
use serde::{Deserialize, Serialize};

use super::Shape;

/// What a row computes besides a plain product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Fusion {
    /// Adds a bias and applies GELU, against cuBLASLt's own epilogue for that.
    BiasGelu,
    /// Gates each odd column with the even one before it, against cuBLAS followed by an elementwise kernel.
    Swiglu,
    /// Divides the M rows unevenly among `batch` matrices of B, against a cuBLAS call for each.
    Grouped,
    /// Scales A and B by one number each, against cuBLASLt with the same scales.
    TensorScaled,
    /// The same with a scale for each row of A and each column of B.
    RowScaled,
    /// The same with a scale for each 1×128 block of A and each 128×128 block of B.
    BlockScaled,
    /// As `Grouped`, with A's rows picked by index. cuBLAS gets them in order.
    Gathered,
    /// As `Grouped`, where each group has an equal share of the rows and uses some of them.
    Masked,
    /// Divides K unevenly among `batch` matrices of D, against a cuBLAS call for each.
    GroupedK,
    /// B is int4 with a scale for each 128 weights, against cuBLAS on the dequantised weights.
    Int4Weights,
    /// The same for int8 with a scale for each channel.
    Int8Weights,
    /// The same for e4m3 with a scale for each channel.
    Fp8Weights,
    /// The same for MXFP4.
    Mxfp4Weights,
    /// The same for NVFP4.
    Nvfp4Weights,
    /// A and B are MXFP8, against cuBLAS on the same numbers in bf16.
    Mxfp8,
    /// The same for MXFP4.
    Mxfp4,
    /// The same for NVFP4.
    Nvfp4,
    /// Adds a C of D's type, against cuBLASLt with the same beta of 1.
    PlusC,
}

impl Fusion {
    const NAMES: [(Self, &str); 18] = [
        (Self::BiasGelu, "bias-gelu"),
        (Self::Swiglu, "swiglu"),
        (Self::Grouped, "grouped"),
        (Self::TensorScaled, "tensor-scaled"),
        (Self::RowScaled, "row-scaled"),
        (Self::BlockScaled, "block-scaled"),
        (Self::Gathered, "gathered"),
        (Self::Masked, "masked"),
        (Self::GroupedK, "grouped-k"),
        (Self::Int4Weights, "int4-weights"),
        (Self::Int8Weights, "int8-weights"),
        (Self::Fp8Weights, "fp8-weights"),
        (Self::Mxfp4Weights, "mxfp4-weights"),
        (Self::Nvfp4Weights, "nvfp4-weights"),
        (Self::Mxfp8, "mxfp8"),
        (Self::Mxfp4, "mxfp4"),
        (Self::Nvfp4, "nvfp4"),
        (Self::PlusC, "plus-c"),
    ];

    /// How B is quantised, if only B is.
    pub(crate) fn weights(self) -> Option<Scheme> {
        Some(match self {
            Self::Int4Weights => Scheme::int4(128),
            Self::Int8Weights => Scheme::int8(Scheme::PER_CHANNEL),
            Self::Fp8Weights => Scheme::e4m3(Scheme::PER_CHANNEL),
            Self::Mxfp4Weights => Scheme::MXFP4,
            Self::Nvfp4Weights => Scheme::NVFP4,
            _ => return None,
        })
    }

    /// The format of A and B, if the tensor cores scale them.
    pub(crate) fn microscaling(self) -> Option<Microscaling> {
        Some(match self {
            Self::Mxfp8 => Microscaling::MxFp8,
            Self::Mxfp4 => Microscaling::MxFp4,
            Self::Nvfp4 => Microscaling::NvFp4,
            _ => return None,
        })
    }

    pub(crate) fn grouping(self) -> Option<Grouping> {
        Some(match self {
            Self::Grouped | Self::Gathered => Grouping::Rows,
            Self::Masked => Grouping::Masked,
            Self::GroupedK => Grouping::AlongK,
            _ => return None,
        })
    }
}

/// A name that is no [`Fusion`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the fusions are {}", Fusion::NAMES.map(|(_, name)| name).join(", "))]
pub struct UnknownFusion;

impl FromStr for Fusion {
    type Err = UnknownFusion;

    fn from_str(text: &str) -> Result<Self, UnknownFusion> {
        let text = text.replace(['_', '+', ' '], "-");
        let found = Self::NAMES.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(&text));
        found.map(|(fusion, _)| fusion).ok_or(UnknownFusion)
    }
}

impl fmt::Display for Fusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

impl Shape {
    /// Whether the groups divide K, and not the rows.
    pub fn has_groups_along_k(&self) -> bool {
        self.fusion == Some(Fusion::GroupedK)
    }

    /// The rows of each group, or its part of K, if there are groups. As with a router's experts, the busiest has about ten times
    /// the rows of the idlest, in no order.
    pub fn groups(&self) -> Option<Vec<Range<usize>>> {
        const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
        let grouping = self.fusion?.grouping()?;
        let length = if grouping == Grouping::AlongK { self.k } else { self.m };
        let weight = |group: usize| 10_f64.powf((group as f64 * GOLDEN_RATIO).fract());
        let (total, mut so_far, mut end) = ((0..self.batch).map(weight).sum::<f64>(), 0.0, 0);
        let rows = |group| {
            if grouping == Grouping::Masked {
                let capacity = length / self.batch;
                return group * capacity
                    ..group * capacity + (capacity as f64 * weight(group) / 10.0).ceil() as usize;
            }
            so_far += weight(group);
            let start = end;
            end = (length as f64 * so_far / total).round() as usize;
            start..end
        };
        Some((0..self.batch).map(rows).collect())
    }
}

#[cfg(test)]
mod tests {
    use cute_runtime::DType;

    use super::*;

    #[test]
    fn groups_are_uneven_and_cover_the_rows() {
        let shape = Shape { batch: 64, fusion: Some(Fusion::Grouped), ..Shape::new(8192, 8, 8, DType::BF16) };
        let groups = shape.groups().unwrap();
        assert_eq!(groups.iter().cloned().flatten().collect::<Vec<_>>(), (0..8192).collect::<Vec<_>>());
        let sizes = || groups.iter().map(Range::len);
        let spread = sizes().max().unwrap() as f64 / sizes().min().unwrap() as f64;
        assert!(
            (9.5..=10.5).contains(&spread),
            "the largest group has {spread} times the rows of the smallest"
        );
    }
}
