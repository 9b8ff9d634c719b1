//! Fuses a bias, a causal mask and a soft cap into a GEMM, and keeps the uncapped scores as a second output.
//!
//! `cargo run --release --example custom_epilogue`

use cute_gemm::{Device, DeviceSpec, Epilogue, Gemm, MatMut, MatRef, Result, f16};

const CAP: f64 = 30.0;
/// Thirty times the error of `tanh`, with room for the roundings around it.
const TOLERANCE: f64 = 1e-4;

fn main() -> Result {
    // The closure runs while the kernel is generated: `x` stands for a register.
    let epilogue = Epilogue::new().bias().save("scores").then(|x, site| {
        let cap = site.scalar("cap");
        let capped = cap * (x / cap).tanh();
        site.column().le(site.row()).select(capped, f64::NEG_INFINITY)
    });

    let device = Device::open(DeviceSpec::Auto)?;
    let stream = device.new_stream()?;
    let (tokens, depth) = (100, 64);
    let queries: Vec<f16> = (0..tokens * depth).map(|i| f16::from_f32((i % 7) as f32 - 3.0)).collect();
    let keys: Vec<f16> = (0..tokens * depth).map(|i| f16::from_f32((i % 5) as f32 - 2.0)).collect();
    let bias: Vec<f32> = (0..tokens).map(|column| column as f32 / 4.0).collect();
    let (device_queries, device_keys) = (device.upload(&queries)?, device.upload(&keys)?);
    let device_bias = device.upload(&bias)?;
    let (mut capped, mut scores) =
        (device.alloc::<f32>(tokens * tokens)?, device.alloc::<f32>(tokens * tokens)?);

    Gemm::new(
        MatMut::row_major(&mut capped, tokens, tokens)?,
        MatRef::row_major(&device_queries, tokens, depth)?,
        MatRef::row_major(&device_keys, tokens, depth)?.transposed(),
    )
    .epilogue(&epilogue)
    .input("bias", MatRef::row_vector(&device_bias)?)
    .scalar("cap", CAP)
    .output("scores", MatMut::row_major(&mut scores, tokens, tokens)?)
    .run(&stream)?;

    let (capped, scores) = (stream.download(&capped)?, stream.download(&scores)?);
    for (index, (found, found_score)) in capped.into_iter().zip(scores).enumerate() {
        let (row, column) = (index / tokens, index % tokens);
        let products =
            (0..depth).map(|i| queries[row * depth + i].to_f32() * keys[column * depth + i].to_f32());
        let score = products.sum::<f32>() + bias[column];
        assert_eq!(found_score, score, "scores[{row}, {column}]");
        if column > row {
            assert_eq!(found, f32::NEG_INFINITY, "D[{row}, {column}] is masked");
        } else {
            let expected = CAP * (f64::from(score) / CAP).tanh();
            assert!(
                (f64::from(found) - expected).abs() <= TOLERANCE,
                "D[{row}, {column}] is {found}, not {expected}"
            );
        }
    }
    println!("both outputs are right on {}", device.facts().name);
    Ok(())
}

#[test]
fn its_result_is_right() -> Result {
    main()
}
