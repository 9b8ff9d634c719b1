//! What the planner chooses, how few kernels that takes, and fitting its rates.

use std::collections::HashSet;

use cute_gemm::DType::{BF16, F16, F32, F64, I8, TF32};
use cute_gemm::tuner::Fit;
use cute_gemm::{
    Arch, Blueprint, DeviceFacts, KernelConfig, Mainloop, MatLayout, Options, Rates, precompile,
    precompile_weights,
};
use cute_runtime::testing::strict;

use crate::support::{Case, LAYOUTS, Outcome, TYPES, test_each};

const ARCHES: [Arch; 4] = [Arch::Sm89, Arch::Sm90a, Arch::Sm100a, Arch::Sm120a];

fn planned(arch: Arch, case: &Case) -> Outcome<Blueprint> {
    Ok(Blueprint::new(&DeviceFacts::typical(arch), &case.problem(), case.options)?)
}

fn repacks(blueprint: &Blueprint) -> bool {
    blueprint.to_string().contains("repacked")
}

#[test]
fn no_gemv_or_dot_product_repacks_its_large_operand() {
    let shapes = [[1, 4096, 4096], [1, 50257, 769], [4099, 1, 4097], [1, 1, 4_000_001], [4, 50257, 768]];
    test_each(ARCHES.into_iter().flat_map(|arch| TYPES.map(|dtype| (arch, dtype))), |&(arch, dtype)| {
        for (extents, layouts) in
            shapes.into_iter().flat_map(|extents| LAYOUTS.map(|layouts| (extents, layouts)))
        {
            let blueprint = planned(arch, &Case::of_type(dtype, extents, layouts))?;
            let large = if extents[0] > extents[1] { "A repacked" } else { "B repacked" };
            assert!(!blueprint.to_string().contains(large), "{extents:?} {layouts:?}: {blueprint}");
        }
        Ok(())
    });
}

#[test]
fn a_dot_product_occupies_most_sms() -> Outcome {
    let kernel = planned(Arch::Sm90a, &Case::new(F32, F32, [1, 1, 4_000_000]))?.kernel();
    assert!(kernel.mainloop == Mainloop::Gemv && kernel.splits * kernel.cluster[2] >= 100, "{kernel}");
    Ok(())
}

#[test]
fn a_small_unaligned_problem_is_one_launch_and_a_large_one_is_repacked() -> Outcome {
    for arch in ARCHES {
        assert_eq!(planned(arch, &Case::of_type(F16, [101, 103, 107], LAYOUTS[1]))?.workspace_bytes(), 0);
    }
    assert!(repacks(&planned(Arch::Sm90a, &Case::of_type(F16, [4095, 4097, 4093], LAYOUTS[1]))?));
    Ok(())
}

#[test]
fn a_partial_wave_of_large_tiles_is_avoided() -> Outcome {
    for (dtype, extents) in
        [(F32, [1536; 3]), (F64, [1536; 3]), (TF32, [1536, 1536, 8192]), (BF16, [520, 1536, 8960])]
    {
        let kernel = planned(Arch::Sm90a, &Case::of_type(dtype, extents, LAYOUTS[0]))?.kernel();
        let [m, n] = if kernel.swapped { [extents[1], extents[0]] } else { [extents[0], extents[1]] };
        let tiles = m.div_ceil(kernel.tile[0].into()) * n.div_ceil(kernel.tile[1].into());
        let blocks =
            kernel.stream_k.map_or(tiles * usize::from(kernel.splits * kernel.cluster[2]), usize::from);
        assert!(blocks as f64 / blocks.next_multiple_of(132) as f64 > 0.7, "{kernel}");
    }
    Ok(())
}

#[test]
fn an_operand_that_every_block_reads_is_multicast_if_its_rows_straddle_cache_lines() -> Outcome {
    for extents in [[132, 7176, 2552], [12158, 136, 1592]] {
        let kernel = planned(Arch::Sm90a, &Case::new(BF16, BF16, extents))?.kernel();
        assert!(kernel.cluster[0] * kernel.cluster[1] > 1, "{kernel}");
    }
    Ok(())
}

/// Their slices depend on the type, the layouts and the tile's K, in more ways than random problems reach.
#[test]
fn every_kernel_that_multicasts_or_slices_k_can_be_generated() {
    let facts = DeviceFacts::typical(Arch::Sm90a);
    let shapes = [[12856, 24, 8], [12856, 80, 16], [104, 8928, 144], [56, 5752, 24], [1000, 200, 1272]];
    let problems = [BF16, I8, TF32, F32].into_iter().flat_map(|dtype| {
        let layouts = move |extents| [LAYOUTS[0], LAYOUTS[2]].map(|layouts| (dtype, extents, layouts));
        shapes.into_iter().flat_map(layouts)
    });
    test_each(problems, |&(dtype, extents, layouts)| {
        let case = Case::of_type(dtype, extents, layouts);
        for kernel in Fit::worth_timing(&facts, &case.problem(), case.options, usize::MAX)? {
            let is_sliced = kernel.mainloop == Mainloop::MmaSync && kernel.warps_along_k > 1;
            let is_whole = kernel.splits * kernel.cluster[2] == 1;
            if is_whole && (kernel.cluster[0] * kernel.cluster[1] > 1 || is_sliced && layouts == LAYOUTS[0]) {
                let blueprint = Blueprint::new(&facts, &case.problem(), case.options.kernel(kernel))?;
                blueprint.ptx().map_err(|error| format!("{kernel}: {error}"))?;
            }
        }
        Ok(())
    });
}

#[test]
fn only_a_weight_that_streams_past_l2_is_evicted_first() -> Outcome {
    let evicted = |extents| -> Outcome<_> {
        let kernel = planned(Arch::Sm90a, &Case::new(BF16, BF16, extents))?.kernel();
        Ok([0, 1].map(|side| kernel.evicts_first[side ^ usize::from(kernel.swapped)]))
    };
    assert_eq!(evicted([16, 28672, 4096])?, [false, true]);
    assert_eq!([evicted([16, 4096, 4096])?, evicted([4096, 28672, 4096])?], [[false; 2]; 2]);
    Ok(())
}

#[test]
fn a_large_transposed_tf32_operand_is_not_repacked() -> Outcome {
    for (extents, layouts) in [([7816, 1008, 1976], [false; 2]), ([1008, 7816, 1976], [true; 2])] {
        let blueprint = planned(Arch::Sm90a, &Case::of_type(TF32, extents, layouts))?;
        assert!(!repacks(&blueprint), "{blueprint}");
    }
    Ok(())
}

/// ptxas calls a subroutine for one. That is slow, and beside spills ptxas 13.0 has let it overwrite a pointer of its caller.
#[test]
fn no_kernel_divides_in_64_bits() {
    let shapes = [[41, 2186, 1323], [1027, 1031, 1033], [1, 4099, 4097], [512; 3]];
    test_each(ARCHES.into_iter().flat_map(|arch| TYPES.map(|dtype| (arch, dtype))), |&(arch, dtype)| {
        for (extents, layouts) in shapes.into_iter().zip(LAYOUTS) {
            let blueprint = planned(arch, &Case::of_type(dtype, extents, layouts))?;
            let ptx = blueprint.ptx()?;
            assert!(
                !["div.s64", "div.u64", "rem.s64", "rem.u64"].iter().any(|name| ptx.contains(name)),
                "{blueprint}"
            );
        }
        Ok(())
    });
}

#[test]
fn nearby_n_and_k_share_kernels() {
    let products: [fn(usize) -> Case; 4] = [
        |length| Case::new(BF16, BF16, [length, length, 128]).batched(8),
        |length| Case::of_type(BF16, [length, 128, length], LAYOUTS[1]).batched(8),
        |length| Case::new(BF16, BF16, [512, length, 4096]),
        |length| Case::of_type(BF16, [768, 3072, length], LAYOUTS[2]),
    ];
    test_each(products.into_iter().enumerate(), |(_, product)| {
        let kernels = precompile(
            &strict(Arch::Sm90a),
            (256..=4096).step_by(8).map(|length| product(length).problem()),
        )?
        .kernels();
        assert!(kernels <= 24, "{kernels} kernels");
        Ok(())
    });
}

#[test]
fn after_precompiling_no_call_compiles() -> Outcome {
    let (device, [n, k]) = (strict(Arch::Sm90a), [1024, 512]);
    let compiled = precompile_weights(&device, &[MatLayout::col_major(BF16, k, n); 2], 100)?;
    let (loaded, mut used) = (device.loaded_ptx(), HashSet::new());
    for m in 1..=100 {
        used.extend(Case::new(BF16, BF16, [m, n, k]).plan(&device)?.functions().map(std::ptr::from_ref));
    }
    assert_eq!((device.loaded_ptx(), used.len()), (loaded, compiled.kernels()));
    Ok(())
}

#[test]
fn rates_decide_the_choice() -> Outcome {
    let case = Case::new(BF16, BF16, [256; 3]);
    for (rates, expected) in [("tma_prologue = 1e6", Mainloop::Direct), ("load = 1e6", Mainloop::Wgmma)] {
        let case = Case { options: Options::default().rates(rates.parse()?), ..case.clone() };
        assert_eq!(planned(Arch::Sm90a, &case)?.kernel().mainloop, expected);
    }
    Ok(())
}

/// On a made-up GPU whose dependent launches are very slow, a fit must stop splitting K through the workspace.
#[test]
fn a_fit_learns_from_its_trials() -> Outcome {
    let (facts, mut fit) = (DeviceFacts::typical(Arch::Sm90a), Fit::default());
    let cases = [64, 96, 128, 192].map(|side| Case::new(BF16, BF16, [side, side, 32768]));
    let seconds =
        |kernel: &KernelConfig| if kernel.splits > 1 || kernel.stream_k.is_some() { 1e-3 } else { 6e-5 };
    for case in &cases {
        assert!(planned(Arch::Sm90a, case)?.kernel().splits > 1);
        let kernels = Fit::worth_timing(&facts, &case.problem(), case.options, 24)?;
        assert_eq!(
            fit.add(
                &facts,
                &case.problem(),
                case.options,
                kernels.iter().map(|kernel| (*kernel, seconds(kernel)))
            )?,
            24
        );
    }
    let (before, after) = (Rates::of(Arch::Sm90a), fit.rates(Rates::of(Arch::Sm90a)));
    assert!(fit.quality(&before).regret > 10.0 && fit.quality(&after).regret == 1.0);
    for case in cases {
        assert_eq!(
            planned(Arch::Sm90a, &Case { options: case.options.rates(after), ..case })?.kernel().splits,
            1
        );
    }
    Ok(())
}

#[test]
fn where_trials_disagree_a_fit_follows_the_heavier() -> Outcome {
    let (facts, case) = (DeviceFacts::typical(Arch::Sm90a), Case::new(BF16, BF16, [128, 128, 8192]));
    let kernels: [KernelConfig; 2] = [
        "wgmma tile=64x32x128 stages=8 warps=4x1 splits=16".parse()?,
        "wgmma tile=64x16x128 stages=8 warps=4x1 cluster=1x1x4".parse()?,
    ];
    let timed = |seconds: [f64; 2]| -> Outcome<Fit> {
        let mut fit = Fit::default();
        fit.add(&facts, &case.problem(), case.options, kernels.into_iter().zip(seconds))?;
        Ok(fit)
    };
    let [first_wins, second_wins] = [timed([6e-6, 7e-6])?, timed([7e-6, 6e-6])?];
    for (light, heavy) in [(&first_wins, &second_wins), (&second_wins, &first_wins)] {
        let mut both = light.clone();
        both.merge(heavy.clone(), 4);
        assert_eq!(heavy.quality(&both.rates(Rates::of(Arch::Sm90a))).regret, 1.0);
    }
    Ok(())
}
