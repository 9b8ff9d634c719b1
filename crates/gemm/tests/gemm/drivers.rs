//! Each kernel needs the driver that `docs/hardware.md` says, and no newer one.

use cute_gemm::DType::{BF16, E4M3, E5M2, F32, F64, I8, I32, TF32, UE8M0};
use cute_gemm::{Arch, Blueprint, DeviceFacts, Error};
use cute_runtime::Version;

use crate::support::{Case, Outcome, test_each};

fn blueprint(arch: Arch, driver: Version, case: &Case) -> cute_gemm::Result<Blueprint> {
    let mut facts = DeviceFacts::typical(arch);
    facts.driver_version = Some(driver);
    Blueprint::new(&facts, &case.problem(), case.options)
}

fn product(input: cute_gemm::DType, output: cute_gemm::DType) -> Case {
    Case::new(input, output, [64, 64, 128])
}

#[test]
fn each_kernel_declares_a_ptx_version_that_its_oldest_driver_reads() {
    // Each with the CUDA version, and the newest PTX that it reads.
    let (cuda_12_0, cuda_12_1, cuda_12_4) =
        ((Version(12, 0), "8.0"), (Version(12, 1), "8.1"), (Version(12, 4), "8.4"));
    let (cuda_12_8, cuda_12_9) = ((Version(12, 8), "8.7"), (Version(12, 9), "8.8"));
    let mut cases = vec![
        (Arch::Sm89, product(E4M3, BF16), cuda_12_4),
        (Arch::Sm89, product(BF16, E5M2), cuda_12_1),
        (Arch::Sm90a, product(E4M3, E4M3), cuda_12_0),
        (Arch::Sm90a, product(E4M3, BF16).kernel("tma tile=64x64x128 stages=2 warps=2x2"), cuda_12_4),
        (
            Arch::Sm90a,
            product(BF16, BF16).kernel("wgmma tile=64x64x64 stages=4 warps=4x1 cluster=1x1x2"),
            cuda_12_0,
        ),
        (Arch::Sm100a, product(E4M3, BF16).microscaled(UE8M0), cuda_12_8),
        (Arch::Sm120a, product(E4M3, BF16).microscaled(UE8M0), cuda_12_8),
    ];
    for &arch in Arch::ALL {
        let oldest = match arch {
            Arch::Sm103a => cuda_12_9,
            Arch::Sm100a | Arch::Sm120a => cuda_12_8,
            _ => cuda_12_0,
        };
        let types = [(BF16, BF16), (TF32, F32), (F64, F64), (I8, I32)];
        cases.extend(types.map(|(input, output)| (arch, product(input, output), oldest)));
    }
    test_each(cases, |(arch, case, (driver, newest))| {
        let ptx = blueprint(*arch, *driver, case)?.ptx()?;
        let declared = ptx.lines().find_map(|line| line.strip_prefix(".version ")).ok_or("no version")?;
        assert!(declared <= *newest, "{declared}");
        Ok(())
    });
}

#[test]
fn fp8_that_the_driver_does_not_know_is_refused_by_name() -> Outcome {
    let error = blueprint(Arch::Sm89, Version(12, 3), &product(E4M3, BF16)).unwrap_err();
    let expected = "A is e4m3, which on sm_89 needs a driver for CUDA 12.4, not 12.3; update the driver";
    assert_eq!(error.to_string(), expected);
    let error = blueprint(Arch::Sm89, Version(12, 0), &product(BF16, E5M2)).unwrap_err();
    assert!(matches!(error, Error::TypeNotInDriver { needed: Version(12, 1), .. }), "{error}");
    Ok(())
}
