//! The MMA atoms whose sums lie in tensor memory.

use super::MmaAtom;
use crate::typed::StaticLayout;
use crate::typed::element::{BF16, E2M1x2, E4M3, E5M2, Element, F16, F32, I8, I32, TF32, U8};
use crate::typed::meta::{And, AtMost, Holds, IsMultiple, IsZero, Nat, Not, Quotient, Require, Scale, rules};
use crate::{MmaKind, layout};
use core::marker::PhantomData;
use typenum::{Const, ToUInt, U, U2, U128, U256};

rules! {
    pub struct Tcgen05Blocks: "atom: a tcgen05.mma cannot span {A} blocks", "it is for one block, or for a pair";
    pub struct Tcgen05Columns: "atom: the hardware has no tcgen05.mma with {A} columns on these types",
        "N is at most 256, and each block's share of it is a multiple of 8, or for integers of 16";
}

/// A `tcgen05.mma` with `N` columns, for one block or a pair of them. M is 128 for each block, and K is 32 bytes.
///
/// Its "threads" are the blocks. Each has its own rows of A and C, and its share of the rows of B.
///
/// | A and B | C | N, for each block |
/// |---|---|---|
/// | `F16`, `BF16`, `TF32` | `F32` | a multiple of 8 |
/// | `E4M3` or `E5M2` each | `F32` | a multiple of 8 |
/// | `E2M1x2`, only with block scales | `F32` | a multiple of 8 |
/// | `I8` or `U8` each | `I32` | a multiple of 16 |
///
/// ```
/// use cute_rs::atom::{MmaAtom, Tcgen05};
/// use cute_rs::element::{BF16, F32};
///
/// let of_b = <Tcgen05<2, 256, BF16, BF16, F32> as MmaAtom>::LayoutB::default();
/// assert_eq!(of_b.to_string(), "(2,(128,16)):(128,(1,256))");
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Tcgen05<const BLOCKS: usize, const N: usize, A, B, C>(PhantomData<(A, B, C)>);

/// A tile of `Rows`, of which each block has its `Share`.
type Dealt<Blocks, Share, Rows, Columns> = layout!(([Blocks],([Share],[Columns])):([Share],(1,[Rows])));

/// [`Dealt`] with run-time extents.
#[cfg(feature = "std")]
pub(crate) fn dealt(blocks: i64, rows: i64, columns: i64) -> Dealt<i64, i64, i64, i64> {
    let share = rows / blocks;
    crate::Layout::new((blocks, (share, columns)), (share, (<_>::default(), rows)))
}

/// The types `(A, B, C)` of some `tcgen05.mma`.
#[diagnostic::on_unimplemented(message = "atom: the hardware has no tcgen05.mma on the types `{Self}`")]
pub trait Tcgen05Types {
    type K: Nat;
    /// What a block's share of N must be a multiple of.
    type Step: Nat;
}

macro_rules! tcgen05 {
    ($(K $k:literal, step $step:literal for $($a:ident $b:ident $c:ident),*;)*) => {
        $($(
            impl Tcgen05Types for ($a, $b, $c) {
                type K = U<$k>;
                type Step = U<$step>;
            }
        )*)*

        /// The K and the step of the `tcgen05.mma`s on these types, if there are any.
        #[cfg(feature = "std")]
        pub(crate) fn find_depth_and_step(dtypes: [crate::DType; 3]) -> Option<[i64; 2]> {
            match dtypes {
                $($([$a::DTYPE, $b::DTYPE, $c::DTYPE])|* => Some([$k, $step]),)*
                _ => None,
            }
        }
    };
}

tcgen05! {
    K 8,  step 8  for TF32 TF32 F32;
    K 16, step 8  for F16 F16 F32, BF16 BF16 F32;
    K 32, step 8  for E4M3 E4M3 F32, E4M3 E5M2 F32, E5M2 E4M3 F32, E5M2 E5M2 F32, E2M1x2 E2M1x2 F32;
    K 32, step 16 for I8 I8 I32, I8 U8 I32, U8 I8 I32, U8 U8 I32;
}

type HasBlocks<Blocks> = Require<And<Not<IsZero<Blocks>>, AtMost<Blocks, U2>>, Tcgen05Blocks, Blocks>;
type HasColumns<N, Step> =
    Require<And<And<Not<IsZero<N>>, AtMost<N, U256>>, IsMultiple<N, Step>>, Tcgen05Columns, N>;

/// The parts of a `tcgen05.mma` that depend on its blocks, its `N` columns and its `Types`.
pub trait Extents<Types> {
    type M: Nat;
    type N: Nat;
    type K: Nat;
    type A: StaticLayout;
    type B: StaticLayout;
    type C: StaticLayout;
}

impl<const BLOCKS: usize, const COLUMNS: usize, Blocks: Nat, N: Nat, Types: Tcgen05Types> Extents<Types>
    for (Const<BLOCKS>, Const<COLUMNS>)
where
    Const<BLOCKS>: ToUInt<Output = Blocks>,
    Const<COLUMNS>: ToUInt<Output = N>,
    HasBlocks<Blocks>: Holds,
    HasColumns<N, Scale<Blocks, Types::Step>>: Holds,
{
    type M = Scale<Blocks, U128>;
    type N = N;
    type K = Types::K;
    type A = Dealt<Blocks, U128, Self::M, Types::K>;
    type B = Dealt<Blocks, Quotient<N, Blocks>, N, Types::K>;
    type C = Dealt<Blocks, U128, Self::M, N>;
}

impl<const BLOCKS: usize, const N: usize, A: Element, B: Element, C: Element> MmaAtom
    for Tcgen05<BLOCKS, N, A, B, C>
where
    (Const<BLOCKS>, Const<N>): Extents<(A, B, C)>,
{
    const KIND: MmaKind = MmaKind::TensorMemory;
    type M = <(Const<BLOCKS>, Const<N>) as Extents<(A, B, C)>>::M;
    type N = <(Const<BLOCKS>, Const<N>) as Extents<(A, B, C)>>::N;
    type K = <(Const<BLOCKS>, Const<N>) as Extents<(A, B, C)>>::K;
    type A = A;
    type B = B;
    type C = C;
    type LayoutA = <(Const<BLOCKS>, Const<N>) as Extents<(A, B, C)>>::A;
    type LayoutB = <(Const<BLOCKS>, Const<N>) as Extents<(A, B, C)>>::B;
    type LayoutC = <(Const<BLOCKS>, Const<N>) as Extents<(A, B, C)>>::C;
}
