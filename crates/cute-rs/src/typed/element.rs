//! Element types as types, for atoms and for swizzles that act on bytes.

use super::meta::{Nat, Scale};
use crate::DType;
use core::fmt::Debug;

/// A [`DType`] that is known at compile time.
pub trait Element: Copy + Debug + Default {
    /// The same type as a value.
    const DTYPE: DType;
    /// The bytes that one element takes in memory.
    type Bytes: Nat;
}

pub(super) type Bits<E> = Scale<typenum::U8, <E as Element>::Bytes>;

macro_rules! elements {
    ($($name:ident: $bytes:ident),*) => {$(
        #[doc = concat!("[`DType::", stringify!($name), "`] as a type.")]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl Element for $name {
            const DTYPE: DType = DType::$name;
            type Bytes = typenum::$bytes;
        }

        const _: () = assert!(DType::$name.bytes() == <typenum::$bytes as typenum::Unsigned>::USIZE);
    )*};
}

elements!(F16: U2, BF16: U2, TF32: U4, F32: U4, F64: U8, E4M3: U1, E5M2: U1);
elements!(E2M1x2: U1, UE8M0: U1, UE4M3: U1);
elements!(I8: U1, U8: U1, I32: U4, U32: U4, I64: U8, U64: U8);
