//! The cross-entropy that is fused with its linear layer.

use cute_nn::{
    Arch, ArrayRef, DType, Device, LossGradients, linear_cross_entropy, linear_cross_entropy_with_gradients,
    rescale_gradient,
};
use cute_runtime::test_on_devices;
use cute_runtime::testing::strict;

use crate::support::{FLOATS, Outcome, Rig, affine, round, roundoff, softmax};

test_on_devices!(
    strict(Arch::Sm90a) =>
    losses_and_gradients_match,
    a_bad_label_is_a_nan_and_no_rows_are_zeros,
    large_logits_have_a_softmax_that_sums_to_one,
    rows_keep_their_accuracy_whatever_their_loss,
    gradients_are_accurate_at_any_magnitude,
    a_confident_row_keeps_its_small_gradient,
    a_gradient_is_rescaled_in_place
);

pub(crate) fn losses_and_gradients_match(device: &Device) -> Outcome {
    for (dtype, [rows, classes, width]) in
        FLOATS.into_iter().zip([[5, 9000, 8], [150, 203, 40], [131, 300, 24]])
    {
        // The workspace has no room for a half of the logits, beside the weights' sums and the GEMMs' own needs.
        let mut rig = Rig::new(device)?;
        if dtype == DType::BF16 {
            rig.stream = rig
                .stream
                .with_workspace(device.alloc::<u8>(rows * classes + classes * width * 4 + 8192)?)?;
        }
        let (x, weights) = (rig.random(dtype, [rows, width])?, rig.random(dtype, [classes, width])?);
        let labels = rig.holding(
            DType::I32,
            [rows],
            (0..).map(|row| if row % 5 == 1 { -100.0 } else { (row * 37 % classes) as f64 }),
        )?;
        let (scale, factors) = (rig.holding(DType::F32, [1], [-0.25])?, rig.random(DType::F32, [rows])?);
        let [mut losses, mut alone] = [rig.poisoned(DType::F32, [rows])?, rig.poisoned(DType::F32, [rows])?];
        let (mut dx, mut dw) = (rig.poisoned(dtype, [rows, width])?, rig.poisoned(dtype, [classes, width])?);
        let gradients = LossGradients {
            x: Some(dx.view_mut()),
            weights: Some(dw.view_mut()),
            scale: scale.view(),
            factors: Some(factors.view()),
        };
        linear_cross_entropy_with_gradients(
            &rig.stream,
            losses.view_mut(),
            gradients,
            x.view(),
            weights.view(),
            labels.view(),
        )?;
        linear_cross_entropy(&rig.stream, alone.view_mut(), x.view(), weights.view(), labels.view())?;

        let (mut expected, mut of_x, mut of_weights) =
            (vec![0.0; rows], vec![0.0; rows * width], vec![0.0; classes * width]);
        let logits = affine(&x.values, &weights.values, &vec![0.0; classes]);
        for (row, logits) in logits.chunks(classes).enumerate().filter(|&(row, _)| labels.values[row] >= 0.0)
        {
            let (label, mut errors) = (labels.values[row] as usize, softmax(logits));
            expected[row] = -errors[label].ln();
            errors[label] -= 1.0;
            for (class, at) in (0..classes).flat_map(|class| (0..width).map(move |at| (class, at))) {
                let error = -0.25 * factors.values[row] * errors[class];
                of_x[row * width + at] += error * weights.values[class * width + at];
                of_weights[class * width + at] += error * x.values[row * width + at];
            }
        }
        rig.check(&losses, &expected, 1e-5)?;
        assert_eq!(rig.read(&alone)?, rig.read(&losses)?);
        // A stored logit of up to 8 is rounded, and so is its share.
        let error = 2.0 * roundoff(dtype) * 0.25 + 1e-6;
        rig.check(&dx, &of_x, error)?;
        rig.check(&dw, &of_weights, 2.0 * error)?;
    }
    Ok(())
}

fn a_bad_label_is_a_nan_and_no_rows_are_zeros(device: &Device) -> Outcome {
    let rig = Rig::new(device)?;
    let (weights, scale) =
        (rig.holding(DType::BF16, [3, 8], [0.0; 24])?, rig.holding(DType::F32, [1], [1.0])?);
    for (labels, expected) in [(&[3.0, 2.0, -1.0][..], &[f64::NAN, 3_f64.ln(), 0.0][..]), (&[], &[])] {
        let (x, labels) = (
            rig.random(DType::BF16, [labels.len(), 8])?,
            rig.holding(DType::I32, [labels.len()], labels.iter().copied())?,
        );
        let (mut losses, mut dw) =
            (rig.poisoned(DType::F32, [expected.len()])?, rig.poisoned(DType::F32, [3, 8])?);
        let gradients =
            LossGradients { x: None, weights: Some(dw.view_mut()), scale: scale.view(), factors: None };
        linear_cross_entropy_with_gradients(
            &rig.stream,
            losses.view_mut(),
            gradients,
            x.view(),
            weights.view(),
            labels.view(),
        )?;
        rig.check(&losses, expected, 1e-6)?;
        rig.check(&dw, &[if expected.is_empty() { 0.0 } else { f64::NAN }; 24], 0.0)?;
    }
    Ok(())
}

fn large_logits_have_a_softmax_that_sums_to_one(device: &Device) -> Outcome {
    let rig = Rig::new(device)?;
    for (dtype, small) in [(DType::BF16, 0.21875), (DType::F16, 0.029296875)] {
        // The first logit is stored as 100.
        let (x, weights) =
            (rig.holding(dtype, [1, 2], [1.0; 2])?, rig.holding(dtype, [2, 2], [100.0, small, 0.0, 0.0])?);
        let (labels, scale) = (rig.holding(DType::I32, [1], [1.0])?, rig.holding(DType::F32, [1], [1.0])?);
        let (mut losses, mut dx) = (rig.poisoned(DType::F32, [1])?, rig.poisoned(dtype, [1, 2])?);
        let gradients =
            LossGradients { x: Some(dx.view_mut()), weights: None, scale: scale.view(), factors: None };
        linear_cross_entropy_with_gradients(
            &rig.stream,
            losses.view_mut(),
            gradients,
            x.view(),
            weights.view(),
            labels.view(),
        )?;
        rig.check(&losses, &[100.0 + small], 1e-6)?;
        rig.check(&dx, &[100.0, small], 0.0)?;
    }
    Ok(())
}

/// The losses lie on both sides of where the odds against the label are given up, and far beyond the range of an exponential.
fn rows_keep_their_accuracy_whatever_their_loss(device: &Device) -> Outcome {
    let (rig, gaps) = (Rig::new(device)?, [-300.0, -30.0, -1.0, 0.0, 39.0, 41.0, 90.0, 3008.0]);
    for (dtype, rows) in [(DType::BF16, 136), (DType::BF16, 5), (DType::F32, 136)] {
        // The logits are the gap, 0 and 0, and the label is the last. With 136 rows, the first part has no large gap.
        let gap = |row: usize| gaps[if row < 34 { row % 5 } else { row % 8 }];
        let x = rig.holding(dtype, [rows, 2], (0..rows).flat_map(|row| [gap(row), 1.0]))?;
        let weights = rig.holding(dtype, [3, 2], [1.0, 0.0, 0.0, 0.0, 0.0, 0.0])?;
        let (labels, scale) =
            (rig.holding(DType::I32, [rows], vec![2.0; rows])?, rig.holding(DType::F32, [1], [1.0])?);
        let mut losses = rig.poisoned(DType::F32, [rows])?;
        let (mut dx, mut dw) = (rig.poisoned(DType::F32, [rows, 2])?, rig.poisoned(DType::F32, [3, 2])?);
        let gradients = LossGradients {
            x: Some(dx.view_mut()),
            weights: Some(dw.view_mut()),
            scale: scale.view(),
            factors: None,
        };
        let (x, weights, labels) = (x.view(), weights.view(), labels.view());
        linear_cross_entropy_with_gradients(&rig.stream, losses.view_mut(), gradients, x, weights, labels)?;

        let is_close = |found: f64, expected: f64, error: f64| {
            (found - expected).abs() <= error * expected.abs() + 1e-30
        };
        let (losses, dx, mut of_weights) = (rig.read(&losses)?, rig.read(&dx)?, [0.0; 6]);
        for row in 0..rows {
            let (shares, most) = (softmax(&[gap(row), 0.0, 0.0]), gap(row).max(0.0));
            let loss = most + ((gap(row) - most).exp() + 2.0 * (-most).exp()).ln();
            assert!(is_close(losses[row], loss, 1e-6), "a gap of {} gives {}", gap(row), losses[row]);
            let error = 2.0 * roundoff(dtype) + 1e-5;
            assert!(is_close(dx[2 * row], shares[0], error), "a gap of {} gives {}", gap(row), dx[2 * row]);
            for (class, error) in [shares[0], shares[1], shares[2] - 1.0].into_iter().enumerate() {
                of_weights[2 * class] += error * gap(row);
                of_weights[2 * class + 1] += error;
            }
        }
        for (found, expected) in rig.read(&dw)?.into_iter().zip(of_weights) {
            assert!(is_close(found, expected, 4.0 * roundoff(dtype) + 1e-5), "{found} is not {expected}");
        }
    }
    Ok(())
}

/// The gradients of `x` and of the weights, in `f32`.
fn gradients_of(rig: &Rig, [x, weights]: [ArrayRef<'_, 2>; 2], labels: &[f64]) -> Outcome<[Vec<f64>; 2]> {
    let labels = rig.holding(DType::I32, [labels.len()], labels.iter().copied())?;
    let (scale, mut losses) =
        (rig.holding(DType::F32, [1], [1.0])?, rig.poisoned(DType::F32, [x.shape()[0]])?);
    let (mut dx, mut dw) = (rig.poisoned(DType::F32, x.shape())?, rig.poisoned(DType::F32, weights.shape())?);
    let gradients = LossGradients {
        x: Some(dx.view_mut()),
        weights: Some(dw.view_mut()),
        scale: scale.view(),
        factors: None,
    };
    linear_cross_entropy_with_gradients(
        &rig.stream,
        losses.view_mut(),
        gradients,
        x,
        weights,
        labels.view(),
    )?;
    Ok([rig.read(&dx)?, rig.read(&dw)?])
}

fn gradients_are_accurate_at_any_magnitude(device: &Device) -> Outcome {
    let (rig, [classes, width]) = (Rig::new(device)?, [37, 32]);
    // Logits whose last bits differ from kernel to kernel, losses of about 30 from huge weights, and no rows.
    for (rows, of_x, of_weights) in [(140, 1e6, 1.0), (140, 1e10, 1.0), (3, 7e-30, 1e30), (0, 1.0, 1.0)] {
        let scaled = |shape, factor: f64| {
            let values = rig.random(DType::F32, shape)?.values;
            rig.holding(DType::F32, shape, values.into_iter().map(|value| value * factor))
        };
        let (x, weights) = (scaled([rows, width], of_x)?, scaled([classes, width], of_weights)?);
        let labels: Vec<_> = (0..rows).map(|row| (row % classes) as f64).collect();
        let found = gradients_of(&rig, [x.view(), weights.view()], &labels)?;

        let mut expected = [vec![0.0; rows * width], vec![0.0; classes * width]];
        for (row, logits) in
            affine(&x.values, &weights.values, &vec![0.0; classes]).chunks(classes).enumerate()
        {
            let mut errors = softmax(logits);
            errors[row % classes] -= 1.0;
            for (class, at) in (0..classes).flat_map(|class| (0..width).map(move |at| (class, at))) {
                expected[0][row * width + at] += errors[class] * weights.values[class * width + at];
                expected[1][class * width + at] += errors[class] * x.values[row * width + at];
            }
        }
        for ((found, expected), magnitude) in found.iter().zip(&expected).zip([of_weights, of_x]) {
            let is_close = |(found, expected): (&f64, &f64)| (found - expected).abs() <= 2e-5 * magnitude;
            assert!(found.iter().zip(expected).all(is_close), "for x of {of_x} and weights of {of_weights}");
        }
    }
    Ok(())
}

fn a_confident_row_keeps_its_small_gradient(device: &Device) -> Outcome {
    let rig = Rig::new(device)?;
    for dtype in FLOATS {
        let (x, weights) = (rig.holding(dtype, [1, 1], [18.0])?, rig.holding(dtype, [2, 1], [1.0, 0.0])?);
        let [dx, _] = gradients_of(&rig, [x.view(), weights.view()], &[0.0])?;
        let expected = -softmax(&[18.0, 0.0])[1];
        assert!(
            (dx[0] / expected - 1.0).abs() <= roundoff(dtype) + 1e-5,
            "{dtype}: {dx:?} is not {expected}"
        );
    }
    Ok(())
}

fn a_gradient_is_rescaled_in_place(device: &Device) -> Outcome {
    for (offset, count, factor) in [(0, 9001, 0.375), (1, 70, -3.0), (0, 70, 1.0), (0, 0, 2.0)] {
        let rig = Rig::misaligned(device, offset)?;
        let mut gradient = rig.random(DType::BF16, [count])?;
        rescale_gradient(&rig.stream, gradient.view_mut(), rig.holding(DType::F32, [1], [factor])?.view())?;
        let expected: Vec<_> =
            gradient.values.iter().map(|value| round(DType::BF16, value * factor)).collect();
        rig.check(&gradient, &expected, 0.0)?;
    }
    Ok(())
}
