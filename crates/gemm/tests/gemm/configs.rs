//! A forced kernel configuration either computes the right result or is refused with its reason.

use std::sync::atomic::{AtomicUsize, Ordering};

use cute_gemm::DType::{BF16, E2M1x2, E4M3, F32, F64, I8, TF32, UE4M3};
use cute_gemm::{Arch, Error, KernelConfig, Role};
use cute_runtime::testing::strict;
use fastrand::Rng;

use crate::support::{Case, Fusion, Operand, test_each};

#[test]
fn malformed_text_is_refused() {
    let texts = [
        ("", "it must start with `mma`, `wgmma`, `tma`, `tcgen05`, `direct` or `gemv`"),
        ("mma stages=3 warps=2x2", "`tile` is missing"),
        ("mma tile=64x64", "`tile` must be 3 positive numbers joined by `x`, not `64x64`"),
        ("wgmma stages=0", "`stages` must be a positive number, not `0`"),
        ("wgmma band=65536", "`band` must be a positive number, not `65536`"),
        ("mma swizzle=48", "`swizzle` must be 16, 32, 64 or 128"),
        (
            "mma tiles=1",
            "`tiles=1` is none of tile=, stages=, warps=, cluster=, swizzle=, band=, splits=, streamk=, prefetch=, room=, evict=a, evict=b, pingpong, swap, defer, narrow, rs and trim",
        ),
    ];
    for (text, reason) in texts {
        let error = text.parse::<KernelConfig>().unwrap_err();
        assert_eq!(error.to_string(), format!("bad kernel configuration `{text}`: {reason}"));
    }
}

#[test]
fn a_configuration_that_does_not_suit_is_refused() {
    let configs = [
        (F64, "wgmma tile=64x64x16 stages=3 warps=4x1", "there is no wgmma for f64 on sm_90a"),
        (BF16, "wgmma tile=64x64x64 stages=3 warps=2x2", "its warps must be 4x1, 8x1 or 12x1"),
        (BF16, "wgmma tile=64x64x64 stages=3 warps=4x1 pingpong", "ping-pong takes two warpgroups"),
        (BF16, "wgmma tile=384x160x64 stages=2 warps=12x1", "at most 128 registers of accumulators"),
        (BF16, "wgmma tile=64x64x64 stages=3 warps=4x1 cluster=2x1x2", "cannot also lie along M or N"),
        (BF16, "wgmma tile=64x64x64 stages=3 warps=4x1 cluster=1x1x3", "2, 4 or 8 blocks along K"),
        (
            BF16,
            "wgmma tile=64x128x16 stages=2 warps=4x1 cluster=1x1x2",
            "take 34816 bytes, and its stages have only 12288",
        ),
        (BF16, "wgmma tile=64x128x64 stages=3 warps=4x1 defer", "stores a 16-bit D with TMA can defer"),
        (
            BF16,
            "wgmma tile=64x40x64 stages=3 warps=4x1 room=256 swap",
            "must be one of [216, 224, 232, 240, 248, 256]",
        ),
        (BF16, "wgmma tile=64x40x64 stages=3 warps=4x1 room=64", "its D M-major"),
        (BF16, "mma tile=64x64x64 stages=3 warps=2x2 prefetch=2", "has no prefetch"),
        (BF16, "tma tile=64x64x64 stages=3 warps=2x2 defer", "only wgmma has"),
        (BF16, "tma tile=64x96x64 stages=3 warps=2x3", "up to 4 warps, or 8"),
        (BF16, "tcgen05 tile=128x64x64 stages=3 warps=4x1", "there is no tcgen05 for bf16 on sm_90a"),
        (BF16, "wgmma tile=64x64x64 stages=3 warps=8x1", "a multiple of 64 for each warpgroup"),
        (BF16, "wgmma tile=64x64x64 stages=1 warps=4x1", "at least 2 stages"),
        (BF16, "wgmma tile=64x64x64 stages=3 warps=4x1 cluster=5x33", "at most 8 blocks"),
        (BF16, "wgmma tile=256x256x64 stages=2 warps=8x1", "256 registers of accumulators"),
        (E4M3, "wgmma tile=64x64x64 stages=3 warps=4x1", "promoted every 128 products"),
        (BF16, "mma tile=64x64x64 stages=3 warps=2x2 cluster=2x1", "has no clusters"),
        (BF16, "mma tile=64x64x16 stages=3 warps=2x2", "K must be a multiple of 32"),
        (BF16, "mma tile=64x64x64 stages=1 warps=2x2", "at least 2 stages"),
        (BF16, "wgmma tile=64x64x64 stages=3 warps=4x1x2", "have warps along K"),
        (BF16, "mma tile=64x64x64 stages=3 warps=2x2x4", "two steps for each warp along K"),
        (BF16, "mma tile=64x64x64 stages=3 warps=2x2x2 streamk=4", "warps along K rule out"),
        (BF16, "mma tile=128x256x128 stages=2 warps=2x4x2", "its slices would take"),
        (BF16, "wgmma tile=64x64x64 stages=3 warps=4x1 rs", "only wgmma on tf32 has rs"),
        (BF16, "mma tile=64x64x64 stages=3 warps=2x2 streamk=3 splits=2", "stream-K rules out split-K"),
        (BF16, "mma tile=64x64x64 stages=3 warps=2x2 streamk=3000", "at most 2048 clusters"),
        (BF16, "mma tile=64x64x64 stages=3 warps=2x2 trim", "trim needs wgmma"),
        (BF16, "wgmma tile=64x16x64 stages=4 warps=4x1 cluster=4x1", "the tile's N must be a multiple of 32"),
        (BF16, "mma tile=16x32x64 stages=3 warps=2x1x2", "a multiple of 32x16, which its warps cover"),
        (cute_gemm::DType::F32, "mma tile=32x32x48 stages=3 warps=1x1x3 narrow", "for A, the threads copy"),
        (BF16, "wgmma tile=64x64x64 stages=3 warps=4x1 narrow", "only mma has narrow"),
        (BF16, "direct tile=16x8x32 warps=1x1 streamk=2", "only mma, wgmma and tma have stream-K"),
        (BF16, "direct tile=16x8x32 stages=2 warps=1x1", "no stages, swizzle or band"),
        (BF16, "direct tile=16x8x8 warps=1x1", "a multiple of [16, 8, 16]"),
        (BF16, "direct tile=16x8x32 warps=1x1x64", "at most 32 warps"),
        (BF16, "gemv tile=3x1x64 warps=1x1", "a multiple of [4, 1, 8]"),
        (BF16, "gemv tile=16x8x4096 warps=1x1", "elements of A and B"),
        (BF16, "mma tile=64x64x1024 stages=3 warps=2x2", "from 1 to 512"),
    ];
    let device = strict(Arch::Sm90a);
    for (dtype, config, reason) in configs {
        let message =
            Case::new(dtype, F32, [64, 64, 256]).kernel(config).plan(&device).unwrap_err().to_string();
        assert!(message.contains(reason), "{config}: {message}");
    }
}

#[test]
fn blackwell_refuses_what_it_does_not_have() {
    let (plain, fp4) = (Case::new(BF16, F32, [64; 3]), Case::new(E2M1x2, F32, [64; 3]).microscaled(UE4M3));
    let integers = Case::new(I8, F32, [64; 3]);
    let configs = [
        (
            Arch::Sm100a,
            &plain,
            "wgmma tile=64x64x64 stages=3 warps=4x1",
            "there is no wgmma for bf16 on sm_100a",
        ),
        (Arch::Sm100a, &plain, "tcgen05 tile=64x64x64 stages=3 warps=4x1", "the tile's M must be 128"),
        (Arch::Sm100a, &plain, "tcgen05 tile=128x64x64 stages=3 warps=8x1", "its warps must be 4x1"),
        (Arch::Sm100a, &plain, "tcgen05 tile=128x64x64 stages=3 warps=4x1 cluster=1x2", "2x1 for a pair"),
        (Arch::Sm100a, &fp4, "tcgen05 tile=128x64x128 stages=3 warps=4x1", "a multiple of [128, 128, 32]"),
        (
            Arch::Sm100a,
            &fp4,
            "tma tile=128x128x128 stages=2 warps=2x2",
            "no tma for microscaled e2m1x2 on sm_100a",
        ),
        (
            Arch::Sm103a,
            &integers,
            "tcgen05 tile=128x64x128 stages=3 warps=4x1",
            "no tcgen05 for i8 on sm_103a",
        ),
        (Arch::Sm120a, &plain, "tma tile=128x128x64 stages=4 warps=2x2", "101376"),
    ];
    for (arch, case, config, reason) in configs {
        let message = case.clone().kernel(config).plan(&strict(arch)).unwrap_err().to_string();
        assert!(message.contains(reason), "{config}: {message}");
    }
}

#[test]
fn a_tile_may_not_straddle_blocks_of_scales() {
    let case = Case::new(BF16, F32, [64, 256, 64]).with(Role::ScaleB, Operand::row_major(F32, [1, 2]));
    let refusal =
        case.kernel("wgmma tile=64x96x64 stages=3 warps=4x1").plan(&strict(Arch::Sm90a)).unwrap_err();
    assert!(refusal.to_string().ends_with("the parts of a tile must not straddle those"), "{refusal}");
}

/// A configuration near one that works, on a problem with some of everything.
fn odd_case(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let dtype = [BF16, BF16, BF16, TF32, F32, F64, I8, E4M3][rng.usize(..8)];
    let is_wgmma = !matches!(dtype, F32 | F64) && rng.bool();
    let depth = 128 / dtype.bytes();
    // The tile, the stages, the warps, the cluster and the band.
    let mut numbers =
        if is_wgmma { [64, 64, depth, 3, 4, 1, 1, 2, 2] } else { [64, 64, depth, 3, 2, 2, 1, 1, 2] };
    for _ in 0..rng.usize(1..=2) {
        let at = rng.usize(..9);
        let choices: &[usize] = if at < 3 {
            &[1, 4, 8, 16, 24, 32, 40, 48, 72, 96, 192, 264, 512]
        } else {
            &[1, 2, 3, 4, 5, 8, 16, 33]
        };
        numbers[at] = choices[rng.usize(..choices.len())];
    }
    let ([m, n, k, stages, down, across, rows, columns, band], swizzle) = (numbers, 16 << rng.u8(..4));
    let mainloop = if is_wgmma { "wgmma" } else { "mma" };
    let config = format!(
        "{mainloop} tile={m}x{n}x{k} stages={stages} warps={down}x{across} cluster={rows}x{columns} swizzle={swizzle} band={band}"
    );
    let fusion = [Fusion::None, Fusion::Pairs][rng.usize(..2)];
    let mut case = Case { seed, ..Case::new(dtype, BF16, [136, 80, 140]) }.fused(fusion);
    for role in [Role::A, Role::B, Role::D].into_iter().filter(|_| rng.bool()) {
        let (layout, [rows, columns, _]) =
            (case.operands[&role].layout, case.operands[&role].layout.extents());
        let turned = if role == Role::B { Operand::row_major } else { Operand::col_major };
        case = case.with(role, turned(layout.dtype(), [rows, columns]));
    }
    case.kernel(&config)
}

#[test]
fn odd_configurations_work_or_are_refused() {
    let (count, accepted) = (120, AtomicUsize::new(0));
    test_each((0..count as u64).map(odd_case), |case| {
        let device = strict(Arch::Sm90a);
        match case.plan(&device) {
            Err(Error::Config { .. } | Error::Generate(_)) => Ok(()),
            _ => case.check(&device).map(|_| _ = accepted.fetch_add(1, Ordering::Relaxed)),
        }
    });
    let accepted = accepted.into_inner();
    assert!(count / 5 < accepted && accepted < count * 4 / 5, "{accepted} of {count} were accepted");
}
