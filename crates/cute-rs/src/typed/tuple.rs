//! The Rust values that stand for shapes, strides, coordinates and tilers.

use super::meta::{Bare, Bit, Child, Cons, False, Input, Keep, Nat, Nil, Path, Runtime, Tiling, True, known};
use crate::Leaf;
use core::fmt::{self, Debug};
use core::marker::PhantomData;
use core::ops::RangeFull;
use typenum::{NInt, NonZero, UInt, UTerm};

/// The second argument of an operation: an integer, a [`Layout`](super::Layout), `..` for CuTe's `_`, or a tuple
/// of up to 12 tilers, which acts mode by mode. [`tiler!`](crate::tiler) writes one in CuTe's notation.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot stand in a layout, a coordinate or a tiler",
    note = "a run-time integer is an `i64` or a kernel's integer, and a static one is a typenum `U4` or `N4`"
)]
pub trait Tiler: Copy + Debug {
    /// This value as the algebra sees it, when it lies at the place `P` among an operation's arguments.
    #[doc(hidden)]
    type Tiling<P: Path>: Tiling;
    /// The kind of its run-time integers.
    #[doc(hidden)]
    type Kind: Kind;
}

/// A coordinate: an integer, `..` to keep a mode in a slice, or a tuple of coordinates.
///
/// An integer may stand for any mode, however nested, and counts through it from the left.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a coordinate",
    note = "a coordinate is an `i64`, a kernel's integer, a typenum integer, `..`, or a tuple of these"
)]
pub trait Coord: Tiler {}

/// An integer, or a tuple of up to 12 `IntTuple`s: a shape, a stride, or the coordinate of one element.
///
/// An integer is static (typenum's `U4` or `N4`), an `i64`, or a [`Register`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer or a nested tuple of integers",
    note = "a run-time integer is an `i64` or a kernel's integer, and a static one is a typenum `U4` or `N4`"
)]
pub trait IntTuple: Coord {
    /// What a layout holds of this value. typenum's integers cannot be made in a `const`, so they are left out.
    #[doc(hidden)]
    type Stored: Copy + PartialEq;

    #[doc(hidden)]
    fn store(self) -> Self::Stored;

    #[doc(hidden)]
    fn restore(stored: Self::Stored) -> Self;

    /// Prints in CuTe's notation.
    #[doc(hidden)]
    fn write(self, f: &mut fmt::Formatter<'_>) -> fmt::Result;
}

/// An [`IntTuple`] that is one integer.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an `i64`, a kernel's integer or a typenum integer")]
pub trait Integer: IntTuple {}

/// An [`IntTuple`] with no run-time integer. It takes no space.
#[diagnostic::on_unimplemented(message = "`{Self}` is not static: it must be known at compile time")]
pub trait Static: IntTuple + Default {
    #[doc(hidden)]
    const STORED: Self::Stored;
}

/// A kernel builder's integer. Implementing this lets it stand wherever an `i64` can.
pub trait Register: Leaf {}

/// The kind of run-time integer that a value holds: none, `i64`, or registers. A mixture counts as the later one.
pub trait Kind {
    type Leaf: Leaf + IntTuple;
    type IsRuntime: Bit;
    type With<Other: Kind>: Kind;
    type WithHost: Kind;
}

#[derive(Debug)]
pub struct AllStatic;
#[derive(Debug)]
pub struct Host;
#[derive(Debug)]
pub struct Staged<R>(PhantomData<R>);

impl Kind for AllStatic {
    type Leaf = i64;
    type IsRuntime = False;
    type With<Other: Kind> = Other;
    type WithHost = Host;
}

impl Kind for Host {
    type Leaf = i64;
    type IsRuntime = True;
    type With<Other: Kind> = Other::WithHost;
    type WithHost = Self;
}

impl<R: Register> Kind for Staged<R> {
    type Leaf = R;
    type IsRuntime = True;
    type With<Other: Kind> = Self;
    type WithHost = Self;
}

/// The integer in which results about `T` come: a [`Register`] if `T` holds one, and otherwise `i64`.
pub type LeafOf<T> = <<T as Tiler>::Kind as Kind>::Leaf;

/// A value whose run-time integers can all be had as `L`.
#[diagnostic::on_unimplemented(message = "the run-time integers of `{Self}` do not convert into `{L}`")]
pub trait Read<L> {
    /// The run-time integer at a place, given as four bits for each level of tuples.
    #[doc(hidden)]
    fn read(&self, _steps: u64) -> L {
        unreachable!("a path always ends at a run-time integer")
    }
}

/// A value that can give the algebra its run-time integers. All tilers can, unless they mix two types of register.
pub trait Inputs: Tiler + Read<LeafOf<Self>> {}

impl<T: Tiler + Read<LeafOf<T>>> Inputs for T {}

macro_rules! static_integers {
    ($([$($parameter:tt)*] $integer:ty => $number:ty;)*) => {$(
        impl<$($parameter)*> Tiler for $integer {
            type Tiling<P: Path> = Bare<$number>;
            type Kind = AllStatic;
        }

        impl<$($parameter)*> Coord for $integer {}

        impl<$($parameter)*> Integer for $integer {}

        impl<$($parameter)*> IntTuple for $integer {
            type Stored = ();

            fn store(self) {}

            fn restore((): ()) -> Self {
                Self::default()
            }

            fn write(self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}", known::<$number, i64>(&()))
            }
        }

        impl<$($parameter)*> Static for $integer {
            const STORED: () = ();
        }

        impl<L, $($parameter)*> Read<L> for $integer {}
    )*};
}

static_integers! {
    [] UTerm => UTerm;
    [H: Nat, B: Bit] UInt<H, B> => H::Shifted<B>;
    [A: Nat + NonZero] NInt<A> => NInt<A>;
}

macro_rules! runtime_integers {
    ($([$($parameter:tt)*] $integer:ty => $kind:ty;)*) => {$(
        impl<$($parameter)*> Tiler for $integer {
            type Tiling<P: Path> = Bare<Runtime<Input<P>>>;
            type Kind = $kind;
        }

        impl<$($parameter)*> Coord for $integer {}

        impl<$($parameter)*> Integer for $integer {}

        impl<$($parameter)*> IntTuple for $integer {
            type Stored = Self;

            #[inline]
            fn store(self) -> Self {
                self
            }

            #[inline]
            fn restore(stored: Self) -> Self {
                stored
            }

            fn write(self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{self}")
            }
        }
    )*};
}

runtime_integers! {
    [] i64 => Host;
    [R: Register] R => Staged<R>;
}

impl<L: From<i64>> Read<L> for i64 {
    #[inline]
    fn read(&self, _: u64) -> L {
        L::from(*self)
    }
}

impl<R: Register> Read<R> for R {
    fn read(&self, _: u64) -> R {
        *self
    }
}

impl Tiler for RangeFull {
    type Tiling<P: Path> = Keep;
    type Kind = AllStatic;
}

impl Coord for RangeFull {}

impl<L> Read<L> for RangeFull {}

/// The second argument of an operation that has none.
impl Tiler for () {
    type Tiling<P: Path> = Nil;
    type Kind = AllStatic;
}

impl<L> Read<L> for () {}

/// The linked list of these types.
macro_rules! list {
    () => { Nil };
    ($head:ty $(, $tail:ty)*) => { Cons<$head, list!($($tail),*)> };
}
pub(super) use list;

macro_rules! joint_kind {
    ($only:ident) => { $only::Kind };
    ($head:ident $($tail:ident)+) => { <$head::Kind as Kind>::With<joint_kind!($($tail)+)> };
}

/// Calls a macro once for each length of tuple, with a name and the number of each field.
macro_rules! for_each_tuple {
    ($write:ident) => {
        for_each_tuple!($write [] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 M 11);
    };
    ($write:ident [$($done:tt)*]) => {};
    ($write:ident [$($done:tt)*] $name:ident $field:tt $($rest:tt)*) => {
        $write!($($done)* $name $field);
        for_each_tuple!($write [$($done)* $name $field] $($rest)*);
    };
}
pub(super) use for_each_tuple;

macro_rules! tuple {
    ($($name:ident $field:tt)*) => {
        impl<$($name: Tiler),*> Tiler for ($($name,)*) {
            type Tiling<P: Path> = list!($($name::Tiling<Child<P, $field>>),*);
            type Kind = joint_kind!($($name)*);
        }

        impl<$($name: Coord),*> Coord for ($($name,)*) {}

        impl<$($name: IntTuple),*> IntTuple for ($($name,)*) {
            type Stored = ($($name::Stored,)*);

            #[inline]
            fn store(self) -> Self::Stored {
                ($(self.$field.store(),)*)
            }

            #[inline]
            fn restore(stored: Self::Stored) -> Self {
                ($($name::restore(stored.$field),)*)
            }

            fn write(self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                $(
                    f.write_str(if $field == 0 { "(" } else { "," })?;
                    self.$field.write(f)?;
                )*
                f.write_str(")")
            }
        }

        impl<$($name: Static),*> Static for ($($name,)*) {
            const STORED: Self::Stored = ($($name::STORED,)*);
        }

        impl<L, $($name: Read<L>),*> Read<L> for ($($name,)*) {
            // Inlining turns the constant path into a plain field access.
            #[inline(always)]
            fn read(&self, steps: u64) -> L {
                match steps % 16 {
                    $($field => self.$field.read(steps / 16),)*
                    _ => unreachable!("a path names a field that exists"),
                }
            }
        }
    };
}
for_each_tuple!(tuple);
