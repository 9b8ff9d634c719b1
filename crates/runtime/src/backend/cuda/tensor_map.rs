//! Encoding tensor maps with the driver.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::Context;
use crate::{DType, L2Promotion, Result, SwizzleWidth, TensorMapSpec, Version, tensor_map::Descriptor};

/// The specs that a thread remembers. A model has a few for each shape of layer.
const MOST_KNOWN: usize = 1024;

impl Context {
    /// Giving a descriptor another address is far quicker than encoding it, so each thread encodes a spec once.
    pub(crate) fn encode_tensor_map(&self, address: u64, spec: &TensorMapSpec) -> Result<Descriptor> {
        thread_local! {
            static KNOWN: RefCell<FxHashMap<(Version, TensorMapSpec), Descriptor>> = RefCell::default();
        }
        let key = (self.facts().compute_capability, *spec);
        let Some(mut descriptor) = KNOWN.with_borrow(|known| known.get(&key).copied()) else {
            let descriptor = self.encode(address, spec)?;
            KNOWN.with_borrow_mut(|known| {
                if known.len() == MOST_KNOWN {
                    known.clear();
                }
                known.insert(key, descriptor);
            });
            return Ok(descriptor);
        };
        self.bind()?;
        // SAFETY: the driver has encoded this descriptor, and only writes the address into it.
        unsafe { self.driver.cuTensorMapReplaceAddress(&mut descriptor, address) }
            .during("encode a tensor map")?;
        Ok(descriptor)
    }

    fn encode(&self, address: u64, spec: &TensorMapSpec) -> Result<Descriptor> {
        // The type matters only to reductions, and to loads of tf32, which TMA rounds.
        let data_type = match (spec.dtype, spec.dtype.bytes()) {
            (DType::I32, _) => 3,
            (DType::I64, _) => 5,
            (DType::F16, _) => 6,
            (DType::F32, _) => 7,
            (DType::TF32, _) => 11,
            (DType::F64, _) => 8,
            (DType::BF16, _) => 9,
            (_, 1) => 0,
            (_, 2) => 1,
            (_, 4) => 2,
            _ => 4,
        };
        let swizzle = match spec.swizzle {
            SwizzleWidth::None => 0,
            SwizzleWidth::B32 => 1,
            SwizzleWidth::B64 => 2,
            SwizzleWidth::B128 => 3,
        };
        let l2_promotion = match spec.l2_promotion {
            L2Promotion::None => 0,
            L2Promotion::B64 => 1,
            L2Promotion::B128 => 2,
            L2Promotion::B256 => 3,
        };
        let (every_element, no_interleave, zero_fill) = ([1; 5], 0, 0);
        self.bind()?;
        let mut descriptor = Descriptor([0; 128]);
        // SAFETY: the descriptor is aligned, and each array has at least as many entries as the rank needs.
        let status = unsafe {
            self.driver.cuTensorMapEncodeTiled(
                &mut descriptor,
                data_type,
                spec.rank as u32,
                address,
                spec.extents.as_ptr(),
                spec.strides.as_ptr(),
                spec.box_extents.as_ptr(),
                every_element.as_ptr(),
                no_interleave,
                swizzle,
                l2_promotion,
                zero_fill,
            )
        };
        status.during("encode a tensor map")?;
        correct_small_tensor(&mut descriptor, spec, self.facts().compute_capability);
        Ok(descriptor)
    }
}

/// Works around a driver fault that causes sporadic illegal accesses on Blackwell.
///
/// The known issues of driver 595.71.05 say to clear bit 85 of a map whose tensor is not dense and has less than
/// 128 KiB behind it. Like CUTLASS and Triton, this judges by the tensor's span, dense or not. Unlike them it
/// ignores the driver's version, since drivers newer than their cut-off of 13.1 have the fault too (Triton's pull
/// request 11011). Later architectures may give the bit another meaning.
fn correct_small_tensor(descriptor: &mut Descriptor, spec: &TensorMapSpec, capability: Version) {
    const BIT: usize = 85;
    let is_blackwell = (10..=12).contains(&capability.0);
    if is_blackwell && spec.span_bytes() < 128 << 10 {
        descriptor.0[BIT / 8] &= !(1 << (BIT % 8));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bit_85_is_cleared_for_small_tensors_on_blackwell_only() {
        let second_word = |rows, capability| {
            let spec =
                TensorMapSpec::new(DType::F16, &[40, rows], &[128], &[8, 8], SwizzleWidth::None).unwrap();
            let mut descriptor = Descriptor([0xff; 128]);
            correct_small_tensor(&mut descriptor, &spec, capability);
            assert!(descriptor.0[..8].iter().chain(&descriptor.0[16..]).all(|&byte| byte == 0xff));
            u64::from_le_bytes(descriptor.0[8..16].try_into().unwrap())
        };
        for blackwell in [Version(10, 0), Version(10, 3), Version(11, 0), Version(12, 1)] {
            assert_eq!(second_word(1024, blackwell), !(1 << 21));
            assert_eq!(second_word(1025, blackwell), u64::MAX);
        }
        assert_eq!(second_word(1024, Version(9, 0)), u64::MAX);
    }
}
