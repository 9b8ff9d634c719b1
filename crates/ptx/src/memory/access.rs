//! Loads, stores and atomics on single elements, and the bounds of identity tensors.

use cute_rs::value::IntoCoord;

use super::encoding::{decode, encode, word_class};
use super::{Pointer, Storage};
use crate::error::{ensure, invalid};
use crate::ir::{Arg, Reg, args};
use crate::trace::{emit, emit_if, locate, register};
use crate::{Coords, DType, Global, Int, Pred, Result, Scalar, Space, Tensor, Value, when};

/// Reads and writes single elements of a tensor in any [`Space`], converting to and from its type.
///
/// Floats round to nearest, and saturate in the integer and 8-bit types. Integers wrap. An integer
/// that is read as a [`Float`](crate::Float) becomes an `f32`.
pub trait Elements {
    /// The element at `coord`.
    fn get<T: Scalar>(&self, coord: impl IntoCoord<Int>) -> Result<T>;

    /// Assigns the element at `coord`.
    fn set(&self, coord: impl IntoCoord<Int>, value: impl Into<Value>) -> Result;

    /// The element at `coord` where `condition` holds. Elsewhere it is zero, and memory is not touched.
    fn get_if<T: Scalar>(&self, condition: Pred, coord: impl IntoCoord<Int>) -> Result<T>;

    /// Assigns the element at `coord` where `condition` holds.
    fn set_if(&self, condition: Pred, coord: impl IntoCoord<Int>, value: impl Into<Value>) -> Result;
}

impl<E: Space> Elements for Tensor<E> {
    #[track_caller]
    fn get<T: Scalar>(&self, coord: impl IntoCoord<Int>) -> Result<T> {
        self.get_if(Pred::TRUE, coord)
    }

    #[track_caller]
    fn set(&self, coord: impl IntoCoord<Int>, value: impl Into<Value>) -> Result {
        self.set_if(Pred::TRUE, coord, value)
    }

    #[track_caller]
    fn get_if<T: Scalar>(&self, condition: Pred, coord: impl IntoCoord<Int>) -> Result<T> {
        locate();
        let (storage, offset) = ((*self.engine()).into(), offset_of(self, coord)?);
        if let Storage::Registers(registers) = storage {
            let zero = if registers.dtype.is_float() { Value::from(0.0) } else { Value::from(0) };
            return Ok(
                condition.select(T::convert(registers.get(registers.index(offset)?)), T::convert(zero))
            );
        }
        let dtype = storage.dtype();
        let word = register(word_class(dtype));
        load(storage.pointer(offset, 1)?, dtype.bytes(), &[word], condition);
        Ok(T::convert(decode(dtype, word, 0)))
    }

    #[track_caller]
    fn set_if(&self, condition: Pred, coord: impl IntoCoord<Int>, value: impl Into<Value>) -> Result {
        locate();
        let (storage, offset, value) = ((*self.engine()).into(), offset_of(self, coord)?, value.into());
        if let Storage::Registers(registers) = storage {
            let index = registers.index(offset)?;
            return when(condition, || registers.set([(index, value)]));
        }
        let dtype = storage.dtype();
        store(storage.pointer(offset, 1)?, dtype.bytes(), vec![encode(dtype, &[value])], condition);
        Ok(())
    }
}

/// Asks for memory ahead of its use.
pub trait Prefetch {
    /// Starts bringing the cache line of the element at `coord` into L2, where `condition` holds.
    fn prefetch_if(&self, condition: Pred, coord: impl IntoCoord<Int>) -> Result;
}

impl Prefetch for Tensor<Global> {
    #[track_caller]
    fn prefetch_if(&self, condition: Pred, coord: impl IntoCoord<Int>) -> Result {
        locate();
        let pointer = Storage::from(*self.engine()).pointer(offset_of(self, coord)?, 1)?;
        emit_if(condition, "prefetch.global.L2", args![pointer]);
        Ok(())
    }
}

/// Where the element at `coord` lies in the engine, unless it provably lies outside the tensor.
fn offset_of<E: Space>(tensor: &Tensor<E>, coord: impl IntoCoord<Int>) -> Result<Int> {
    let offset = tensor.locate(coord)?.linear();
    if let Ok(Some(inside)) = tensor.layout().to_const().and_then(|layout| layout.offset_range()) {
        let reached = (offset - tensor.origin().linear()).range();
        let overlaps = reached.start() <= inside.end() && inside.start() <= reached.end();
        ensure!(overlaps, "the offsets {reached:?} lie outside {}", tensor.layout());
    }
    Ok(offset)
}

/// The type suffix and the operand of an access of `bytes` bytes.
fn typed(bytes: usize, mut words: Vec<Arg>) -> (String, Arg) {
    match words.len() {
        1 => (format!("b{}", 8 * bytes), words.remove(0)),
        count => (format!("v{count}.b{}", 8 * bytes / count), Arg::Vector(words)),
    }
}

/// Loads `bytes` into `words` where `condition` holds, and zeros elsewhere.
pub(crate) fn load(pointer: Pointer, bytes: usize, words: &[Reg], condition: Pred) {
    if condition != Pred::TRUE {
        words.iter().for_each(|&word| emit(format!("mov.{}", word.class.name()), args![word, 0]));
    }
    let (suffix, words) = typed(bytes, words.iter().map(|&word| word.into()).collect());
    emit_if(condition, format!("ld.{}.{suffix}", pointer.space()), args![words, pointer]);
}

pub(crate) fn store(pointer: Pointer, bytes: usize, words: Vec<Arg>, condition: Pred) {
    let (suffix, words) = typed(bytes, words);
    emit_if(condition, format!("st.{}.{suffix}", pointer.space()), args![pointer, words]);
}

/// What [`atomic`] does to an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AtomicOp {
    /// Adds, to a 32- or 64-bit integer or float.
    Add,
    /// Keeps the smaller, of 32- or 64-bit integers.
    Min,
    /// Keeps the larger, of 32- or 64-bit integers.
    Max,
    /// ORs bits into a 32- or 64-bit integer.
    Or,
    /// Replaces a 32- or 64-bit element.
    Exchange,
}

/// Updates the element at `coord` indivisibly, and returns what it was. It orders no other access.
#[track_caller]
pub fn atomic<T: Scalar, E: Space>(
    op: AtomicOp,
    tensor: &Tensor<E>,
    coord: impl IntoCoord<Int>,
    value: T,
) -> Result<T> {
    locate();
    let storage: Storage = (*tensor.engine()).into();
    let (dtype, bits) = (storage.dtype(), storage.dtype().bits());
    let sign = if matches!(dtype, DType::I32 | DType::I64) { 's' } else { 'u' };
    let operation = match (op, dtype.is_float()) {
        _ if bits < 32 => None,
        (AtomicOp::Exchange, _) => Some(format!("exch.b{bits}")),
        (AtomicOp::Add, true) => Some(format!("add.f{bits}")),
        (_, true) => None,
        (AtomicOp::Add, _) => Some(format!("add.u{bits}")),
        (AtomicOp::Min, _) => Some(format!("min.{sign}{bits}")),
        (AtomicOp::Max, _) => Some(format!("max.{sign}{bits}")),
        (AtomicOp::Or, _) => Some(format!("or.b{bits}")),
    };
    let operation = operation.ok_or_else(|| invalid!("there is no atomic {op:?} on {dtype}"))?;
    let pointer = storage.pointer(offset_of(tensor, coord)?, 1)?;
    let [old, operand] = [(); 2].map(|()| register(word_class(dtype)));
    emit(format!("mov.b{bits}"), args![operand, encode(dtype, &[value.into()])]);
    emit(format!("atom.{}.{operation}", pointer.space()), args![old, pointer, operand]);
    Ok(T::convert(decode(dtype, old, 0)))
}

/// Tells which elements of a tile lie inside the tensor that it was cut from.
pub trait Within {
    /// Whether the coordinate at `coord` is inside the identity tensor's extents.
    fn is_within(&self, coord: impl IntoCoord<Int>) -> Result<Pred>;
}

impl Within for Coords {
    #[track_caller]
    fn is_within(&self, coord: impl IntoCoord<Int>) -> Result<Pred> {
        locate();
        let axes = self.coordinate(coord)?.into_iter().zip(self.engine().extents());
        Ok(axes.fold(Pred::TRUE, |inside, (index, &extent)| inside & index.ge(0) & index.lt(extent)))
    }
}
