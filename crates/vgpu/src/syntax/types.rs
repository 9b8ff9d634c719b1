//! The types of variables and instructions.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Pred,
    /// Untyped, unsigned and signed integers of this many bits.
    B(u32),
    U(u32),
    S(u32),
    F16,
    F16x2,
    Bf16,
    Bf16x2,
    Tf32,
    F32,
    F32x2,
    F64,
    E4m3,
    E5m2,
    E4m3x2,
    E5m2x2,
    E2m1,
}

impl Type {
    /// The type of this name, given without its dot.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "pred" => Self::Pred,
            "b1" | "b8" | "b16" | "b32" | "b64" | "b128" => Self::B(name[1..].parse().ok()?),
            "u2" | "u4" | "u8" | "u16" | "u32" | "u64" => Self::U(name[1..].parse().ok()?),
            "s2" | "s4" | "s8" | "s16" | "s32" | "s64" => Self::S(name[1..].parse().ok()?),
            "f16" => Self::F16,
            "f16x2" => Self::F16x2,
            "bf16" => Self::Bf16,
            "bf16x2" => Self::Bf16x2,
            "tf32" => Self::Tf32,
            "f32" => Self::F32,
            "f32x2" => Self::F32x2,
            "f64" => Self::F64,
            "e4m3" => Self::E4m3,
            "e5m2" => Self::E5m2,
            "e4m3x2" => Self::E4m3x2,
            "e5m2x2" => Self::E5m2x2,
            "e2m1" => Self::E2m1,
            _ => return None,
        })
    }

    pub(crate) const fn bits(self) -> u32 {
        match self {
            Self::Pred => 1,
            Self::B(bits) | Self::U(bits) | Self::S(bits) => bits,
            Self::E2m1 => 4,
            Self::E4m3 | Self::E5m2 => 8,
            Self::F16 | Self::Bf16 | Self::E4m3x2 | Self::E5m2x2 => 16,
            Self::F16x2 | Self::Bf16x2 | Self::Tf32 | Self::F32 => 32,
            Self::F32x2 | Self::F64 => 64,
        }
    }

    pub(crate) const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub(crate) const fn is_signed(self) -> bool {
        matches!(self, Self::S(_))
    }

    /// Whether it is an integer that arithmetic can work on.
    pub(crate) const fn is_integer(self) -> bool {
        matches!(self, Self::B(8..=64) | Self::U(8..=64) | Self::S(8..=64))
    }

    /// The integer that the low bits of a register hold. Whatever lies above them is ignored.
    pub(crate) const fn value(self, register: u64) -> i128 {
        let unused = 64 - self.bits();
        if self.is_signed() {
            ((register << unused) as i64 >> unused) as i128
        } else {
            (register << unused >> unused) as i128
        }
    }

    /// The nearest integer that the type can hold.
    pub(crate) fn saturate(self, value: i128) -> i128 {
        let count = 1 << self.bits();
        if self.is_signed() { value.clamp(-count / 2, count / 2 - 1) } else { value.clamp(0, count - 1) }
    }
}
