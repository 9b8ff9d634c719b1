//! Truth values, and choosing between two types.

use super::{List, Map, Nat, Number, Outcome, Tree, Verdict};
use core::fmt::Debug;
use typenum::{B0, B1};

/// The truth value that is [`B1`].
pub type True = B1;
/// The truth value that is [`B0`].
pub type False = B0;

/// Declares [`Bit`] with one choice for each kind of type, since a bound cannot be a parameter.
macro_rules! bit {
    ($($choice:ident: $kind:ident),*) => {
        /// [`True`] or [`False`].
        pub trait Bit: typenum::Bit + Debug {
            /// `F` on `T`, whichever the truth value: see [`Applied`](super::Applied).
            type Apply<F: Map, T: Tree>: Outcome;
            $(
                #[doc = concat!("See [`", stringify!($choice), "`].")]
                type $choice<Then: $kind, Else: $kind>: $kind;
            )*
        }

        impl Bit for True {
            type Apply<F: Map, T: Tree> = F::Apply<T>;
            $(type $choice<Then: $kind, Else: $kind> = Then;)*
        }

        impl Bit for False {
            type Apply<F: Map, T: Tree> = F::Apply<T>;
            $(type $choice<Then: $kind, Else: $kind> = Else;)*
        }

        $(
            #[doc = concat!("Chooses between two of [`", stringify!($kind), "`].")]
            pub type $choice<Condition, Then, Else> = <Condition as Bit>::$choice<Then, Else>;
        )*
    };
}

bit!(IfBit: Bit, IfNat: Nat, IfNumber: Number, IfTree: Tree, IfList: List, IfVerdict: Verdict, IfOutcome: Outcome);

/// `!A`.
pub type Not<A> = IfBit<A, False, True>;
/// `A & B`.
pub type And<A, B> = IfBit<A, B, False>;
/// `A | B`.
pub type Or<A, B> = IfBit<A, True, B>;
