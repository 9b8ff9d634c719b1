//! All the elements that one thread has in a tensor of registers.

use std::collections::BTreeMap;

use super::encoding::lanes;
use super::widen::{Packed, as_subnormals, widen, widens};
use crate::error::ensure;
use crate::ir::{Class, Reg, args};
use crate::trace::{locate, snapshot};
use crate::{DType, Half2, Registers, Result, Scalar, Tensor, Value};

/// Reads and writes all the elements of a tensor in registers, in the order of its layout.
pub trait Fragment {
    /// The elements, converted to `T`.
    fn values<T: Scalar>(&self) -> Result<Vec<T>>;

    /// Assigns one value to each element, converted to the tensor's type.
    fn assign<T: Scalar>(&self, values: impl IntoIterator<Item = T>) -> Result;

    /// Assigns `value` to every element.
    #[doc(alias = "clear")]
    fn fill(&self, value: impl Into<Value>) -> Result;

    /// The elements of an `f16` or `bf16` tensor, two at a time.
    fn pairs(&self) -> Result<Vec<Half2>>;

    /// Assigns the elements two at a time.
    fn assign_pairs(&self, pairs: impl IntoIterator<Item = Half2>) -> Result;

    /// Assigns each element of `source` to the one in the same place here, converted to this tensor's type.
    ///
    /// From a 4-bit or 8-bit type to `f16` or `bf16`, it converts two at a time by bit operations, on any target.
    /// That is quickest if each two lie 16 bits apart in a word of `source`.
    #[doc(alias = "NumericArrayConverter")]
    fn convert_from(&self, source: &Tensor<Registers>) -> Result;

    /// The elements of a tensor of 4-bit integers, two at a time, as the bits of `bf16`s. A pair that comes with `shift` has the
    /// values `(element + bias) * 2^(shift - 133)`, where the bias is 8 for `i4` and 0 for `u4`.
    ///
    /// That takes little over one instruction a pair, and one [`mul_add`](Half2::mul_add) can then remove the bias and scale.
    fn subnormal_pairs(&self) -> Result<Vec<(Half2, u32)>>;
}

impl Fragment for Tensor<Registers> {
    #[track_caller]
    fn values<T: Scalar>(&self) -> Result<Vec<T>> {
        locate();
        let registers = *self.engine();
        Ok(registers.indices(self)?.into_iter().map(|index| T::convert(registers.get(index))).collect())
    }

    #[track_caller]
    fn assign<T: Scalar>(&self, values: impl IntoIterator<Item = T>) -> Result {
        let values: Vec<Value> = values.into_iter().map(Into::into).collect();
        locate();
        let indices = self.engine().indices(self)?;
        ensure!(values.len() == indices.len(), "{} values for {} elements", values.len(), indices.len());
        self.engine().set(indices.into_iter().zip(values));
        Ok(())
    }

    #[track_caller]
    fn fill(&self, value: impl Into<Value>) -> Result {
        locate();
        let value = value.into();
        self.engine().set(self.engine().distinct_indices(self)?.into_iter().map(|index| (index, value)));
        Ok(())
    }

    #[track_caller]
    fn pairs(&self) -> Result<Vec<Half2>> {
        locate();
        let (registers, indices) = (*self.engine(), paired_indices(self)?);
        let copy = |word: Reg| Half2::of(registers.dtype, snapshot(Class::B32, "mov.b32", args![word]));
        Ok(registers.read_words(&indices).into_iter().map(copy).collect())
    }

    #[track_caller]
    fn assign_pairs(&self, pairs: impl IntoIterator<Item = Half2>) -> Result {
        let pairs: Vec<Half2> = pairs.into_iter().collect();
        locate();
        let (dtype, indices) = (self.engine().dtype, paired_indices(self)?);
        ensure!(2 * pairs.len() == indices.len(), "{} pairs for {} elements", pairs.len(), indices.len());
        ensure!(
            pairs.iter().all(|pair| pair.dtype() == dtype),
            "a tensor of {dtype} takes only pairs of {dtype}"
        );
        self.engine().move_words(&indices, pairs.into_iter().map(|pair| pair.bits));
        Ok(())
    }

    #[track_caller]
    fn convert_from(&self, source: &Tensor<Registers>) -> Result {
        locate();
        let (from, to) = (*source.engine(), *self.engine());
        let (read, written) = (from.indices(source)?, to.indices(self)?);
        ensure!(read.len() == written.len(), "{} values for {} elements", read.len(), written.len());
        // In the order of this tensor's registers, so that each word is put together once.
        let sources: BTreeMap<usize, usize> = written.into_iter().zip(read).collect();
        let (written, read): (Vec<usize>, Vec<usize>) = sources.into_iter().unzip();
        if from.dtype == to.dtype && from.dtype != DType::TF32 {
            let words = from.read_words(&read).into_iter();
            let copies: Vec<_> = words
                .map(|word| snapshot(word.class, format!("mov.{}", word.class.name()), args![word]))
                .collect();
            to.move_words(&written, copies);
        } else if widens(from.dtype, to.dtype) {
            let mut element = packed_elements(from);
            let pair = |two: &[usize]| {
                widen(from.dtype, to.dtype, [element(two[0]), element(two[two.len() - 1])]).bits
            };
            to.move_words(&written, read.chunks(2).map(pair).collect::<Vec<_>>());
        } else {
            let values: Vec<Value> = read.into_iter().map(|index| from.get(index)).collect();
            to.set(written.into_iter().zip(values));
        }
        Ok(())
    }

    #[track_caller]
    fn subnormal_pairs(&self) -> Result<Vec<(Half2, u32)>> {
        locate();
        let (from, indices) = (*self.engine(), self.engine().indices(self)?);
        ensure!(
            matches!(from.dtype, DType::I4 | DType::U4),
            "only i4 and u4 are read as subnormals, not {}",
            from.dtype
        );
        ensure!(indices.len() % 2 == 0, "{} elements are no whole number of pairs", indices.len());
        let mut element = packed_elements(from);
        Ok(indices
            .chunks(2)
            .map(|two| as_subnormals(from.dtype, [element(two[0]), element(two[1])]))
            .collect())
    }
}

/// Finds an element's word, reading each word once so that neighbours are seen to share it.
fn packed_elements(registers: Registers) -> impl FnMut(usize) -> Packed {
    let (mut words, lanes) = (BTreeMap::new(), lanes(registers.dtype));
    move |index| {
        (*words.entry(index / lanes).or_insert_with(|| registers.word_value(index / lanes)), index % lanes)
    }
}

fn paired_indices(tensor: &Tensor<Registers>) -> Result<Vec<usize>> {
    let (dtype, indices) = (tensor.engine().dtype, tensor.engine().indices(tensor)?);
    ensure!(matches!(dtype, DType::F16 | DType::BF16), "only f16 and bf16 come in pairs, not {dtype}");
    ensure!(indices.len() % 2 == 0, "{} elements are no whole number of pairs", indices.len());
    Ok(indices)
}
