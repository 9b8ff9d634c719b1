//! How a run-time number in a result follows from the arguments.
//!
//! The algebra runs on types alone. Where it would multiply by a run-time integer it writes down a formula, and
//! only the formulas that reach the result are ever evaluated.

use super::{Number, Runtime};
use crate::Leaf;
use crate::typed::{Error, Read};
use core::marker::PhantomData;
use typenum::Unsigned;

/// The recipe for a [`Runtime`] number.
pub trait Formula {
    fn value<L: Leaf>(inputs: &impl Read<L>) -> Result<L, Error>;
}

/// A place in nested tuples.
pub trait Path {
    /// The position at each level, four bits each, the outermost lowest.
    const STEPS: u64;
    const DEPTH: u32;
}

/// The outermost tuple.
#[derive(Debug)]
pub struct Root;

/// Field `I` of the tuple at `Parent`.
#[derive(Debug)]
pub struct Child<Parent, const I: u64>(PhantomData<Parent>);

impl Path for Root {
    const STEPS: u64 = 0;
    const DEPTH: u32 = 0;
}

impl<Parent: Path, const I: u64> Path for Child<Parent, I> {
    const STEPS: u64 = {
        assert!(Parent::DEPTH < 16, "depth: a run-time integer may lie at most 14 tuples deep");
        Parent::STEPS | I << (4 * Parent::DEPTH)
    };
    const DEPTH: u32 = Parent::DEPTH + 1;
}

/// The integer at the place `P` among the arguments.
#[derive(Debug)]
pub struct Input<P>(PhantomData<P>);

impl<P: Path> Formula for Input<P> {
    #[inline]
    fn value<L: Leaf>(inputs: &impl Read<L>) -> Result<L, Error> {
        Ok(inputs.read(P::STEPS))
    }
}

/// `A * B`.
#[derive(Debug)]
pub struct Product<A, B>(PhantomData<(A, B)>);

impl<A: Number, B: Number> Formula for Product<A, B> {
    #[inline]
    fn value<L: Leaf>(inputs: &impl Read<L>) -> Result<L, Error> {
        let (a, b) = (A::value(inputs)?, B::value(inputs)?);
        match (a.as_const(), b.as_const()) {
            (Some(a), Some(b)) => a.checked_mul(b).map(L::from).ok_or(Error::ProductOverflow { a, b }),
            _ => Ok(a * b),
        }
    }
}

/// `A / B`, rounded up.
#[derive(Debug)]
pub struct RoundedUp<A, B>(PhantomData<(A, B)>);

impl<A: Number, B: Number> Formula for RoundedUp<A, B> {
    fn value<L: Leaf>(inputs: &impl Read<L>) -> Result<L, Error> {
        let (extent, tile) = operands::<A, B, L>(inputs)?;
        Ok(match (extent.as_const(), tile.as_const()) {
            (Some(extent), Some(tile)) => L::from(extent / tile + i64::from(extent % tile != 0)),
            (None, Some(known)) if extent.divisor() % known == 0 => extent / tile,
            _ => (extent + (tile - L::from(1))) / tile,
        })
    }
}

/// `A / B`, which must leave no remainder.
#[derive(Debug)]
pub struct Exactly<A, B>(PhantomData<(A, B)>);

impl<A: Number, B: Number> Formula for Exactly<A, B> {
    fn value<L: Leaf>(inputs: &impl Read<L>) -> Result<L, Error> {
        let (extent, block) = operands::<A, B, L>(inputs)?;
        match block.as_const() {
            Some(known) if extent.require_multiple_of(known) => Ok(extent / block),
            _ => Err(Error::Indivisible { extent: extent.as_const(), block: block.as_const() }),
        }
    }
}

/// The stride `A`, which must be a multiple of the static `Vector`.
#[derive(Debug)]
pub struct MultipleOf<A, Vector>(PhantomData<(A, Vector)>);

impl<A: Number, Vector: Number> Formula for MultipleOf<A, Vector> {
    fn value<L: Leaf>(inputs: &impl Read<L>) -> Result<L, Error> {
        let (stride, vector) = (A::value(inputs)?, Vector::Abs::I64);
        match stride.require_multiple_of(vector) {
            true => Ok(stride),
            false => Err(Error::Misaligned { stride: stride.as_const(), vector }),
        }
    }
}

/// An extent, and the size of the tiles that it is cut into.
fn operands<A: Number, B: Number, L: Leaf>(inputs: &impl Read<L>) -> Result<(L, L), Error> {
    let (extent, tile) = (A::value(inputs)?, B::value(inputs)?);
    match (extent.as_const(), tile.as_const()) {
        (Some(extent @ ..0), _) | (_, Some(extent @ ..0)) => Err(Error::NegativeExtent { extent }),
        (_, Some(0)) => Err(Error::EmptyTile),
        _ => Ok((extent, tile)),
    }
}

/// An extent that is as large as need be.
pub type Unbounded = Runtime<Largest>;

#[derive(Debug)]
pub struct Largest;

impl Formula for Largest {
    fn value<L: Leaf>(_: &impl Read<L>) -> Result<L, Error> {
        Ok(L::from(i64::MAX))
    }
}
