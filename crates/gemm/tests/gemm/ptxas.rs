//! The kernels that the planner picks assemble without a spill or a warning, with the oldest ptxas and the newest.

use std::collections::HashMap;

use cute_gemm::DType::{BF16, E2M1x2, E4M3, E5M2, F16, F32, F64, I8, I32, TF32, UE4M3, UE8M0};
use cute_gemm::{Arch, Blueprint, DType, DeviceFacts, Role};
use cute_runtime::testing;

use crate::support::{Case, Fusion, LAYOUTS, Operand, Outcome, Weights, test_each};

const SIDE: usize = 4096;
const FAMILIES: [Arch; 4] = [Arch::Sm89, Arch::Sm90a, Arch::Sm100a, Arch::Sm120a];

fn assemble(&(arch, ref case): &(Arch, Case)) -> Outcome {
    let blueprint = Blueprint::new(&DeviceFacts::typical(arch), &case.problem(), case.options)?;
    // ptxas 12.0 serialises a `wgmma` whose A is filled while another is in flight, as docs/hardware.md says.
    let oldest = if blueprint.kernel().a_in_registers { ".version 8.1" } else { ".version 8.0" };
    Ok(has_no_spill(&blueprint.ptx()?.replace(".version 8.0", oldest))
        .map_err(|error| format!("{blueprint}: {error}"))?)
}

fn has_no_spill(ptx: &str) -> Outcome {
    for log in testing::assemble(ptx, &[])? {
        let frames: Vec<&str> =
            log.lines().filter(|line| line.contains("spill stores")).map(str::trim).collect();
        let is_empty =
            |&frame: &&str| frame == "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads";
        if frames.is_empty() || !frames.iter().all(is_empty) {
            return Err(log.into());
        }
    }
    Ok(())
}

fn large(input: DType, output: DType) -> Case {
    Case::new(input, output, [SIDE; 3])
}

fn assemble_in_each_family(cases: impl IntoIterator<Item = Case>) {
    test_each(cases.into_iter().flat_map(|case| FAMILIES.map(|arch| (arch, case.clone()))), assemble);
}

#[test]
#[ignore = "needs ptxas"]
fn every_type() {
    let types =
        [(F16, F16), (BF16, F32), (TF32, F32), (F32, F32), (F64, F64), (I8, I32), (E4M3, BF16), (E5M2, F32)];
    let fast = Case { fast_accumulation: true, ..large(E4M3, F16) };
    assemble_in_each_family(types.map(|(input, output)| large(input, output)).into_iter().chain([fast]));
}

#[test]
#[ignore = "needs ptxas"]
fn sums_past_i32() {
    let deep = |output| Case::new(I8, output, [SIDE, SIDE, 1 << 18]);
    assemble_in_each_family([deep(I32), deep(F32).grouped(&[0; 8])]);
}

#[test]
#[ignore = "needs ptxas"]
fn every_schedule_of_wgmma() {
    let schedules = [
        "128x256x64 stages=4 warps=8x1 cluster=2x1",
        "128x192x64 stages=4 warps=8x1 defer",
        "128x208x64 stages=4 warps=8x1 pingpong",
        "192x192x64 stages=3 warps=12x1",
        "128x96x64 stages=4 warps=8x1 room=112 swap",
        "64x128x64 stages=4 warps=4x1 cluster=1x1x4",
        "128x128x64 stages=4 warps=8x1 splits=3",
    ];
    let case = |schedule| (Arch::Sm90a, large(BF16, BF16).kernel(&format!("wgmma tile={schedule}")));
    test_each(schedules.map(case), assemble);
}

#[test]
#[ignore = "needs ptxas"]
fn every_target() {
    let cases = [
        large(BF16, BF16),
        large(I8, I32),
        large(TF32, F32).kernel("mma tile=128x128x32 stages=3 warps=2x4"),
        large(BF16, BF16).kernel("mma tile=128x128x64 stages=3 warps=2x4"),
    ];
    test_each(Arch::ALL.iter().flat_map(|&arch| cases.clone().map(|case| (arch, case))), assemble);
}

#[test]
#[ignore = "needs ptxas"]
fn every_microscaled_format() {
    let formats = [(E4M3, UE8M0), (E2M1x2, UE8M0), (E2M1x2, UE4M3)];
    let cases = formats.map(|(element, scale)| large(element, BF16).microscaled(scale));
    let fused = large(E2M1x2, BF16).grouped(&[0; 8]).microscaled(UE4M3).fused(Fusion::Swiglu);
    let on = |arch| cases.iter().chain([&fused]).map(move |case| (arch, case.clone())).collect::<Vec<_>>();
    test_each([Arch::Sm100a, Arch::Sm103a, Arch::Sm120a].into_iter().flat_map(on), assemble);
}

#[test]
#[ignore = "needs ptxas"]
fn every_layout() {
    let transposed = |dtype, roles: &[Role]| {
        let turn = |case: Case, &role| case.clone().with(role, case.operands[&role].transposed());
        roles.iter().fold(large(dtype, dtype).plus(1.0), turn)
    };
    let odd = Operand::strided(BF16, [SIDE - 1; 2], [SIDE as i64 - 1, 1]);
    assemble_in_each_family([
        transposed(BF16, &[]),
        transposed(BF16, &[Role::B]),
        transposed(BF16, &[Role::A, Role::B, Role::C, Role::D]),
        transposed(F32, &[Role::A, Role::B]),
        Case::new(BF16, BF16, [SIDE - 1; 3]),
        Case::of(odd, odd, odd),
        Case::new(BF16, BF16, [16, SIDE, SIDE]),
        Case::new(BF16, BF16, [128, 128, 16 * SIDE]),
        large(BF16, BF16).batched(3),
        large(BF16, BF16).grouped(&[0; 8]),
    ]);
}

#[test]
#[ignore = "needs ptxas"]
fn every_ready_made_epilogue() {
    let in_bf16 = [Fusion::BiasRelu, Fusion::BiasGelu, Fusion::Silu, Fusion::Residual, Fusion::Swiglu];
    let to_fp8 = large(BF16, E4M3).fused(Fusion::Scale);
    assemble_in_each_family(
        in_bf16.map(|fusion| large(BF16, BF16).fused(fusion)).into_iter().chain([to_fp8]),
    );
}

#[test]
#[ignore = "needs ptxas"]
fn every_granularity_of_scales() {
    let (blocks, scales) = (SIDE / 128, |extents| Operand::row_major(F32, extents));
    let scaled = |input, [a, b]: [_; 2]| {
        large(input, BF16).with(Role::ScaleA, scales(a)).with(Role::ScaleB, scales(b))
    };
    assemble_in_each_family([
        scaled(E4M3, [[1, 1], [1, 1]]),
        scaled(E4M3, [[SIDE, 1], [1, SIDE]]),
        scaled(E4M3, [[SIDE, blocks], [blocks, blocks]]),
        scaled(E4M3, [[SIDE, blocks], [blocks, SIDE]]),
        scaled(I8, [[SIDE, 1], [1, SIDE]]),
    ]);
}

#[test]
#[ignore = "needs ptxas"]
fn every_kernel_of_a_sweep_of_m() {
    let kinds: [fn(usize) -> Case; 7] = [
        |m| Case::new(BF16, BF16, [m, 2304, SIDE]),
        |m| Case::new(BF16, BF16, [m, 3072, 768]).fused(Fusion::BiasGelu),
        |m| Case::new(BF16, BF16, [m, 6144, 1024]).fused(Fusion::Swiglu),
        |m| Case::new(BF16, F32, [m, 1001, SIDE]).plus(1.0),
        |m| {
            Case::new(BF16, BF16, [m, SIDE, SIDE])
                .plus(1.0)
                .with(Role::C, Operand::col_major(BF16, [m, SIDE]))
        },
        |m| Case::new(E4M3, BF16, [m, 7168, 2048]),
        |m| Case::new(BF16, BF16, [8 * m, 2048, 1408]).grouped(&[0; 8]),
    ];
    let mut cases = HashMap::new();
    for facts in [Arch::Sm90a, Arch::Sm100a, Arch::Sm120a].map(DeviceFacts::typical) {
        for (kind, m) in (0..kinds.len()).flat_map(|kind| (8..=8192).step_by(8).map(move |m| (kind, m))) {
            let case = kinds[kind](m);
            let mut kernel = Blueprint::new(&facts, &case.problem(), case.options).unwrap().kernel();
            (kernel.splits, kernel.prefetch) = (kernel.splits.min(2), 0);
            kernel.tile[1] = kernel.room.unwrap_or(kernel.tile[1]);
            cases.insert((kind, kernel), (facts.arch, case));
        }
    }
    test_each(cases.into_values(), assemble);
}

#[test]
#[ignore = "needs ptxas"]
fn small_and_thin_problems() {
    let shapes = [[1, 4096, 4096], [4, 5027, 769], [1, 1, 400_000], [101, 103, 107]];
    let cases = [BF16, F32, F64, I8, E4M3].into_iter().flat_map(|dtype| {
        shapes.into_iter().zip(LAYOUTS).map(move |(extents, layouts)| Case::of_type(dtype, extents, layouts))
    });
    test_each(cases.flat_map(|case| [Arch::Sm89, Arch::Sm90a].map(|arch| (arch, case.clone()))), assemble);
}

#[test]
#[ignore = "needs ptxas"]
fn stream_k_narrow_loads_and_block_scales() {
    let block_scaled = |m| {
        Case::new(E4M3, BF16, [m, SIDE, SIDE])
            .with(Role::ScaleA, Operand::row_major(F32, [m, SIDE / 128]))
            .with(Role::ScaleB, Operand::row_major(F32, [SIDE / 128; 2]))
    };
    let cases = [
        large(BF16, BF16).kernel("wgmma tile=128x128x64 stages=4 warps=8x1 streamk=132"),
        large(BF16, BF16).kernel("mma tile=128x128x64 stages=4 warps=2x4 streamk=132"),
        Case::new(BF16, BF16, [SIDE - 1; 3]).kernel("mma tile=128x64x32 stages=2 warps=2x2 narrow"),
        block_scaled(16),
        block_scaled(512),
        block_scaled(SIDE),
        block_scaled(512).with(Role::ScaleA, Operand::col_major(F32, [512, SIDE / 128])),
        block_scaled(SIDE).with(Role::ScaleA, Operand::col_major(F32, [SIDE, SIDE / 128])),
        Case::of_type(F32, [41, 21860, 1323], [true; 2])
            .kernel("mma tile=32x256x16 stages=4 warps=1x4 splits=2"),
        large(F32, F32).kernel("mma tile=64x48x32 stages=4 warps=1x1x4 narrow cluster=1x1x2"),
    ];
    test_each(cases.map(|case| (Arch::Sm90a, case)), assemble);
}

#[test]
#[ignore = "needs ptxas"]
fn trimmed_edges() {
    let forced = crate::trim::cases()
        .into_iter()
        .map(|(case, kernel)| case.kernel(&format!("wgmma {kernel} stages=3 trim")));
    let planned = [82, 520, 1100, 4000].map(|m| Case::new(BF16, BF16, [m, SIDE, SIDE]));
    test_each(forced.chain(planned).map(|case| (Arch::Sm90a, case)), assemble);
}

#[test]
#[ignore = "needs ptxas"]
fn gathers_groups_along_k_and_fp8_outputs() {
    let gathered = |case: Case| {
        let source = case.operands[&Role::A];
        case.gathered(source, vec![0; SIDE]).grouped(&[0; 8])
    };
    let blocks = |rows| Operand::row_major(F32, [rows, SIDE / 128]);
    let along_k = Case::of_type(BF16, [SIDE; 3], [false, true]).grouped_along_k(&[0; 8]);
    assemble_in_each_family([
        gathered(large(BF16, BF16).fused(Fusion::Swiglu)),
        gathered(large(E4M3, BF16).with(Role::ScaleA, blocks(SIDE)).with(Role::ScaleB, blocks(SIDE / 128))),
        along_k,
        large(BF16, E4M3).with(Role::ScaleD, blocks(SIDE)),
        large(E4M3, E4M3)
            .fused(Fusion::Swiglu)
            .with(Role::ScaleD, Operand::row_major(F32, [SIDE, SIDE / 256])),
    ]);
}

#[test]
#[ignore = "needs ptxas"]
fn quantised_weights() {
    let formats = [
        Weights { has_zeros: true, ..Weights::new(DType::I4, 128) },
        Weights::new(I8, 32),
        Weights::new(E4M3, usize::MAX),
    ];
    let shapes = [1, 16, 64, 200, 8192].into_iter().zip(formats.into_iter().cycle());
    let cases = shapes
        .map(|(m, weights)| Case::new(BF16, BF16, [m, 1024, 512]).fused(Fusion::Swiglu).quantized(weights));
    for (arch, case) in
        cases.flat_map(|case| [Arch::Sm80, Arch::Sm90a, Arch::Sm120a].map(|arch| (arch, case.clone())))
    {
        let blueprint = Blueprint::new(&DeviceFacts::typical(arch), &case.problem(), case.options).unwrap();
        // ptxas 12.0 serialises a `wgmma` whose A is filled while another is in flight, as docs/hardware.md says.
        has_no_spill(&blueprint.ptx().unwrap().replace(".version 8.0", ".version 8.1"))
            .unwrap_or_else(|error| panic!("{blueprint}: {error}"));
    }
}
