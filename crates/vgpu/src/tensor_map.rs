//! Tensor maps: the descriptors through which TMA addresses global memory.

use crate::Error;

/// The element types of a tensor map. Use `U8` for any 8-bit type and `U16` for 16-bit integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are the types")]
pub enum ElementType {
    U8,
    U16,
    U32,
    I32,
    U64,
    I64,
    F16,
    F32,
    F64,
    Bf16,
    /// Stored as f32, and rounded to tf32 by a load.
    Tf32,
}

impl ElementType {
    /// By their codes in `tensormap.replace`, which has two each for f32 and tf32.
    const BY_CODE: [Self; 13] = {
        use ElementType::*;
        [U8, U16, U32, I32, U64, I64, F16, F32, F32, F64, Bf16, Tf32, Tf32]
    };

    /// The size of an element.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::U8 => 1,
            Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::U32 | Self::I32 | Self::F32 | Self::Tf32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }
}

/// How 16-byte chunks are permuted within rows of shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Swizzle {
    /// Not at all.
    #[default]
    None,
    /// Within 32-byte rows.
    Bytes32,
    /// Within 64-byte rows.
    Bytes64,
    /// Within 128-byte rows.
    Bytes128,
}

impl Swizzle {
    const ALL: [Self; 4] = [Self::None, Self::Bytes32, Self::Bytes64, Self::Bytes128];

    /// The swizzle of this width; 0 is none.
    pub fn from_bytes(bytes: u32) -> Option<Self> {
        [0, 32, 64, 128].iter().position(|&width| width == bytes).map(|index| Self::ALL[index])
    }

    /// The width of a row; one chunk when there is no swizzle.
    pub(crate) const fn row_bytes(self) -> u32 {
        16 << self as u32
    }

    /// Where the byte with this unswizzled shared address lies.
    pub(crate) const fn apply(self, address: u32) -> u32 {
        address ^ ((address >> 3) & (self.row_bytes() - 16))
    }
}

/// What a load gives for elements outside the tensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OutOfRangeFill {
    /// Zeros.
    #[default]
    Zero,
    /// NaNs; for floating types only.
    Nan,
}

/// A tiled tensor map, with the arguments and the rules of `cuTensorMapEncodeTiled`. Modes are listed innermost first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct TensorMap {
    pub(crate) element: ElementType,
    pub(crate) address: u64,
    pub(crate) dims: Vec<u64>,
    pub(crate) strides_bytes: Vec<u64>,
    pub(crate) box_dims: Vec<u32>,
    pub(crate) element_strides: Vec<u32>,
    pub(crate) swizzle: Swizzle,
    pub(crate) fill: OutOfRangeFill,
}

/// Where each field lies in the encoded bytes. The layout is this crate's own, as opaque as the driver's.
pub(crate) mod field {
    pub(crate) const ADDRESS: usize = 0;
    pub(crate) const STRIDES: usize = 8;
    /// In 32 bits each, where 0 stands for 2^32.
    pub(crate) const DIMS: usize = 40;
    pub(crate) const BOX: usize = 60;
    pub(crate) const ELEMENT_STRIDES: usize = 80;
    pub(crate) const LAST_MODE: usize = 100;
    pub(crate) const ELEMENT: usize = 104;
    pub(crate) const SWIZZLE: usize = 105;
    pub(crate) const FILL: usize = 106;
    pub(crate) const UNUSED: usize = 107;
}

impl TensorMap {
    /// The size of an encoded map.
    pub const BYTES: usize = 128;

    /// A map of the tensor at `address`. `strides_bytes` omits the innermost mode, which is contiguous.
    pub fn new(
        element: ElementType,
        address: u64,
        dims: &[u64],
        strides_bytes: &[u64],
        box_dims: &[u32],
    ) -> Self {
        Self {
            element,
            address,
            dims: dims.to_vec(),
            strides_bytes: strides_bytes.to_vec(),
            box_dims: box_dims.to_vec(),
            element_strides: vec![1; dims.len()],
            swizzle: Swizzle::None,
            fill: OutOfRangeFill::Zero,
        }
    }

    /// Sets the swizzle of the box in shared memory.
    pub fn swizzle(mut self, swizzle: Swizzle) -> Self {
        self.swizzle = swizzle;
        self
    }

    /// Takes every n-th element along each mode. As on hardware, the innermost step is ignored.
    pub fn element_strides(mut self, strides: &[u32]) -> Self {
        self.element_strides = strides.to_vec();
        self
    }

    /// Sets what a load gives outside the tensor.
    pub fn out_of_range_fill(mut self, fill: OutOfRangeFill) -> Self {
        self.fill = fill;
        self
    }

    /// The opaque bytes to pass to a kernel, or the rule that the map breaks.
    pub fn encode(&self) -> Result<[u8; Self::BYTES], Error> {
        self.validate().map_err(Error::InvalidTensorMap)?;
        let mut bytes = [0; Self::BYTES];
        let mut put = |at: usize, value: &[u8]| bytes[at..at + value.len()].copy_from_slice(value);
        put(field::ADDRESS, &self.address.to_le_bytes());
        for (mode, stride) in self.strides_bytes.iter().enumerate() {
            put(field::STRIDES + 8 * mode, &stride.to_le_bytes());
        }
        for mode in 0..self.dims.len() {
            put(field::DIMS + 4 * mode, &(self.dims[mode] as u32).to_le_bytes());
            put(field::BOX + 4 * mode, &self.box_dims[mode].to_le_bytes());
            put(field::ELEMENT_STRIDES + 4 * mode, &self.element_strides[mode].to_le_bytes());
        }
        put(field::LAST_MODE, &[self.dims.len() as u8 - 1]);
        put(
            field::ELEMENT,
            &[ElementType::BY_CODE.iter().take_while(|&&other| other != self.element).count() as u8],
        );
        put(field::SWIZZLE, &[self.swizzle as u8]);
        put(field::FILL, &[self.fill as u8]);

        Ok(bytes)
    }

    /// The map that `bytes` encode, or why they are none.
    pub(crate) fn decode(bytes: &[u8; Self::BYTES]) -> Result<Self, String> {
        let int = |at: usize, size: usize| {
            bytes[at..at + size].iter().rev().fold(0, |sum, &b| sum << 8 | u64::from(b))
        };
        let rank = (int(field::LAST_MODE, 4) as usize).saturating_add(1);
        let element = ElementType::BY_CODE.get(usize::from(bytes[field::ELEMENT]));
        let swizzle = Swizzle::ALL.get(usize::from(bytes[field::SWIZZLE]));
        let (Some(&element), Some(&swizzle), 1..=5) = (element, swizzle, rank) else {
            return Err("its rank, element type or swizzle is unknown".to_owned());
        };
        let map = Self {
            element,
            address: int(field::ADDRESS, 8),
            dims: (0..rank)
                .map(|mode| int(field::DIMS + 4 * mode, 4))
                .map(|extent| if extent == 0 { 1 << 32 } else { extent })
                .collect(),
            strides_bytes: (0..rank - 1).map(|mode| int(field::STRIDES + 8 * mode, 8)).collect(),
            box_dims: (0..rank).map(|mode| int(field::BOX + 4 * mode, 4) as u32).collect(),
            element_strides: (0..rank).map(|mode| int(field::ELEMENT_STRIDES + 4 * mode, 4) as u32).collect(),
            swizzle,
            fill: if bytes[field::FILL] == 0 { OutOfRangeFill::Zero } else { OutOfRangeFill::Nan },
        };
        map.validate().map(|()| map)
    }

    fn validate(&self) -> Result<(), String> {
        let rank = self.dims.len();
        if !(1..=5).contains(&rank) {
            return Err(format!("the rank is {rank}, and must be 1 to 5"));
        }
        let lengths = (self.strides_bytes.len(), self.box_dims.len(), self.element_strides.len());
        if lengths != (rank - 1, rank, rank) {
            let needed = (rank - 1, rank, rank);
            return Err(format!(
                "rank {rank} needs {needed:?} strides, box sides and element strides, not {lengths:?}"
            ));
        }
        if !self.address.is_multiple_of(16) {
            return Err(format!("the address {:#x} is not a multiple of 16", self.address));
        }
        if let Some(extent) = self.dims.iter().find(|extent| !(1..=1 << 32).contains(*extent)) {
            return Err(format!("an extent is {extent}, and must be 1 to 2^32"));
        }
        if let Some(stride) = self.strides_bytes.iter().find(|&&stride| stride % 16 != 0 || stride >= 1 << 40)
        {
            return Err(format!("a stride is {stride} bytes, and must be a multiple of 16 below 2^40"));
        }
        if let Some(side) = self.box_dims.iter().find(|side| !(1..=256).contains(*side)) {
            return Err(format!("a box side is {side}, and must be 1 to 256"));
        }
        if let Some(step) = self.element_strides.iter().find(|step| !(1..=8).contains(*step)) {
            return Err(format!("an element stride is {step}, and must be 1 to 8"));
        }
        let row_bytes = self.box_dims[0] * self.element.bytes();
        if !row_bytes.is_multiple_of(16) {
            return Err(format!("the innermost box side is {row_bytes} bytes, and must be a multiple of 16"));
        }
        if self.swizzle != Swizzle::None && row_bytes > self.swizzle.row_bytes() {
            let width = self.swizzle.row_bytes();
            return Err(format!(
                "the innermost box side is {row_bytes} bytes, wider than the {width}-byte swizzle"
            ));
        }
        use ElementType::*;
        if self.fill == OutOfRangeFill::Nan && !matches!(self.element, F16 | Bf16 | F32 | Tf32 | F64) {
            return Err(format!("{:?} elements cannot be filled with NaN", self.element));
        }
        Ok(())
    }
}
