//! The `mma` mainloop reads unaligned operands a word or an element at a time, with no repack.

use cute_gemm::DType::{BF16, E4M3, F32, F64, TF32};
use cute_gemm::{Arch, Device, Role};
use cute_runtime::test_on_devices;
use cute_runtime::testing::strict;

use crate::support::{Case, LAYOUTS, Operand, Outcome, TYPES, check_all, test_each};

test_on_devices! {
    strict(Arch::Sm90a) => each_type_and_layout_is_read_in_place, any_strides_and_groups_are_read, each_f64_instruction_is_exact;
}

fn each_type_and_layout_is_read_in_place(device: &Device) {
    let cases = TYPES.into_iter().flat_map(|dtype| {
        // In the second shape only the operands that are contiguous along M or N are aligned. The third has whole words.
        let shapes = [([37, 67, 421], 2), ([48, 80, 263], 3), ([36, 68, 140], 4)];
        let shapes = LAYOUTS.into_iter().flat_map(move |layouts| shapes.map(|shape| (shape, layouts)));
        shapes.map(move |((extents, stages), layouts)| {
            let kernel = format!("mma tile=32x64x{} stages={stages} warps=2x2 narrow", 128 / dtype.bytes());
            Case::of_type(dtype, extents, layouts).kernel(&kernel)
        })
    });
    test_each(cases, |case| {
        case.check(device).map(|plan| assert_eq!((plan.functions().count(), plan.workspace_bytes()), (1, 0)))
    });
}

#[test]
fn whole_words_go_by_cp_async_and_unaligned_results_through_shared_memory() -> Outcome {
    let profile = |extents| -> Outcome<_> {
        let device = strict(Arch::Sm90a);
        let plan = Case::new(BF16, F32, extents)
            .kernel("mma tile=64x64x32 stages=3 warps=2x2 narrow")
            .check(&device)?;
        Ok((plan.blueprint().ptx()?, device.take_reports().remove(0).profile.total))
    };
    let [(in_words, _), (by_elements, unaligned)] = [profile([64, 64, 66])?, profile([64, 63, 65])?];
    assert!(in_words.contains("cp.async.ca") && !by_elements.contains("cp.async.ca"));
    // A row of 63 results lies in at most 9 sectors, and two stores share one of them.
    assert!(unaligned.global_store_sectors <= 64 * 10, "{unaligned:?}");
    Ok(())
}

fn any_strides_and_groups_are_read(device: &Device) {
    let cases = [BF16, F32, E4M3].into_iter().flat_map(|dtype| {
        let plain = Case::new(dtype, F32, [72, 40, 300]);
        let cases = [
            (plain.clone().with(Role::A, Operand::strided(dtype, [72, 300], [-900, 3]).starting_at(1)), ""),
            (plain.clone().with(Role::B, Operand::strided(dtype, [300, 40], [1, 0])), "cluster=1x1x2"),
            (plain.clone().with(Role::B, Operand::row_major(dtype, [300, 40]).starting_at(1)), "streamk=4"),
            (plain.with(Role::A, Operand::col_major(dtype, [72, 300])).grouped(&[3, 0, 69]), ""),
        ];
        cases.map(|(case, rest)| {
            case.kernel(&format!("mma tile=32x32x{} stages=2 warps=2x2 narrow {rest}", 128 / dtype.bytes()))
        })
    });
    check_all(device, cases);
}

fn each_f64_instruction_is_exact(device: &Device) {
    let kernels = [
        ("128x128x16 warps=2x4", "m16n8k4"),
        ("96x128x16 warps=2x4", "m16n8k8"),
        ("128x64x32 warps=4x2", "m16n8k16"),
    ];
    test_each(
        kernels.into_iter().flat_map(|kernel| LAYOUTS.map(|layouts| (kernel, layouts))),
        |&((tile, instruction), layouts)| {
            let plan = Case::of_type(F64, [130, 70, 50], layouts)
                .kernel(&format!("mma tile={tile} stages=3"))
                .check(device)?;
            assert!(plan.blueprint().ptx()?.contains(instruction));
            Ok(())
        },
    );
}

#[test]
fn fragments_without_ldmatrix_have_no_bank_conflicts() {
    test_each(
        [F64, TF32].into_iter().flat_map(|dtype| LAYOUTS.map(|layouts| (dtype, layouts))),
        |&(dtype, layouts)| {
            let (device, kernel) =
                (strict(Arch::Sm90a), format!("mma tile=64x64x{} stages=3 warps=2x2", 128 / dtype.bytes()));
            Case::of_type(dtype, [64; 3], layouts).kernel(&kernel).check(&device)?;
            let [report] = &device.take_reports()[..] else { panic!("nothing needs repacking") };
            assert_eq!(report.profile.total.bank_conflicts(), 0, "{}", report.profile);
            Ok(())
        },
    );
}
