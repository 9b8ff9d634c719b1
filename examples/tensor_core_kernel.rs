//! A pipelined tensor-core GEMM, written from scratch: `D = A * transpose(B)` for f16 A and B of any height.
//!
//! Tiles, copies and the MMA are type-level layouts, and every address and edge predicate follows from them.
//!
//! `cargo run --release --example tensor_core_kernel`

use cute_ptx::prelude::*;
use cute_rs::atom::{CpAsync, KMajorAtom, LdMatrix, MmaSync};
use cute_rs::element::{F16, F32};
use cute_rs::{TiledCopy, TiledMma, layout, operand, shape, tiler};
use cute_runtime::{Device, DeviceSpec, args};
use half::f16;

/// Each block of four warps computes a 64x64 tile of D, and takes K in steps of 32.
fn generate(arch: Arch) -> Result<Kernel> {
    Kernel::build("tensor_core_gemm", arch, 128, |kernel| {
        let [m, n] = ["m", "n"].map(|name| kernel.int_param(name, 1..=1 << 20));
        // Rows must start at multiples of 16 bytes. Each launch checks it.
        let k = kernel.int_param_multiple_of("k", 8..=1 << 20, 8);
        let a = Tensor::new(kernel.pointer_param("a", DType::F16, 16), layout!((m,k):(k,1)));
        let b = Tensor::new(kernel.pointer_param("b", DType::F16, 16), layout!((n,k):(k,1)));
        let d = Tensor::new(kernel.pointer_param("d", DType::F32, 4), layout!((m,n):(n,1)));
        let (thread, row, column) = (thread_idx(0), block_idx(0), block_idx(1));

        // 32x4 threads fetch eight elements each, into stages whose swizzle spares `ldmatrix` bank conflicts.
        let fetcher =
            TiledCopy::new(CpAsync::<F16, 8>::default(), layout!((32,4):(4,1)), layout!((1,8):(0,1)));
        let stages = KMajorAtom::<F16, 64>::default().tile_to_shape(shape!((64, 32, 3)));
        let (stages_a, stages_b) = (kernel.shared(stages)?, kernel.shared(stages)?);
        let ahead = stages_a.layout().mode(2)?.const_size()? - 1;
        let pipeline = AsyncStages::new(ahead + 1)?;
        let fetch = |step: Int| -> Result {
            let stage = pipeline.acquire();
            for (matrix, stages, block) in [(&a, &stages_a, row), (&b, &stages_b, column)] {
                // The same tile of the identity tensor tells what overhangs the matrix, and so becomes zeros.
                let coords = Coords::identity(&matrix.layout().extents())?
                    .local_tile(shape!((64, 32)), (block, step))?;
                let tile = matrix.local_tile(shape!((64, 32)), (block, step))?;
                copy_within(fetcher.thread(thread), &tile, &stages.slice((.., .., stage))?, &coords)?;
            }
            pipeline.commit();
            Ok(())
        };

        // 2x2 warps, each with two atoms along N, so that one `ldmatrix` loads a warp's share of B.
        let warps = TiledMma::new(MmaSync::<16, 8, 16, F16, F16, F32>::default(), layout!((2,2):(1,2)));
        let warps = warps.permuted(tiler!(<32, 32, 16>));
        let loader_a = TiledCopy::for_mma(LdMatrix::<F16, 4>::default(), warps, operand::A);
        let loader_b = TiledCopy::for_mma(LdMatrix::<F16, 4>::default(), warps, operand::B);
        let held_a = Registers::for_mma(warps, Operand::A, shape!((64, 32)))?;
        let held_b = Registers::for_mma(warps, Operand::B, shape!((64, 32)))?;
        let sums = Registers::for_mma(warps, Operand::C, shape!((64, 64)))?;
        sums.fill(0.0)?;

        (0..ahead).try_for_each(|step| fetch(step.into()))?;
        for_range(k.div_ceil(32), |step| {
            let stage = pipeline.next_full();
            fetch(step + ahead)?;
            copy(loader_a.thread(thread), &stages_a.slice((.., .., stage))?, &held_a)?;
            copy(loader_b.thread(thread), &stages_b.slice((.., .., stage))?, &held_b)?;
            mma(warps.thread(thread), &held_a, &held_b, &sums)
        })?;
        pipeline.drain();

        let owner = cute_rs::value::TiledMma::from(warps).thread(thread);
        let tile = d.local_tile(shape!((64, 64)), (row, column))?;
        let coords = Coords::identity(&[m, n])?.local_tile(shape!((64, 64)), (row, column))?;
        let (from, to) = (owner.partition(Operand::C, &sums)?, owner.partition(Operand::C, &tile)?);
        copy_vectorized(&from, &to, Some(&owner.partition(Operand::C, &coords)?))
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::open(DeviceSpec::Auto)?;
    let stream = device.new_stream()?;
    let kernel = device.load(&generate(device.facts().arch)?)?;

    // No extent is a whole number of tiles. Small whole numbers make the product exact.
    let (m, n, k) = (150, 101, 200);
    let a: Vec<f16> = (0..m * k).map(|i| f16::from_f32((i % 7) as f32 - 3.0)).collect();
    let b: Vec<f16> = (0..n * k).map(|i| f16::from_f32((i % 11) as f32 - 5.0)).collect();
    let (device_a, device_b, mut device_d) =
        (device.upload(&a)?, device.upload(&b)?, device.alloc::<f32>(m * n)?);

    let grid = [m.div_ceil(64) as u32, n.div_ceil(64) as u32, 1];
    // SAFETY: the buffers hold the three matrices, and the kernel touches nothing outside them.
    unsafe {
        kernel.launch(&stream, grid, args![m as i32, n as i32, k as i32, &device_a, &device_b, &mut device_d])
    }?;

    for (index, found) in stream.download(&device_d)?.into_iter().enumerate() {
        let (row, column) = (index / n, index % n);
        let expected: f32 = (0..k).map(|i| a[row * k + i].to_f32() * b[column * k + i].to_f32()).sum();
        assert_eq!(found, expected, "D[{row}, {column}]");
    }
    println!("the {m}x{n}x{k} product is right on {}", device.facts().name);
    Ok(())
}

#[test]
fn its_result_is_right() {
    main().unwrap();
}
