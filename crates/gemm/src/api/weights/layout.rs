//! How packed weights lie in memory.

use std::fmt;
use std::str::FromStr;

use cute_collective::mainloop::PanelFormat;
use cute_collective::scheduler::MAX_EXTENT;

use crate::{DType, Error, MatLayout, Result};

/// The order of the bytes. It must change whenever [`pack`](super::pack)'s output does.
const VERSION: &str = "v2";
const MAX_BYTES: u128 = 1 << 44;

/// The format and the extents of packed weights: a view without its memory.
///
/// It prints as one line and parses from it, so it can be stored beside the bytes.
///
/// ```
/// use cute_gemm::weights::{Scheme, WeightLayout};
///
/// let layout = WeightLayout::new(Scheme::int4(128), cute_gemm::DType::BF16, [4096, 14336, 1])?;
/// assert_eq!(layout.to_string(), "v2 i4 bf16 4096x14336x1 group=128");
/// assert_eq!(layout.to_string().parse::<WeightLayout>()?, layout);
/// # Ok::<(), cute_gemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WeightLayout {
    pub(crate) format: PanelFormat,
    extents: [usize; 3],
    /// K is sorted by group, so the activations' columns must be put in the same order.
    pub(crate) is_reordered: bool,
}

/// The parts of packed weights, in the order of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    /// An `f32` factor for each row of each panel: `(rows, L)`.
    RowScales,
    /// `(bytes, K tiles, panels, L)`.
    Panels,
    /// If K is reordered, the column of the activations for each of the weights': `(K, L)` of `i32`.
    Order,
}

pub(super) fn check_codes(codes: DType) -> Result {
    match codes {
        DType::I4 | DType::I8 | DType::E4M3 | DType::E5M2 | DType::E2M1 => Ok(()),
        _ => {
            Err(Error::HostData(format!("weights are quantised to i4, i8, e4m3, e5m2 or e2m1, not {codes}")))
        }
    }
}

impl WeightLayout {
    /// Checks the parts. `format.group` may be any size that a checkpoint has.
    pub(super) fn of(format: PanelFormat, extents: [usize; 3], is_reordered: bool) -> Result<Self> {
        let (PanelFormat { codes, dtype, group, has_zeros }, [n, k, matrices]) = (format, extents);
        let refuse = |reason: String| Err(Error::HostData(reason));
        check_codes(codes)?;
        if !matches!(dtype, DType::F16 | DType::BF16) {
            return refuse(format!("quantised weights multiply activations of f16 or bf16, not {dtype}"));
        }
        if has_zeros && !codes.is_signed_integer() {
            return refuse(format!("only integer weights have zero points, and these are {codes}"));
        }
        for (what, extent) in ["N", "K", "the batch"].into_iter().zip(extents) {
            if extent > MAX_EXTENT as usize {
                return Err(Error::TooLarge { what, found: extent as u128, limit: MAX_EXTENT });
            }
        }
        let found = [n + 64, k + 128, matrices, 2].map(|factor| factor as u128).iter().product();
        if found > MAX_BYTES {
            return Err(Error::TooLarge {
                what: "the weights' size in bytes",
                found,
                limit: MAX_BYTES as i64,
            });
        }
        // A larger group repeats its scale in each panel. A whole row's is applied to the result, unless it has a zero point.
        let group = match group.filter(|&group| group < k as i64) {
            None => has_zeros.then_some(PanelFormat::DEPTH),
            Some(group @ (16 | 32 | 64)) => Some(group),
            Some(group) if group > 0 && group % PanelFormat::DEPTH == 0 => Some(PanelFormat::DEPTH),
            Some(group) => {
                return refuse(format!(
                    "the group size is {group}, but must be 16, 32, 64, a multiple of 128, or all {k} columns"
                ));
            }
        };
        Ok(Self { format: PanelFormat { group, ..format }, extents, is_reordered })
    }

    /// The type of the activations.
    pub fn dtype(&self) -> DType {
        self.format.dtype
    }

    /// The outputs N, the inputs K, and the matrices.
    pub fn extents(&self) -> [usize; 3] {
        self.extents
    }

    /// The size of the packed weights.
    pub fn bytes(&self) -> usize {
        let [_, k, matrices] = self.extents;
        self.start(Section::Order) + if self.is_reordered { k * matrices * size_of::<i32>() } else { 0 }
    }

    /// The panels along N and along K.
    pub(crate) fn panels(&self) -> [usize; 2] {
        [
            self.extents[0].div_ceil(PanelFormat::ROWS as usize),
            self.extents[1].div_ceil(PanelFormat::DEPTH as usize),
        ]
    }

    /// The bytes before `section`.
    pub(crate) fn start(&self, section: Section) -> usize {
        let [down, across] = self.panels();
        let sizes = [PanelFormat::ROWS as usize * size_of::<f32>(), across * self.format.bytes() as usize];
        sizes[..section as usize].iter().sum::<usize>() * down * self.extents[2]
    }

    /// The B that the weights stand for.
    pub(crate) fn as_matrix(&self) -> MatLayout {
        let [n, k, matrices] = self.extents;
        MatLayout::col_major(self.dtype(), k, n).batched(matrices, (n * k) as i64)
    }

    /// The memory that they take.
    pub(crate) fn as_bytes(&self) -> MatLayout {
        MatLayout::row_major(DType::U8, 1, self.bytes())
    }
}

impl fmt::Display for WeightLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (PanelFormat { codes, dtype, group, has_zeros }, [n, k, matrices]) = (self.format, self.extents);
        write!(f, "{VERSION} {codes} {dtype} {n}x{k}x{matrices}")?;
        group.iter().try_for_each(|group| write!(f, " group={group}"))?;
        let flags = [("zeros", has_zeros), ("reordered", self.is_reordered)];
        flags.into_iter().filter(|&(_, is_set)| is_set).try_for_each(|(flag, _)| write!(f, " {flag}"))
    }
}

impl FromStr for WeightLayout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let parse = || {
            let [VERSION, codes, dtype, extents, rest @ ..] = &words[..] else { return None };
            let extents: Vec<usize> =
                extents.split('x').map(|extent| extent.parse().ok()).collect::<Option<_>>()?;
            let format = PanelFormat {
                codes: codes.parse().ok()?,
                dtype: dtype.parse().ok()?,
                group: rest.first().and_then(|word| word.strip_prefix("group=")?.parse().ok()),
                has_zeros: rest.contains(&"zeros"),
            };
            let layout = Self::of(format, extents.try_into().ok()?, rest.contains(&"reordered")).ok()?;
            (layout.to_string() == words.join(" ")).then_some(layout)
        };
        parse().ok_or_else(|| {
            Error::HostData(format!("`{text}` describes no packed weights of version {VERSION}"))
        })
    }
}
