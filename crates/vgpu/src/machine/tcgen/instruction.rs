//! The instruction descriptor of `tcgen05.mma`, which holds its shape and types.

use crate::{
    numeric::microscaling::Scale,
    program::{
        op::MatrixShape,
        tcgen::{Kind, Multiply},
    },
    syntax::Type,
};

pub(super) struct Instruction {
    /// Of the whole MMA, over both blocks of a pair.
    pub shape: MatrixShape,
    pub negates: bool,
    /// Each pair is for A and for B.
    pub are_mn_major: [bool; 2],
    /// The byte of its word at which a row's scales start.
    pub scale_bytes: [usize; 2],
    pub scale: Scale,
}

impl Instruction {
    /// The error completes a sentence about the descriptor.
    pub(super) fn decode(bits: u32, multiply: &Multiply, blocks: usize) -> Result<Self, String> {
        let (kind, scales) = (multiply.kind, multiply.scales.as_ref().map(|scales| scales.count));
        let field = |first: u32, width: u32| (bits >> first) as usize % (1 << width);
        let reserved: u32 = match kind {
            Kind::F16 | Kind::Tf32 | Kind::F8 => 1 << 3 | 1 << 6 | 1 << 23 | 1 << 29,
            Kind::I8 => 1 << 6 | 3 << 13 | 1 << 23 | 1 << 29,
            Kind::ScaledF8 => 3 | 1 << 3 | 1 << 6 | 7 << 24 | 1 << 31,
            Kind::ScaledF4 => 3 | 1 << 3 | 1 << 6 | 1 << 12 | 3 << 15 | 7 << 24,
        };
        if bits & reserved != 0 {
            return Err(format!("sets the reserved bits {:#x}", bits & reserved));
        }
        if field(2, 1) == 1 || (kind == Kind::ScaledF4 && field(31, 1) == 1) {
            return Err("asks for a sparse A or a K of 96, which are not modelled".to_owned());
        }

        let (a, b) = (element_type(kind, field(7, 3))?, element_type(kind, field(10, 3))?);
        let d = match (kind, field(4, 2)) {
            _ if scales.is_some() => Type::F32,
            (Kind::F16 | Kind::F8, 0) if a != Type::Bf16 => Type::F16,
            (Kind::F16 | Kind::Tf32 | Kind::F8, 1) => Type::F32,
            (Kind::I8, 2) => Type::S(32),
            (_, code) => return Err(format!("gives D the type {code}, which does not suit A and B")),
        };
        if kind == Kind::F16 && a != b {
            return Err("mixes f16 and bf16".to_owned());
        }
        let (m, n, k) = (16 * field(24, 5), 8 * field(17, 6), 256 / a.bits() as usize);
        let this = Self {
            shape: MatrixShape { m, n, k, a, b, c: d, d, saturates: field(3, 1) == 1 },
            negates: field(13, 1) != field(14, 1),
            are_mn_major: [field(15, 1) == 1, field(16, 1) == 1],
            scale_bytes: [field(29, 2), field(4, 2)],
            scale: if field(23, 1) == 1 { Scale::Ue8m0 } else { Scale::Ue4m3 },
        };
        this.check_shape(blocks)?;
        scales.map_or(Ok(()), |count| this.check_scales(count, blocks))?;
        Ok(this)
    }

    fn check_shape(&self, blocks: usize) -> Result<(), String> {
        let MatrixShape { m, n, a, d, .. } = self.shape;
        let needs_16 =
            (d == Type::S(32) && (n > 32 || blocks == 2)) || (self.are_mn_major[1] && a.bits() == 8);
        let step = blocks * if needs_16 { 16 } else { 8 };
        if m != 64 * blocks && m != 128 * blocks {
            Err(format!("gives an M of {m}, which must be {} or {}", 64 * blocks, 128 * blocks))
        } else if n % step != 0 || !(step..=256).contains(&n) {
            Err(format!("gives an N of {n}, which must be a multiple of {step} up to 256"))
        } else if a == Type::Tf32 && self.are_mn_major != [false; 2] {
            Err("transposes tf32, which is not modelled".to_owned())
        } else {
            Ok(())
        }
    }

    fn check_scales(&self, count: usize, blocks: usize) -> Result<(), String> {
        if self.shape.m != 128 * blocks {
            Err("scales 64 rows in a block, which is not modelled".to_owned())
        } else if self.scale == Scale::Ue4m3 && count != 4 {
            Err("has ue4m3 scales for blocks of 32, which take ue8m0".to_owned())
        } else if self.scale_bytes.iter().any(|byte| byte % count != 0) {
            Err(format!("has the scale IDs {:?}, which must be multiples of {count}", self.scale_bytes))
        } else {
            Ok(())
        }
    }
}

fn element_type(kind: Kind, code: usize) -> Result<Type, String> {
    Ok(match (kind, code) {
        (Kind::F16, 0) => Type::F16,
        (Kind::F16, 1) => Type::Bf16,
        (Kind::Tf32, 2) => Type::Tf32,
        (Kind::F8 | Kind::ScaledF8, 0) => Type::E4m3,
        (Kind::F8 | Kind::ScaledF8, 1) => Type::E5m2,
        (Kind::F8 | Kind::ScaledF8, 3..=5) => {
            return Err(
                "has 6-bit or 4-bit elements that are padded to bytes, which are not modelled".to_owned()
            );
        }
        (Kind::I8, 0) => Type::U(8),
        (Kind::I8, 1) => Type::S(8),
        (Kind::ScaledF4, 1) => Type::E2m1,
        _ => return Err(format!("gives an operand the type {code}, which its kind does not have")),
    })
}
