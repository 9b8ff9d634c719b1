//! In batch-invariant mode, a row's bits do not depend on what it is multiplied together with.

use cute_gemm::DType::{BF16, E4M3, F32, TF32};
use cute_gemm::{Arch, Blueprint, Device, Role};
use cute_runtime::test_on_devices;
use cute_runtime::testing::strict;

use crate::support::{Case, Data, Operand, Outcome, Trial, test_each};

test_on_devices! {
    strict(Arch::Sm90a) => a_row_has_the_same_bits_at_any_m, a_row_has_the_same_bits_in_any_kernel;
}

const N: usize = 40;

fn invariant(input: cute_gemm::DType, m: usize, k: usize) -> Case {
    let case = Case::new(input, F32, [m, N, k]).with(Role::ScaleA, Operand::row_major(F32, [1, 1]));
    let case = case.with(Role::ScaleB, Operand::row_major(F32, [1, N]));
    Case { batch_invariant: true, data: Data::Normal, alpha: 0.3, ..case }
}

/// A seed's first values are the same for any M, so the first row of A is too.
fn first_row(device: &Device, case: &Case) -> Outcome<Vec<u8>> {
    let mut trial = Trial::new(device, case)?;
    trial.run(&case.plan(device)?)?;
    trial.verify()?;
    Ok(trial.download(Role::D)?[..4 * N].to_vec())
}

fn a_row_has_the_same_bits_at_any_m(device: &Device) {
    let cases = [
        (BF16, Arch::Sm90a),
        (BF16, Arch::Sm80),
        (E4M3, Arch::Sm90a),
        (TF32, Arch::Sm90a),
        (F32, Arch::Sm90a),
    ];
    test_each(cases, |&(input, arch)| {
        // Any other call would split so long a K for one row.
        let at = |m| first_row(device, &invariant(input, m, 2048).arch(arch));
        let alone = at(1)?;
        [2, 17, 30].into_iter().try_for_each(|m| at(m).map(|row| assert_eq!(row, alone, "M = {m}")))
    });
}

fn a_row_has_the_same_bits_in_any_kernel(device: &Device) -> Outcome {
    let case = invariant(BF16, 3, 300);
    let planned = first_row(device, &case)?;
    let candidates = Blueprint::candidates(device.facts(), &case.problem(), case.options)?;
    test_each(candidates.iter().step_by(candidates.len() / 12), |kernel| {
        first_row(device, &case.clone().kernel(&kernel.to_string())).map(|row| assert_eq!(row, planned))
    });
    let split = case.kernel("wgmma tile=64x32x64 stages=3 warps=4x1 splits=2").plan(device);
    assert!(split.unwrap_err().to_string().ends_with("a batch-invariant GEMM cannot be split along K"));
    Ok(())
}
