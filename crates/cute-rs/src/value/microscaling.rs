//! The formats in which short blocks of K share a scale, and where tensor cores expect those scales.

use super::{Error, Layout, Result};
use crate::DType;

/// How a factor's elements share their scales.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Microscaling {
    /// 32 `e4m3` or `e5m2` numbers for each `ue8m0`.
    MxFp8,
    /// 32 `e2m1` numbers for each `ue8m0`.
    MxFp4,
    /// 16 `e2m1` numbers for each `ue4m3`.
    NvFp4,
}

impl Microscaling {
    /// Scales are stored in tiles of this many rows, and this many scales along K.
    pub const TILE: [i64; 2] = [128, 4];

    /// The format with these types of elements and scales, if there is one.
    pub fn of(element: DType, scale: DType) -> Option<Self> {
        match (element, scale) {
            (DType::E4M3 | DType::E5M2, DType::UE8M0) => Some(Self::MxFp8),
            (DType::E2M1x2, DType::UE8M0) => Some(Self::MxFp4),
            (DType::E2M1x2, DType::UE4M3) => Some(Self::NvFp4),
            _ => None,
        }
    }

    /// The type of the scales.
    pub fn scale_type(self) -> DType {
        if self == Self::NvFp4 { DType::UE4M3 } else { DType::UE8M0 }
    }

    /// The bytes of a row that share one scale.
    pub fn block_bytes(self) -> i64 {
        match self {
            Self::MxFp8 => 32,
            Self::MxFp4 => 16,
            Self::NvFp4 => 8,
        }
    }

    /// Where the scales of `rows` rows lie, with `count` in each. Both are rounded up to whole tiles, which follow
    /// each other along K. cuBLAS and CUTLASS have the same order.
    ///
    /// ```
    /// use cute_rs::value::Microscaling;
    ///
    /// let layout = Microscaling::arrangement(200, 7)?;
    /// assert_eq!(layout.to_string(), "((32,4,2),(4,2)):((16,4,1024),(1,512))");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn arrangement(rows: i64, count: i64) -> Result<Layout> {
        let ([height, width], limit) = (Self::TILE, 1 << 31);
        if !(1..=limit).contains(&rows) || !(1..=limit).contains(&count) {
            return Err(Error::Atom(format!(
                "scales need 1 to {limit} rows and columns, not {rows}x{count}"
            )));
        }
        let (down, across, tile) =
            ((rows + height - 1) / height, (count + width - 1) / width, height * width);
        Layout::from_modes([
            Layout::new([32, 4, down], [16, 4, tile * across])?,
            Layout::new([width, across], [1, tile])?,
        ])
    }
}
