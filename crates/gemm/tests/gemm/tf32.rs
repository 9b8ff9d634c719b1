//! Every mainloop rounds `f32` operands to the nearest tf32, ties to even.

use cute_gemm::DType::{F32, TF32};
use cute_gemm::{Arch, Device, Role};
use cute_runtime::test_on_devices;
use cute_runtime::testing::strict;

use crate::support::{Case, Data, LAYOUTS, Operand, Outcome, Trial, test_each};

test_on_devices! {
    strict(Arch::Sm90a) => operands_are_rounded_up_to_hopper, a_transposed_operand_passes_through_registers;
}

/// The bits of an operand, and what it counts as.
const ROUNDINGS: [(u32, f32); 16] = [
    (0x3f80_0fff, 1.0),
    (0x3f80_1000, 1.0),
    (0x3f80_1001, f32::from_bits(0x3f80_2000)),
    (0x3f80_3000, f32::from_bits(0x3f80_4000)),
    (0xbf80_1fff, f32::from_bits(0xbf80_2000)),
    (0x3fff_ffff, 2.0),
    (0x0000_1001, f32::from_bits(0x0000_2000)),
    (0x007f_ffff, f32::MIN_POSITIVE),
    (0x7f7f_efff, f32::from_bits(0x7f7f_e000)),
    (f32::MAX.to_bits(), f32::INFINITY),
    (f32::MIN.to_bits(), f32::NEG_INFINITY),
    (0x7f80_0000, f32::INFINITY),
    (0x7fc0_0000, f32::NAN),
    (0x7f80_0001, f32::NAN),
    (0x7fff_ffff, f32::NAN),
    (0xffff_ffff, f32::NAN),
];
const SIDE: usize = ROUNDINGS.len();
const DEPTH: usize = 72;

/// A product on each path from memory to the tensor cores: in place, and through both kinds of repack.
fn layouts() -> [Case; 2] {
    let plain = Case { tf32: true, data: Data::Normal, ..Case::new(F32, F32, [SIDE, SIDE, DEPTH]) };
    let unaligned = Operand::row_major(F32, [SIDE, DEPTH]).starting_at(1);
    [plain.clone(), plain.with(Role::A, unaligned).with(Role::B, Operand::row_major(F32, [DEPTH, SIDE]))]
}

fn check(device: &Device, case: &Case) -> Outcome {
    // The checker's bound leaves no room for truncated operands.
    let (plan, mut trial) = (case.check(device)?, Trial::new(device, case)?);
    // Row or column `index` has one entry, at a K of its own. The other operand is all ones.
    let entry = |index: usize, k| if k == 4 * index + 1 { ROUNDINGS[index].0 } else { 0 }.to_ne_bytes();
    let one = 1.0_f32.to_ne_bytes();
    for role in [Role::A, Role::B] {
        trial.fill(Role::A, |row, k| if role == Role::A { entry(row, k) } else { one })?;
        trial.fill(Role::B, |k, column| if role == Role::B { entry(column, k) } else { one })?;
        trial.run(&plan)?;
        for (at, found) in trial.results()?.into_iter().enumerate() {
            let (bits, expected) = ROUNDINGS[if role == Role::A { at / SIDE } else { at % SIDE }];
            if found != f64::from(expected) && !(found.is_nan() && expected.is_nan()) {
                return Err(format!("{bits:#x} in {role} counted as {found:e} with {plan}").into());
            }
        }
    }
    Ok(())
}

fn operands_are_rounded_up_to_hopper(device: &Device) {
    let kernels = [
        "mma tile=32x32x32 stages=2 warps=2x2",
        "tma tile=32x32x32 stages=2 warps=2x2",
        "wgmma tile=64x16x32 stages=2 warps=4x1 swap splits=2",
        "wgmma tile=64x32x32 stages=2 warps=4x1 cluster=2x1",
        "wgmma tile=64x16x32 stages=2 warps=4x1 swap rs",
    ];
    let on_each = |case: Case| {
        let planned = [Arch::Sm80, Arch::Sm90a].map(|arch| case.clone().arch(arch));
        planned.into_iter().chain(kernels.map(|kernel| case.clone().kernel(kernel)))
    };
    test_each(layouts().into_iter().flat_map(on_each), |case| check(device, case));
}

fn a_transposed_operand_passes_through_registers(device: &Device) {
    let kernels = [
        "128x96x32 stages=3 warps=8x1 cluster=2x1",
        "128x64x32 stages=3 warps=8x1 pingpong",
        "192x32x16 stages=2 warps=12x1 cluster=1x2",
        "64x16x64 stages=4 warps=4x1 cluster=1x1x2",
    ];
    test_each(
        LAYOUTS.into_iter().flat_map(|layouts| kernels.map(|kernel| (layouts, kernel))),
        |&(layouts, kernel)| {
            for (swap, in_registers) in [("", "A repacked"), ("swap", "B repacked")] {
                let case = Case::of_type(TF32, [260, 204, 164], layouts);
                let plan = case.kernel(&format!("wgmma tile={kernel} rs {swap}")).check(device)?;
                assert!(!plan.to_string().contains(in_registers), "{plan}");
            }
            Ok(())
        },
    );
}

#[test]
fn operands_are_rounded_on_blackwell() {
    for device in [Arch::Sm100a, Arch::Sm120a].map(strict) {
        test_each(layouts(), |case| check(&device, case));
    }
}
