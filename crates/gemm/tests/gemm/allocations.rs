//! Running a plan allocates nothing on the host. Only hardware shows it: the virtual GPU has its own needs.

mod gpu {
    use cute_gemm::DType::{BF16, E4M3, F32};
    use cute_gemm::{Arch, Role};
    use cute_runtime::testing::on_gpu;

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
                let mut call = || plan.run(&stream, trial.call()?, Some(workspace.as_slice_mut()));
                // The first call traces its epilogue, to compare it with the plan's.
                call()?;
                let mut outcome = Ok(());
                let counts = allocation_counter::measure(|| outcome = (0..100).try_for_each(|_| call()));
                outcome?;
                assert_eq!(counts.count_total, 0);
                trial.verify()
            });
        });
    }
}
