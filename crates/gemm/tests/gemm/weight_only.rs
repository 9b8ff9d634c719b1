//! Activations times quantised weights.

use cute_gemm::DType::{BF16, E2M1, E4M3, E5M2, F16, F32, I4, I8};
use cute_gemm::weights::{PackedWeights, QuantizedWeights, Scheme, WeightLayout, WeightsRef, pack};
use cute_gemm::{
    Arch, Blueprint, Device, DeviceFacts, Epilogue, Gemm, MatLayout, MatMut, MatRef, Per, Problem, ReduceOp,
    bf16, f16,
};
use cute_runtime::test_on_devices;
use cute_runtime::testing::strict;

use crate::support::{Case, Fusion, Outcome, Weights, check_all, test_each};

test_on_devices! {
    strict(Arch::Sm90a) => each_format_is_exact_on_both_mainloops, each_schedule_is_exact, every_code_has_its_value,
    scales_of_any_size_survive_f16, int4_weights_are_rounded_once_to_bf16, rows_and_columns_are_reduced;
}

fn each_format_is_exact_on_both_mainloops(device: &Device) {
    let formats = Weights::CODES
        .into_iter()
        .zip([128, 32, 64, usize::MAX, 16])
        .map(|(codes, group)| Weights::new(codes, group));
    let with_zeros = [(I4, 32), (I8, usize::MAX)]
        .map(|(codes, group)| Weights { has_zeros: true, ..Weights::new(codes, group) });
    let kernels = ["mma tile=16x64x128 stages=3 warps=1x4", "wgmma tile=16x128x128 stages=3 warps=1x8"];
    let of = |weights| {
        [F16, BF16].map(|dtype| {
            kernels.map(|kernel| Case::new(dtype, F32, [19, 150, 296]).quantized(weights).kernel(kernel))
        })
    };
    check_all(device, formats.chain(with_zeros).flat_map(of).flatten());
}

fn each_schedule_is_exact(device: &Device) {
    let kernels = [
        "mma tile=8x64x128 stages=2 warps=1x4 cluster=1x1x8",
        "mma tile=32x128x128 stages=4 warps=2x4 splits=3",
        "mma tile=64x256x128 stages=3 warps=1x8 streamk=3",
        "wgmma tile=8x64x128 stages=8 warps=1x4 cluster=1x1x4",
        "wgmma tile=24x128x128 stages=2 warps=1x4 splits=9",
        "wgmma tile=256x128x128 stages=3 warps=1x8 streamk=5",
    ];
    let case = |kernel| {
        Case::new(BF16, BF16, [70, 300, 700])
            .fused(Fusion::Pairs)
            .quantized(Weights::new(I4, 64))
            .kernel(kernel)
    };
    check_all(device, kernels.map(case));
}

/// `x * transpose(weights)` in `f32`, for `x` of `dtype`.
fn product(
    device: &Device,
    x: &[f32],
    weights: &QuantizedWeights,
    dtype: cute_gemm::DType,
    epilogue: Option<Per>,
) -> Outcome<Vec<f32>> {
    let (stream, [n, k]) = (device.new_stream()?, weights.shape);
    let bits = |&x: &f32| if dtype == F16 { f16::from_f32(x).to_bits() } else { bf16::from_f32(x).to_bits() };
    let (m, x) = (x.len() / k, device.upload(&x.iter().map(bits).collect::<Vec<_>>())?);
    let (packed, mut y) =
        (PackedWeights::new(device, std::slice::from_ref(weights), dtype)?, device.alloc::<f32>(m * n)?);
    let call = Gemm::quantized(
        MatMut::row_major(&mut y, m, n)?,
        MatRef::new(&x, 0, MatLayout::row_major(dtype, m, k))?,
        packed.view(),
    );
    let Some(per) = epilogue else { return Ok(call.run(&stream).map(|()| stream.download(&y))??) };
    let (rows, columns) = if per == Per::Row { (m, 1) } else { (1, n) };
    let mut sums = device.alloc::<f32>(rows * columns)?;
    let epilogue = Epilogue::new().reduce("sums", ReduceOp::Sum, per);
    call.epilogue(&epilogue).output("sums", MatMut::row_major(&mut sums, rows, columns)?).run(&stream)?;
    Ok(stream.download(&sums)?)
}

fn every_code_has_its_value(device: &Device) {
    let float = |code: u8, exponent_bits: u32, fraction_bits: u32| {
        let (fraction, exponent) =
            (code % (1 << fraction_bits), (code >> fraction_bits) % (1 << exponent_bits));
        let significand = f32::from(fraction) / f32::from(1_u8 << fraction_bits) + f32::from(exponent > 0);
        let sign = if code >> (exponent_bits + fraction_bits) & 1 == 1 { -1.0 } else { 1.0 };
        sign * significand * 2_f32.powi(i32::from(exponent.max(1)) - (1 << (exponent_bits - 1)) + 1)
    };
    test_each(
        Weights::CODES.into_iter().flat_map(|codes| [(codes, F16), (codes, BF16)]),
        |&(codes, dtype)| {
            let expected = |code: u8| match codes {
                I4 => f32::from(code % 8) - f32::from(code & 8),
                I8 => f32::from(code % 128) - f32::from(code & 128),
                E2M1 => float(code, 2, 1),
                E4M3 if code % 128 == 127 => f32::NAN,
                E4M3 => float(code, 4, 3),
                _ if code % 128 > 124 => f32::NAN,
                _ if code % 128 == 124 => float(code, 5, 2) * f32::INFINITY,
                _ => float(code, 5, 2),
            };
            let (shape, scales) = ([256, 1], vec![1.0; 256]);
            let weights = QuantizedWeights {
                shape,
                dtype: codes,
                codes: (0..=255).collect(),
                group_size: 1,
                scales,
                tensor_scale: 1.0,
                zeros: None,
                groups: None,
            };
            for found in [product(device, &[1.0], &weights, dtype, None)?, weights.dequantize()?] {
                for (code, found) in (0..=255).zip(found) {
                    assert!(
                        found == expected(code) || found.is_nan() && expected(code).is_nan(),
                        "code {code} is {found}"
                    );
                }
            }
            Ok(())
        },
    );
}

fn scales_of_any_size_survive_f16(device: &Device) -> Outcome {
    let (k, sizes) = (256, [1e-30_f32, 1e-9, 1.0, 1e9, 1e30]);
    let values: Vec<f32> =
        sizes.iter().flat_map(|size| (0..k).map(move |at| size * (1.0 + (at % 13) as f32))).collect();
    for scheme in [Scheme::int4(32), Scheme::int8(128).zero_points(true), Scheme::e5m2(64), Scheme::MXFP4] {
        let weights = QuantizedWeights::round(&values, [sizes.len(), k], scheme)?;
        for (found, row) in product(device, &vec![1.0; k], &weights, F16, None)?
            .into_iter()
            .zip(weights.dequantize()?.chunks(k))
        {
            let expected: f32 = row.iter().sum();
            assert!(
                (found / expected - 1.0).abs() <= f32::from(f16::EPSILON) / 2.0,
                "{scheme:?}: {found}, not {expected}"
            );
        }
    }
    Ok(())
}

fn int4_weights_are_rounded_once_to_bf16(device: &Device) -> Outcome {
    let (sizes, k, mut rng) = ([0.0, 2e-38_f32, 1e-9, 1.0, -7.0, 1e9, 1e36], 64, fastrand::Rng::with_seed(2));
    let mut scale = |size: f32| bf16::from_f32(size * (1.0 + rng.f32())).to_f32();
    let weights = QuantizedWeights {
        shape: [sizes.len(), k],
        dtype: I4,
        codes: (0..sizes.len() * k).map(|at| (at % 16) as u8).collect(),
        group_size: 16,
        scales: sizes
            .iter()
            .flat_map(|&size| [size, size, 0.0, if size < 1.0 { size } else { size * 1e-25 }])
            .map(&mut scale)
            .collect(),
        tensor_scale: 1.0,
        zeros: None,
        groups: None,
    };
    let identity: Vec<f32> = (0..k * k).map(|at| f32::from(at / k == at % k)).collect();
    let found = product(device, &identity, &weights, BF16, None)?;
    for (at, weight) in weights.dequantize()?.into_iter().enumerate() {
        assert_eq!(found[at % k * sizes.len() + at / k], bf16::from_f32(weight).to_f32(), "weight {at}");
    }
    let huge = QuantizedWeights { scales: vec![3e37; weights.scales.len()], ..weights };
    assert!(pack(&[huge], BF16).unwrap_err().to_string().contains("the scales of row 0"));
    Ok(())
}

fn rows_and_columns_are_reduced(device: &Device) -> Outcome {
    let [m, n, k] = [21, 150, 64];
    let weights = &Weights::new(I4, 32).matrices(&Case::new(F16, F32, [m, n, k]))[0];
    let x: Vec<f32> = (0..m * k).map(|at| (at % 5) as f32).collect();
    let y = product(device, &x, weights, F16, None)?;
    assert_eq!(
        product(device, &x, weights, F16, Some(Per::Row))?,
        y.chunks(n).map(|row| row.iter().sum()).collect::<Vec<f32>>()
    );
    let columns: Vec<f32> = (0..n).map(|column| y.iter().skip(column).step_by(n).sum()).collect();
    assert_eq!(product(device, &x, weights, F16, Some(Per::Column))?, columns);
    Ok(())
}

#[test]
fn rounding_is_within_half_a_step() -> Outcome {
    let mut rng = fastrand::Rng::with_seed(1);
    let values: Vec<f32> = (0..6 * 200).map(|at| if at < 200 { 0.0 } else { rng.f32() - 0.2 }).collect();
    let schemes = [
        (Scheme::int4(32), 0.8 / 14.0),
        (Scheme::int4(128).zero_points(true), 1.0 / 30.0),
        (Scheme::int8(Scheme::PER_CHANNEL), 0.8 / 254.0),
        (Scheme::e4m3(64), 0.8 / 28.0),
        (Scheme::e5m2(64), 0.8 / 14.0),
        (Scheme::NVFP4, 0.8 / 6.0),
        (Scheme::MXFP4, 0.125),
    ];
    for (scheme, half_step) in schemes {
        let weights = QuantizedWeights::round(&values, [6, 200], scheme)?;
        let error = weights
            .dequantize()?
            .iter()
            .zip(&values)
            .fold(0_f32, |most, (found, value)| most.max((found - value).abs()));
        assert!((0.8 * half_step..=1.01 * half_step).contains(&error), "{scheme:?}: {error}");
        assert_eq!(pack(&[weights], BF16)?.0, WeightLayout::new(scheme, BF16, [6, 200, 1])?);
    }
    Ok(())
}

#[test]
fn the_weights_are_read_once_and_without_bank_conflicts() -> Outcome {
    let device = strict(Arch::Sm80);
    let case = Case::new(F16, F16, [8, 128, 1024])
        .quantized(Weights::new(I4, 128))
        .kernel("mma tile=8x128x128 stages=3 warps=1x8");
    case.check(&device)?;
    let [report] = &device.take_reports()[..] else { panic!("there is one kernel") };
    assert_eq!(report.profile.total.bank_conflicts(), 0, "{}", report.profile);
    assert_eq!(case.weights.unwrap().packed(&case).1.len(), 128 * 1024 / 2 + 128 * 8 * 2 + 128 * 4);
    Ok(())
}

#[test]
fn what_does_not_fit_is_named() -> Outcome {
    let refusal = |outcome: cute_gemm::Result<QuantizedWeights>| outcome.unwrap_err().to_string();
    let round = |values: &[f32], scheme| QuantizedWeights::round(values, [2, 96], scheme);
    assert!(
        refusal(round(&[0.0; 192], Scheme::int4(48)))
            .contains("the group size is 48, but must be 16, 32, 64")
    );
    assert!(refusal(round(&[0.0; 192], Scheme::int4(0))).contains("the group size is 0"));
    assert!(refusal(round(&[0.0; 191], Scheme::int4(32))).contains("191 numbers are not 2 rows of 96"));
    assert!(refusal(round(&[f32::INFINITY; 192], Scheme::NVFP4)).contains("the weight [0, 0] is inf"));
    assert!(refusal(round(&[0.0; 192], Scheme::e4m3(32).zero_points(true))).contains("only integer weights"));

    let sound = round(&[1.0; 192], Scheme::int4(32))?;
    let unpacked = |matrices: &[QuantizedWeights], dtype| pack(matrices, dtype).unwrap_err().to_string();
    assert!(unpacked(std::slice::from_ref(&sound), F32).contains("f16 or bf16, not f32"));
    assert!(
        unpacked(&[sound.clone(), round(&[1.0; 192], Scheme::int8(32))?], F16)
            .contains("matrix 1 is [2, 96] of i8")
    );
    assert!(
        unpacked(&[QuantizedWeights { scales: vec![1.0], ..sound.clone() }], F16)
            .contains("1 scales, but must be 2 x 3")
    );
    let uneven =
        QuantizedWeights { groups: Some((0..96).map(|column| column / 33).collect()), ..sound.clone() };
    assert!(unpacked(&[uneven], F16).contains("group 0 has 33 of the 96 columns"));

    let (device, layout) = (strict(Arch::Sm80), pack(&[sound], F16)?.0);
    let bytes = device.alloc::<u8>(layout.bytes() + 8)?;
    assert!(WeightsRef::new(&bytes, layout).unwrap_err().to_string().contains("bytes, not"));
    assert!(WeightsRef::new(bytes.slice(8..)?, layout).unwrap_err().to_string().contains("multiple of 16"));
    for (dtype, k, message) in [
        (E5M2, 96, "A is e5m2, but must be f16, which the weights were packed for"),
        (F16, 95, "B has 96 rows, but must have 95"),
    ] {
        let problem =
            Problem::quantized(MatLayout::row_major(F16, 4, 2), MatLayout::row_major(dtype, 4, k), layout);
        assert_eq!(
            Blueprint::new(&DeviceFacts::typical(Arch::Sm89), &problem, Default::default())
                .unwrap_err()
                .to_string(),
            message
        );
    }
    for text in [
        "v1 i4 f16 2x96x1",
        "v2 i4 f16 2x96",
        "v2 u4 f16 2x96x1",
        "v2 i4 f16 2x96x1 group=48",
        "v2 i4 f16 2x96x1 more",
    ] {
        assert!(text.parse::<WeightLayout>().is_err(), "{text}");
    }
    Ok(())
}

/// Programs store these bytes, so a change to them needs a new version of the layout.
#[test]
fn the_packed_format_is_that_of_version_2() -> Outcome {
    let values: Vec<f32> = (0..70 * 160).map(|at| (at * 7 % 23) as f32 - 9.0).collect();
    let digests = [Scheme::int4(32).zero_points(true), Scheme::int8(64), Scheme::int4(32)].map(|scheme| {
        let bytes = pack(&[QuantizedWeights::round(&values, [70, 160], scheme).unwrap()], BF16).unwrap().1;
        bytes.iter().fold(0_u64, |digest, &byte| digest.wrapping_mul(1_000_003).wrapping_add(byte.into()))
    });
    assert_eq!(digests, [14561909335271217817, 13949750885509152105, 5733819450930571704]);
    Ok(())
}
