//! The MMA atoms of a warpgroup.

use super::MmaAtom;
use crate::typed::StaticLayout;
use crate::typed::element::{BF16, E4M3, E5M2, Element, F16, F32, I8, I32, TF32, U8};
use crate::typed::meta::{And, AtMost, Holds, IsMultiple, IsZero, Nat, Not, Or, Quotient, Require, rules};
use crate::{MmaKind, layout};
use core::marker::PhantomData;
use typenum::{Const, ToUInt, U, U24, U64, U256};

rules! {
    pub struct WgmmaColumns: "atom: the hardware has no wgmma with {A} columns on these types",
        "N is a multiple of 8 up to 256, and for integers a multiple of 16 beyond 24";
}

/// A warpgroup's `wgmma` with `N` columns, which reads A and B from shared memory. M is 64, and K is 32 bytes.
///
/// | A and B | C | N |
/// |---|---|---|
/// | `F16` | `F16`, `F32` | 8, 16, … 256 |
/// | `BF16`, `TF32` | `F32` | 8, 16, … 256 |
/// | `E4M3` or `E5M2` each | `F16`, `F32` | 8, 16, … 256 |
/// | `I8` or `U8` each | `I32` | 8, 16, 24, 32, 48, … 256 |
#[derive(Clone, Copy, Debug, Default)]
pub struct Wgmma<const N: usize, A, B, C>(PhantomData<(A, B, C)>);

/// As [`Wgmma`], with A in registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct WgmmaRegisterA<const N: usize, A, B, C>(PhantomData<(A, B, C)>);

/// An operand in shared memory. Every thread names the whole tile, through one descriptor.
type InShared<Rows, K> = layout!((128,([Rows],[K])):(0,(1,[Rows])));
/// The accumulators, for `Eighths` groups of 8 columns.
type Accumulators<Eighths> = layout!(((4,8,4),(2,2,[Eighths])):((128,1,16),(64,8,512)));

type Singles64x8 = layout!(((4,8,4),(2,2)):((64,1,16),(8,256)));
type Pairs64x16 = layout!(((4,8,4),(2,2,2)):((128,1,16),(64,8,512)));
type Fours64x32 = layout!(((4,8,4),(4,2,2)):((256,1,16),(64,8,1024)));

/// The types `(A, B, C)` of some `wgmma`.
#[diagnostic::on_unimplemented(message = "atom: the hardware has no wgmma on the types `{Self}`")]
pub trait WgmmaTypes {
    type K: Nat;
    /// What N must be a multiple of, beyond 24.
    type Step: Nat;
    /// The layout of A in registers.
    type RegisterA: StaticLayout;
}

/// What [`WgmmaTypes`] says, as values.
#[cfg(feature = "std")]
pub(crate) struct Family {
    pub(crate) k: i64,
    step: i64,
    pub(crate) register_a: crate::value::Layout,
}

#[cfg(feature = "std")]
impl Family {
    /// [`HasColumns`], for a run-time `n`.
    pub(crate) fn has_columns(&self, n: i64) -> bool {
        (8..=256).contains(&n) && n % 8 == 0 && (n <= 24 || n % self.step == 0)
    }
}

/// [`InShared`] with run-time extents. The type supplies all the other integers.
#[cfg(feature = "std")]
pub(crate) fn in_shared(rows: i64, k: i64) -> InShared<i64, i64> {
    crate::Layout::new((<_>::default(), (rows, k)), (<_>::default(), (<_>::default(), rows)))
}

/// [`Accumulators`] with a run-time extent.
#[cfg(feature = "std")]
pub(crate) fn accumulators(eighths: i64) -> Accumulators<i64> {
    crate::Layout::new((<_>::default(), (<_>::default(), <_>::default(), eighths)), <_>::default())
}

macro_rules! wgmma {
    ($(K $k:literal, step $step:literal, $register_a:ident for $($a:ident $b:ident $c:ident),*;)*) => {
        $($(
            impl WgmmaTypes for ($a, $b, $c) {
                type K = U<$k>;
                type Step = U<$step>;
                type RegisterA = $register_a;
            }
        )*)*

        /// The `wgmma`s on these types, if there are any.
        #[cfg(feature = "std")]
        pub(crate) fn find_family(dtypes: [crate::DType; 3]) -> Option<Family> {
            match dtypes {
                $($([$a::DTYPE, $b::DTYPE, $c::DTYPE])|* => {
                    Some(Family { k: $k, step: $step, register_a: $register_a::default().into() })
                })*
                _ => None,
            }
        }
    };
}

wgmma! {
    K 8,  step 8,  Singles64x8 for TF32 TF32 F32;
    K 16, step 8,  Pairs64x16  for F16 F16 F16, F16 F16 F32, BF16 BF16 F32;
    K 32, step 8,  Fours64x32  for E4M3 E4M3 F16, E4M3 E5M2 F16, E5M2 E4M3 F16, E5M2 E5M2 F16;
    K 32, step 8,  Fours64x32  for E4M3 E4M3 F32, E4M3 E5M2 F32, E5M2 E4M3 F32, E5M2 E5M2 F32;
    K 32, step 16, Fours64x32  for I8 I8 I32, I8 U8 I32, U8 I8 I32, U8 U8 I32;
}

type HasColumns<N, Step> = Require<
    And<
        And<Not<IsZero<N>>, AtMost<N, U256>>,
        And<IsMultiple<N, typenum::U8>, Or<AtMost<N, U24>, IsMultiple<N, Step>>>,
    >,
    WgmmaColumns,
    N,
>;

/// The parts of a `wgmma` that depend on its `N` columns and its `Types`.
pub trait Columns<Types> {
    type N: Nat;
    type K: Nat;
    type SharedA: StaticLayout;
    type RegisterA: StaticLayout;
    type SharedB: StaticLayout;
    type C: StaticLayout;
}

impl<const COLUMNS: usize, N: Nat, Types: WgmmaTypes> Columns<Types> for Const<COLUMNS>
where
    Self: ToUInt<Output = N>,
    HasColumns<N, Types::Step>: Holds,
{
    type N = N;
    type K = Types::K;
    type SharedA = InShared<U64, Types::K>;
    type RegisterA = Types::RegisterA;
    type SharedB = InShared<N, Types::K>;
    type C = Accumulators<Quotient<N, typenum::U8>>;
}

macro_rules! atom {
    ($name:ident, $kind:ident, $layout_a:ident) => {
        impl<const N: usize, A: Element, B: Element, C: Element> MmaAtom for $name<N, A, B, C>
        where
            Const<N>: Columns<(A, B, C)>,
        {
            const KIND: MmaKind = MmaKind::$kind;
            type M = U64;
            type N = <Const<N> as Columns<(A, B, C)>>::N;
            type K = <Const<N> as Columns<(A, B, C)>>::K;
            type A = A;
            type B = B;
            type C = C;
            type LayoutA = <Const<N> as Columns<(A, B, C)>>::$layout_a;
            type LayoutB = <Const<N> as Columns<(A, B, C)>>::SharedB;
            type LayoutC = <Const<N> as Columns<(A, B, C)>>::C;
        }
    };
}
atom!(Wgmma, Warpgroup, SharedA);
atom!(WgmmaRegisterA, WarpgroupRegisterA, RegisterA);
