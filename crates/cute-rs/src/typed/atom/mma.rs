//! The MMA atoms of one thread and of one warp.

use crate::typed::StaticLayout;
use crate::typed::element::{BF16, E2M1x2, E4M3, E5M2, Element, F16, F32, F64, I8, I32, TF32, U8};
use crate::typed::meta::Nat;
use crate::{MmaKind, layout};
use core::fmt::Debug;
use core::marker::PhantomData;
use typenum::{U, U1};

/// One multiply-accumulate instruction, `C += A * B`, with A of `M x K`, B of `N x K` and C of `M x N`.
#[diagnostic::on_unimplemented(
    message = "atom: the hardware has no instruction `{Self}`",
    note = "the documentation of each atom lists the shapes and types that exist"
)]
pub trait MmaAtom: Copy + Debug + Default {
    /// The instruction family.
    const KIND: MmaKind;
    /// The rows of C.
    type M: Nat;
    /// The columns of C.
    type N: Nat;
    /// The length of each dot product.
    type K: Nat;
    /// The element type of A.
    type A: Element;
    /// The element type of B.
    type B: Element;
    /// The element type of C.
    type C: Element;
    /// Maps `(thread, value)` to a column-major position in A.
    type LayoutA: StaticLayout;
    /// Maps `(thread, value)` to a column-major position in B.
    type LayoutB: StaticLayout;
    /// Maps `(thread, value)` to a column-major position in C.
    type LayoutC: StaticLayout;
}

/// One thread's fused multiply-add, on `F32` or `F64`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fma<E>(PhantomData<E>);

macro_rules! fma {
    ($($element:ty),*) => {$(
        impl MmaAtom for Fma<$element> {
            const KIND: MmaKind = MmaKind::Fma;
            type M = U1;
            type N = U1;
            type K = U1;
            type A = $element;
            type B = $element;
            type C = $element;
            type LayoutA = layout!((1,1):(0,0));
            type LayoutB = Self::LayoutA;
            type LayoutC = Self::LayoutA;
        }
    )*};
}
fma!(F32, F64);

/// A warp's `mma.sync` of shape `M x N x K`, on registers.
///
/// | A and B | C | Shapes |
/// |---|---|---|
/// | `F16` | `F16`, `F32` | 16x8x8, 16x8x16 |
/// | `BF16` | `F32` | 16x8x8, 16x8x16 |
/// | `TF32` | `F32` | 16x8x4, 16x8x8 |
/// | `F64` | `F64` | 8x8x4, 16x8x4, 16x8x8, 16x8x16 |
/// | `I8` or `U8` each | `I32` | 8x8x16, 16x8x16, 16x8x32 |
/// | `E4M3` or `E5M2` each | `F32` | 16x8x32 |
/// | `E2M1x2`, only with block scales | `F32` | 16x8x32, whose K counts pairs |
#[derive(Clone, Copy, Debug, Default)]
pub struct MmaSync<const M: usize, const N: usize, const K: usize, A, B, C>(PhantomData<(A, B, C)>);

// Every fragment has one pattern: eight quads of lanes hold eight rows, and each lane of a quad holds a run of
// columns. The run is one register in A and B, and two elements in C. The names give the run, rows and columns.
type Single8x4 = layout!(((4,8),1):((8,1),0));
type Single8x8 = layout!(((4,8),2):((8,1),32));
type Single8x16 = layout!(((4,8),4):((8,1),32));
type Single16x4 = layout!(((4,8),2):((16,1),8));
type Single16x8 = layout!(((4,8),(2,2)):((16,1),(8,64)));
type Single16x16 = layout!(((4,8),(2,4)):((16,1),(8,64)));
type Pairs8x8 = layout!(((4,8),2):((16,1),8));
type Pairs8x16 = layout!(((4,8),(2,2)):((16,1),(8,64)));
type Pairs16x8 = layout!(((4,8),(2,2)):((32,1),(16,8)));
type Pairs16x16 = layout!(((4,8),(2,2,2)):((32,1),(16,8,128)));
type Fours8x16 = layout!(((4,8),4):((32,1),8));
type Fours8x32 = layout!(((4,8),(4,2)):((32,1),(8,128)));
type Fours16x16 = layout!(((4,8),(4,2)):((64,1),(16,8)));
type Fours16x32 = layout!(((4,8),(4,2,2)):((64,1),(16,8,256)));

/// Writes the `impl` of each instruction, and the catalogue in which the value form finds them.
macro_rules! mma_sync {
    ($([$m:literal, $n:literal, $k:literal] $of_a:ident $of_b:ident $of_c:ident for $($a:ident $b:ident $c:ident),*;)*) => {
        $($(
            impl MmaAtom for MmaSync<$m, $n, $k, $a, $b, $c> {
                const KIND: MmaKind = MmaKind::Warp;
                type M = U<$m>;
                type N = U<$n>;
                type K = U<$k>;
                type A = $a;
                type B = $b;
                type C = $c;
                type LayoutA = $of_a;
                type LayoutB = $of_b;
                type LayoutC = $of_c;
            }
        )*)*

        /// The `mma.sync` of this shape on these types, if there is one.
        #[cfg(feature = "std")]
        pub(crate) fn find_mma_sync(shape: [i64; 3], dtypes: [crate::DType; 3]) -> Option<crate::value::MmaAtom> {
            match (shape, dtypes) {
                $($(
                    ([$m, $n, $k], [$a::DTYPE, $b::DTYPE, $c::DTYPE]) => Some(MmaSync::<$m, $n, $k, $a, $b, $c>::default().into()),
                )*)*
                _ => None,
            }
        }
    };
}

mma_sync! {
    [16, 8, 8]  Pairs16x8   Pairs8x8   Pairs16x8 for F16 F16 F16, F16 F16 F32, BF16 BF16 F32;
    [16, 8, 16] Pairs16x16  Pairs8x16  Pairs16x8 for F16 F16 F16, F16 F16 F32, BF16 BF16 F32;
    [8, 8, 4]   Single8x4   Single8x4  Pairs8x8  for F64 F64 F64;
    [16, 8, 4]  Single16x4  Single8x4  Pairs16x8 for TF32 TF32 F32, F64 F64 F64;
    [16, 8, 8]  Single16x8  Single8x8  Pairs16x8 for TF32 TF32 F32, F64 F64 F64;
    [16, 8, 16] Single16x16 Single8x16 Pairs16x8 for F64 F64 F64;
    [8, 8, 16]  Fours8x16   Fours8x16  Pairs8x8  for I8 I8 I32, I8 U8 I32, U8 I8 I32, U8 U8 I32;
    [16, 8, 16] Fours16x16  Fours8x16  Pairs16x8 for I8 I8 I32, I8 U8 I32, U8 I8 I32, U8 U8 I32;
    [16, 8, 32] Fours16x32  Fours8x32  Pairs16x8 for I8 I8 I32, I8 U8 I32, U8 I8 I32, U8 U8 I32;
    [16, 8, 32] Fours16x32  Fours8x32  Pairs16x8 for E4M3 E4M3 F32, E4M3 E5M2 F32, E5M2 E4M3 F32, E5M2 E5M2 F32;
    [16, 8, 32] Fours16x32  Fours8x32  Pairs16x8 for E2M1x2 E2M1x2 F32;
}
