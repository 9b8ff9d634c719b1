//! Times the first `gemm` of a process that has a context, with the driver's cache of compiled code turned off.
//!
//! A call is only the first once, so each sample is a child process.

use std::{env, error::Error, process::Command, time::Instant};

use cute_gemm::{Device, DeviceSpec, MatMut, MatRef, bf16, gemm};

/// One kernel, a split along K, and repacks with an unaligned result.
const SHAPES: [[usize; 3]; 4] = [[4096, 4096, 4096], [16, 4096, 4096], [256, 256, 65536], [4095, 4097, 4093]];

/// Tells a child which shape is its own.
const SHAPE_INDEX: &str = "CUTE_FIRST_CALL_SHAPE";

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::open(DeviceSpec::Auto)?;
    if let Some(why) = device.why_no_gpu() {
        println!("The first call is timed only on a GPU: {why}.");
    } else if let Ok(index) = env::var(SHAPE_INDEX) {
        time_first_call(&device, SHAPES[index.parse::<usize>()?])?;
    } else {
        for index in 0..SHAPES.len() {
            let mut child = Command::new(env::current_exe()?);
            if !child.env(SHAPE_INDEX, index.to_string()).env("CUDA_CACHE_DISABLE", "1").status()?.success() {
                return Err("a first call failed".into());
            }
        }
    }
    Ok(())
}

fn time_first_call(device: &Device, [m, n, k]: [usize; 3]) -> Result<(), Box<dyn Error>> {
    let stream = device.new_stream()?;
    let (a, b, mut d) =
        (device.zeros::<bf16>(m * k)?, device.zeros::<bf16>(k * n)?, device.alloc::<bf16>(m * n)?);
    let start = Instant::now();
    gemm(
        &stream,
        MatMut::row_major(&mut d, m, n)?,
        MatRef::row_major(&a, m, k)?,
        MatRef::col_major(&b, k, n)?,
    )?;
    stream.synchronize()?;
    println!("first call of {m}x{n}x{k}: {:.3} s", start.elapsed().as_secs_f64());
    Ok(())
}
