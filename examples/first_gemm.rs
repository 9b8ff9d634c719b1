//! Multiplies two bf16 matrices, on a GPU if there is one and else on the virtual GPU.
//!
//! `cargo run --release --example first_gemm`

use cute_gemm::{Device, DeviceSpec, MatMut, MatRef, Result, bf16, gemm};

fn main() -> Result {
    let device = Device::open(DeviceSpec::Auto)?;
    let stream = device.new_stream()?;

    // Any extents will do. Small whole numbers make the product exact.
    let (m, n, k) = (200, 120, 72);
    let a: Vec<f32> = (0..m * k).map(|i| (i % 7) as f32 - 3.0).collect();
    let b: Vec<f32> = (0..k * n).map(|i| (i % 11) as f32 - 5.0).collect();
    let upload =
        |values: &[f32]| device.upload(&values.iter().copied().map(bf16::from_f32).collect::<Vec<_>>());
    let (device_a, device_b, mut device_d) = (upload(&a)?, upload(&b)?, device.alloc::<f32>(m * n)?);

    gemm(
        &stream,
        MatMut::row_major(&mut device_d, m, n)?,
        MatRef::row_major(&device_a, m, k)?,
        MatRef::row_major(&device_b, k, n)?,
    )?;

    for (index, found) in stream.download(&device_d)?.into_iter().enumerate() {
        let (row, column) = (index / n, index % n);
        let expected: f32 = (0..k).map(|i| a[row * k + i] * b[i * n + column]).sum();
        assert_eq!(found, expected, "D[{row}, {column}]");
    }
    println!("the {m}x{n}x{k} product is right on {}", device.facts().name);
    Ok(())
}

#[test]
fn its_result_is_right() -> Result {
    main()
}
