//! Deletes each barrier, wait, commit, arrival and fence of attention's kernels in turn. The strict virtual GPU must report every
//! such kernel.

use std::sync::Mutex;

use cute_nn::{Arch, Device, Error, runtime};
use cute_runtime::testing::mutation::{edit_modules, synchronizations, without};
use cute_runtime::testing::{strict_with, test_each};

use super::case::{Backward, CAUSAL, Case};
use crate::support::Outcome;

/// A mutant may run clean under this many schedules before it counts as unreported.
const SCHEDULES: u64 = 4;

const BLOCK_BARRIER: &str = "bar.sync 0;";
/// Shared memory is owned by an executing block (PTX ISA 5.1.7), so the last wait stays, although no thread would notice.
const LAST_WAIT: &str = "cp.async.wait_group 0;";

fn is_fault(error: &(dyn std::error::Error + 'static)) -> bool {
    let within = error
        .downcast_ref()
        .and_then(|error| if let Error::Runtime(error) = error { Some(error) } else { None });
    within.or(error.downcast_ref()).is_some_and(runtime::Error::is_kernel_fault)
}

/// Mutates each kernel named `name` that `run` loads. Each of `exempt` excuses one instruction, for a reason that the caller gives.
fn assert_deletions_are_reported(
    arch: Arch,
    name: &str,
    exempt: &[&str],
    run: impl Fn(&Device) -> Outcome + Sync,
) -> Outcome {
    let device = |seed| strict_with(arch, |options| options.sm_count(1).seed(seed).step_limit(4_000_000));
    let intact = device(0);
    run(&intact)?;
    let kernels: Vec<_> =
        intact.loaded_ptx().into_iter().filter(|ptx| ptx.contains(&format!(".entry {name}("))).collect();
    let mutants = (0..kernels.len())
        .flat_map(|kernel| (0..synchronizations(&kernels[kernel])).map(move |index| (kernel, index)));
    let exempt = Mutex::new(exempt.to_vec());
    test_each(mutants, |&(kernel, index)| {
        let (mutant, deleted) = without(&kernels[kernel], index);
        for seed in 0..SCHEDULES {
            let (device, original, mutant) = (device(seed), kernels[kernel].clone(), mutant.clone());
            edit_modules(&device, move |ptx| if ptx == original { mutant.clone() } else { ptx.to_owned() });
            if let Err(error) = run(&device) {
                return if is_fault(&*error) { Ok(()) } else { Err(error) };
            }
        }
        let mut exempt = exempt.lock().unwrap();
        let exemption = exempt.iter().position(|instruction| deleted.contains(instruction));
        exemption
            .map(|at| _ = exempt.remove(at))
            .ok_or(format!("nothing is reported without {deleted}").into())
    });
    Ok(())
}

/// Packed sequences are checked by a kernel before, which each of the others must wait for.
fn packed(dimension: usize, lengths: &[[usize; 2]]) -> Case {
    Case { is_packed: true, lengths: lengths.to_vec(), window: CAUSAL, ..Case::new(dimension, [0; 2]) }
}

#[test]
fn forward_with_wgmma() -> Outcome {
    let case = packed(8, &[[3, 3], [0, 0], [0, 0], [0, 0], [0, 0], [140, 650], [3, 3], [3, 3]]);
    let exempt = [
        // The set-up of each of four rings ends in a barrier, and the last would do.
        &[BLOCK_BARRIER; 3][..],
        // The counter's memset comes between this kernel and the one before.
        &["griddepcontrol.wait"],
        // In each loop, the fence of the first product also covers the second.
        &["wgmma.fence"; 2],
        // Ping-pong is only for speed, and the wait for the last values' stage implies that for the next keys'.
        &["mbarrier.try_wait"; 3],
        // The virtual GPU lets a shuffle order a warp's reads of the tile's number, but the PTX manual does not.
        &["bar.warp.sync"],
    ];
    assert_deletions_are_reported(Arch::Sm90a, "attention_wgmma", &exempt.concat(), |device| {
        case.check(device)
    })
}

#[test]
fn forward_with_mma_sync() -> Outcome {
    let case = Case { window: CAUSAL, ..Case::new(8, [100, 300]) };
    assert_deletions_are_reported(Arch::Sm80, "attention_mma", &[LAST_WAIT], |device| case.check(device))
}

#[test]
fn fused_backward() -> Outcome {
    let case = Case { heads: [2, 1], ..packed(8, &[[270, 300], [128, 70]]) };
    let exempt = [
        // The first ring's barrier, and the wait for the resident stage, which starts empty.
        &[BLOCK_BARRIER, "mbarrier.try_wait"][..],
        // In each of three loops the last three products follow each other, so one fence would do, and two could be one batch.
        &["wgmma.fence"; 6],
        &["wgmma.commit_group"; 3],
        // That fence also covers the next step's first products, in the loop that no block starts with.
        &["wgmma.fence"],
        // The slot's earlier accesses are TMA's too, but the PTX manual promises nothing across a release without this.
        &["fence.proxy.async.global"],
    ];
    assert_deletions_are_reported(Arch::Sm90a, "attention_backward_wgmma", &exempt.concat(), |device| {
        case.check(device)
    })
}

#[test]
fn split_backward_with_wgmma() -> Outcome {
    let case = Case { heads: [3, 1], backward: Backward::Split, ..packed(8, &[[330, 400]]) };
    let exempt = [
        // In each of the two kernels: the first ring's barrier, and the wait for the resident stage, which starts empty.
        &[BLOCK_BARRIER; 2][..],
        &["mbarrier.try_wait"; 2],
        // The keys' kernel reads nothing that the queries' writes.
        &["griddepcontrol.wait"],
        // In the queries' kernel, no load follows the last tiles' release. In each kernel, one fence follows another with no access between.
        &["mbarrier.arrive.shared", "wgmma.fence", "wgmma.fence"],
    ];
    assert_deletions_are_reported(Arch::Sm90a, "attention_backward_wgmma", &exempt.concat(), |device| {
        case.check(device)
    })
}

#[test]
fn backward_with_mma_sync() -> Outcome {
    let case = Case { heads: [2, 1], window: CAUSAL, ..Case::new(8, [300, 300]) };
    // The queries' kernel has one head, so no stage is filled again after its last barrier. The last commit is of a tile that is
    // fetched again, and never read.
    let exempt = [LAST_WAIT, LAST_WAIT, BLOCK_BARRIER, "cp.async.commit_group"];
    assert_deletions_are_reported(Arch::Sm80, "attention_backward_mma", &exempt, |device| case.check(device))
}

#[test]
fn decoding() -> Outcome {
    let case = Case::new(8, [1, 150]);
    assert_deletions_are_reported(Arch::Sm80, "attention_decode", &[LAST_WAIT], |device| {
        case.check_pages(device, 16)
    })?;
    // So many keys and dimensions give the merge two warps. A reduction's second barrier is for loops, and this one is in none.
    let case = Case::new(128, [1, 4200]);
    assert_deletions_are_reported(Arch::Sm80, "attention_merge", &[BLOCK_BARRIER], |device| {
        case.check_pages(device, 16)
    })
}
