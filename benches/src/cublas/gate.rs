//! The elementwise kernel that follows cuBLAS in the baseline for SwiGLU.

use cute_gemm::ptx::prelude::*;
use cute_runtime::{Buffer, Device, LoadedKernel, SliceMut, Stream};

const THREADS: i64 = 256;

/// The product that cuBLAS leaves, and the kernel that gates it.
pub(super) struct Gate {
    pub(super) product: Buffer<u8>,
    kernel: LoadedKernel,
    results: i64,
    per_block: i64,
    is_dependent: bool,
}

impl Gate {
    /// For a product of `2 * results` elements.
    pub(super) fn new(device: &Device, dtype: DType, results: usize) -> crate::Result<Self> {
        let (arch, vector) = (device.facts().arch, 16 / dtype.bytes() as i64);
        let kernel = generate(arch, dtype, vector).map_err(cute_gemm::Error::from)?;
        Ok(Self {
            product: device.alloc(2 * results * dtype.bytes())?,
            kernel: device.load(&kernel)?,
            results: results as i64,
            per_block: THREADS * vector,
            is_dependent: arch >= Arch::Sm90a,
        })
    }

    /// # Safety
    ///
    /// `d` must hold the results, and outlive the work.
    pub(super) unsafe fn run(&self, stream: &Stream, d: &SliceMut<'_, u8>) -> crate::Result<()> {
        let blocks = (self.results + self.per_block - 1) / self.per_block;
        let config = self.kernel.config(blocks as u32).dependent(self.is_dependent);
        let args = [self.results.into(), self.product.as_slice().into(), d.address().into()];
        // SAFETY: the kernel reads the product and writes `results` elements, for which the caller vouches.
        Ok(unsafe { self.kernel.launch_with(stream, &config, &args) }?)
    }
}

/// Each thread loads two whole vectors and stores one.
fn generate(arch: Arch, dtype: DType, vector: i64) -> Result<Kernel> {
    Kernel::build("swiglu", arch, THREADS as u32, |k| {
        let results = k.int_param("results", 0..=1 << 38);
        let thread = block_idx(0) * THREADS + thread_idx(0);
        let mut own = |name, width: i64| -> Result<_> {
            let whole = Tensor::new(k.pointer_param(name, dtype, 16), Layout::col_major(results * width)?);
            let (tile, coords) = ([vector * width], Tensor::identity(&[results * width])?);
            Ok((whole.local_tile(tile, thread)?, coords.local_tile(tile, thread)?))
        };
        let ((product, product_coords), (d, d_coords)) = (own("product", 2)?, own("d", 1)?);
        let (pairs, gated) = (Registers::like(&product)?, Registers::like(&d)?);
        if arch >= Arch::Sm90a {
            wait_for_earlier_kernels();
        }
        copy_vectorized(&product, &pairs, Some(&product_coords))?;
        gated.assign(pairs.values::<Float>()?.chunks(2).map(|pair| pair[0] * pair[0].sigmoid() * pair[1]))?;
        copy_vectorized(&gated, &d, Some(&d_coords))
    })
}

#[cfg(test)]
mod tests {
    use cute_runtime::testing::strict;

    use super::*;

    #[test]
    fn each_odd_element_is_gated_by_the_one_before() -> crate::Result<()> {
        let (device, results) = (strict(Arch::Sm90a), 1031);
        let (stream, mut gate) = (device.new_stream()?, Gate::new(&device, DType::F32, results)?);
        let product: Vec<f32> = (0..2 * results).map(|index| (index % 13) as f32 - 6.0).collect();
        stream.upload(gate.product.as_slice_mut().cast()?, &product)?;
        let mut d = device.alloc::<f32>(results)?;
        // SAFETY: `d` has as many elements as there are results, and the download waits for the work.
        unsafe { gate.run(&stream, &d.as_slice_mut().cast()?) }?;
        for (found, pair) in stream.download(&d)?.into_iter().zip(product.chunks(2)) {
            assert!(
                (found - pair[0] / (1.0 + (-pair[0]).exp()) * pair[1]).abs() < 1e-4,
                "{found} for {pair:?}"
            );
        }
        Ok(())
    }
}
