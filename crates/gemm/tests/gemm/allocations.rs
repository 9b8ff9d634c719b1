//! Running a plan allocates nothing on the host. Only hardware shows it: the virtual GPU has its own needs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

/// `allocation-counter` has no `alloc_zeroed`, so under it each 4 GiB virtual buffer would be written in full.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

mod gpu {
    use cute_gemm::DType::{BF16, E4M3, F32};
    use cute_gemm::{Arch, Role};
    use cute_runtime::testing::on_gpu;

    use super::ALLOCATIONS;
    use crate::support::{Case, Fusion, Operand, Trial, test_each};

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn running_a_plan_allocates_nothing() {
        let plain = Case::new(BF16, BF16, [256, 256, 256]);
        let everything = Case::new(E4M3, BF16, [70, 72, 200])
            .with(Role::A, Operand::col_major(E4M3, [70, 200]))
            .with(Role::ScaleA, Operand::row_major(F32, [70, 2]))
            .with(Role::ScaleB, Operand::row_major(F32, [1, 72]))
            .plus(1.0)
            .grouped(&[30, 40])
            .fused(Fusion::Pairs)
            .with(Role::C, Operand::row_major(BF16, [1, 72]));
        let split = plain.clone().kernel("wgmma tile=64x64x64 stages=3 warps=4x1 splits=2");
        let cases = [plain.clone().arch(Arch::Sm80), split, plain.fused(Fusion::Scale), everything];
        on_gpu(|device| {
            test_each(cases, |case| {
                let (plan, mut trial) = (case.plan(device)?, Trial::new(device, case)?);
                let (stream, mut workspace) = (trial.stream.clone(), device.alloc(plan.workspace_bytes())?);
                // The first call traces its epilogue, to compare it with the plan's.
                plan.run(&stream, trial.call()?, Some(workspace.as_slice_mut()))?;
                let before = ALLOCATIONS.get();
                for _ in 0..100 {
                    plan.run(&stream, trial.call()?, Some(workspace.as_slice_mut()))?;
                }
                assert_eq!(ALLOCATIONS.get(), before);
                trial.verify()
            });
        });
    }
}
