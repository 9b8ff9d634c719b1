//! `cute gemm` and `cute ptx`.

use std::{fs, path::Path};

use cute_check::Scalar;
use cute_runtime::{
    DType,
    files::{HostTensor, OutputFile, TensorFile},
};
use tempfile::{TempDir, tempdir};

use crate::shell::{cute, fails, succeeds};

fn tensor(dtype: DType, shape: &[usize], values: &[f64]) -> HostTensor {
    let bytes = Scalar::named(dtype.name()).unwrap().encode(values.iter().copied());
    HostTensor::new(dtype, shape.to_vec(), bytes).unwrap()
}

/// A folder whose file `in` has a 2×3 `a` and a 3×2 `b`, with the product [-4, 5; -10, 11], and these besides.
fn folder_with(dtype: DType, others: &[(&str, HostTensor)]) -> TempDir {
    let mut file = TensorFile::default();
    let a = tensor(dtype, &[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let b = tensor(dtype, &[3, 2], &[-1.0, 0.0, 0.0, 1.0, -1.0, 1.0]);
    let tensors = [("a", a), ("b", b)].into_iter().chain(others.iter().cloned());
    file.tensors.extend(tensors.map(|(name, tensor)| (name.to_owned(), tensor)));
    let folder = tempdir().unwrap();
    file.write(&OutputFile::new(folder.path().join("in")).unwrap()).unwrap();
    folder
}

#[track_caller]
fn multiply(folder: &TempDir, flags: &str) -> HostTensor {
    succeeds(folder.path(), &format!("gemm --device virtual --input in --output out {flags}"));
    TensorFile::read(folder.path().join("out")).unwrap().tensors.remove("d").unwrap()
}

#[test]
fn random_matrices_are_checked_and_not_timed_on_the_virtual_gpu() {
    for device in ["virtual:sm_80", "virtual:sm_90a", "virtual:sm_100a", "virtual:sm_120a"] {
        let flags = "--m 70 --n 40 --k 24 --batch 2 --dtype f16 --a-layout col --beta -2";
        let printed = succeeds(Path::new("."), &format!("gemm --device {device} {flags}"));
        let labels: Vec<&str> = printed.lines().filter_map(|line| Some(line.split_once(':')?.0)).collect();
        assert_eq!(labels, ["device", "gemm", "kernel", "check"]);
        assert!(
            printed.contains("D = A·B - 2·C; M=70 N=40 K=24 batch=2; f16 to f16; A col, B col"),
            "{printed}"
        );
        assert!(printed.contains("passed; all 5600 elements"), "{printed}");
    }
}

#[test]
fn the_defaults_pass_the_strict_checks() {
    let printed = succeeds(Path::new("."), "gemm --strict");
    assert!(
        printed.contains("M=256 N=256 K=256; bf16 to bf16") && printed.contains("check:  passed"),
        "{printed}"
    );
}

#[test]
fn a_printed_kernel_can_be_forced() {
    let kernel_line = |flags: &str| {
        let printed =
            succeeds(Path::new("."), &format!("gemm --device virtual:sm_90a --m 32 --n 32 --k 32 {flags}"));
        printed.lines().find_map(|line| line.strip_prefix("kernel: ")).unwrap().to_owned()
    };
    let older = kernel_line("--arch sm_80");
    assert_ne!(older, kernel_line(""));
    assert_eq!(older, kernel_line(&format!("--kernel '{older}'")));
}

#[test]
fn a_file_gives_the_same_product_in_every_layout() {
    let folder = folder_with(DType::BF16, &[]);
    for layouts in ["", "--a-layout col", "--b-layout row", "--a-layout col --b-layout row"] {
        assert_eq!(
            multiply(&folder, layouts),
            tensor(DType::BF16, &[2, 2], &[-4.0, 5.0, -10.0, 11.0]),
            "{layouts}"
        );
    }
}

#[test]
fn each_type_has_its_usual_output() {
    use DType::*;
    let cases = [
        (F16, "", F16),
        (F16, "--out-dtype f32", F32),
        (F32, "", F32),
        (F32, "--dtype tf32", F32),
        (F64, "", F64),
        (E4M3, "", BF16),
        (I8, "", I32),
    ];
    for (input, flags, output) in cases {
        let d = multiply(&folder_with(input, &[]), flags);
        assert_eq!(d, tensor(output, &[2, 2], &[-4.0, 5.0, -10.0, 11.0]), "{input} {flags}");
    }
}

#[test]
fn the_epilogue_scales_adds_and_activates() {
    let c = tensor(DType::F16, &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
    let folder = folder_with(DType::F16, &[("c", c), ("bias", tensor(DType::F32, &[2], &[10.0, 20.0]))]);
    let cases = [
        ("", [7.0, 27.0, 3.0, 35.0]),
        ("--beta 0", [6.0, 25.0, 0.0, 31.0]),
        ("--alpha 2 --beta -1 --activation relu", [1.0, 28.0, 0.0, 38.0]),
    ];
    for (flags, d) in cases {
        assert_eq!(multiply(&folder, flags), tensor(DType::F16, &[2, 2], &d), "{flags}");
    }
}

#[test]
fn tensors_are_found_in_any_case_and_the_others_are_named() {
    let c = tensor(DType::F16, &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
    let bias = tensor(DType::F32, &[2], &[10.0, 20.0]);
    let folder = folder_with(DType::F16, &[("C", c.clone()), ("Bias", bias.clone()), ("fc.bias", bias)]);
    assert_eq!(multiply(&folder, ""), tensor(DType::F16, &[2, 2], &[7.0, 27.0, 3.0, 35.0]));
    let stderr = cute(folder.path(), "gemm --device virtual --input in").stderr;
    assert_eq!(String::from_utf8(stderr).unwrap(), "warning: in: the tensors [\"fc.bias\"] are ignored\n");

    let both = folder_with(DType::F16, &[("C", c.clone()), ("c", c)]);
    fails(both.path(), "gemm --device virtual --input in", 2, r#"the tensors ["C", "c"] could each be `c`"#);
}

#[test]
fn types_have_the_names_that_a_shapes_file_takes() {
    let d = multiply(&folder_with(DType::F16, &[]), "--dtype float16 --out-dtype torch.Float32");
    assert_eq!(d, tensor(DType::F32, &[2, 2], &[-4.0, 5.0, -10.0, 11.0]));
    fails(Path::new("."), "gemm --dtype fp8", 2, "could be e4m3 or e5m2");
}

#[test]
fn subnormal_products_pass_the_check() {
    let cases = [
        (DType::F32, 1e-22, ""),
        (DType::F32, 1e-23, "--alpha 1e30"),
        (DType::F32, 1e-22, "--dtype tf32 --activation relu"),
        (DType::BF16, 1e-22, "--out-dtype f32"),
        (DType::F64, 1e-161, ""),
    ];
    for (dtype, scale, flags) in cases {
        let values: Vec<f64> = (0..8 * 64).map(|index| scale * f64::from(index).sin()).collect();
        let operands = [("a", tensor(dtype, &[8, 64], &values)), ("b", tensor(dtype, &[64, 8], &values))];
        let printed =
            succeeds(folder_with(dtype, &operands).path(), &format!("gemm --device virtual -i in {flags}"));
        assert!(printed.contains("check:  passed"), "{printed}");
    }
}

#[test]
fn smooth_activations_have_their_known_values() {
    let folder = folder_with(DType::F32, &[]);
    for (activation, at_minus_one) in [("gelu", -0.158_808), ("silu", -0.268_941)] {
        let d = multiply(&folder, &format!("--alpha 0.25 --activation {activation}"));
        let first = Scalar::F32.decode(d.bytes())[0];
        assert!((first - at_minus_one).abs() < 1e-5, "{activation}(-1) = {first}");
    }
}

#[test]
fn a_batch_shares_a_matrix_without_a_batch_mode() {
    let a = tensor(DType::BF16, &[2, 1, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let d = multiply(&folder_with(DType::BF16, &[("a", a)]), "");
    assert_eq!(d, tensor(DType::BF16, &[2, 1, 2], &[-4.0, 5.0, -10.0, 11.0]));
}

#[test]
fn empty_operands_have_a_result() {
    let empty = |shape: &[usize]| tensor(DType::F16, shape, &[]);
    let no_terms = folder_with(DType::F16, &[("a", empty(&[2, 0])), ("b", empty(&[0, 1]))]);
    assert_eq!(multiply(&no_terms, ""), tensor(DType::F16, &[2, 1], &[0.0, 0.0]));
    assert_eq!(multiply(&folder_with(DType::F16, &[("a", empty(&[0, 3]))]), ""), empty(&[0, 2]));
}

#[test]
fn groups_may_be_none_or_have_no_rows() {
    for fusion in ["grouped", "gathered", "masked", "grouped-k --a-layout col --b-layout row"] {
        for extents in ["--m 0 --batch 2", "--m 8 --batch 0"] {
            let output = succeeds(
                Path::new("."),
                &format!("gemm --device virtual --n 8 --k 8 {extents} --fusion {fusion}"),
            );
            assert!(output.contains("passed"), "{output}");
        }
    }
}

#[test]
fn a_bad_file_is_named_and_the_old_output_stays() {
    let zeros = |dtype, shape: &[usize]| tensor(dtype, shape, &vec![0.0; shape.iter().product()]);
    let with = |name, dtype, shape: &[usize]| folder_with(DType::F16, &[(name, zeros(dtype, shape))]);
    let whole = || folder_with(DType::F16, &[]);
    let truncated = whole();
    let bytes = fs::read(truncated.path().join("in")).unwrap();
    fs::write(truncated.path().join("in"), &bytes[..bytes.len() - 1]).unwrap();

    let cases = [
        (
            with("b", DType::F16, &[4, 2]),
            "",
            "in: `b` has shape [4, 2], but must be [3, 2], since `a` is [2, 3]",
        ),
        (with("b", DType::F32, &[3, 2]), "", "in: `b` has type f32, but `a` has type f16"),
        (with("a", DType::F16, &[6]), "", "in: `a` has shape [6], but must be a matrix"),
        (with("c", DType::F16, &[2, 3]), "", "in: `c` has shape [2, 3], but must be [2, 2]"),
        (with("bias", DType::F16, &[3]), "", "in: `bias` has shape [3], but must be [2]"),
        (whole(), "--beta 1", r#"in: there is no tensor `c` for beta to scale; the file has ["a", "b"]"#),
        (whole(), "--dtype bf16", "in: `a` has type f16, but bf16 was asked for"),
        (truncated, "", "in is not a valid safetensors file"),
        (tempdir().unwrap(), "", "cannot read in"),
    ];
    for (folder, flags, message) in cases {
        fs::write(folder.path().join("out"), "old").unwrap();
        fails(folder.path(), &format!("gemm --device virtual --input in --output out {flags}"), 2, message);
        assert_eq!(fs::read(folder.path().join("out")).unwrap(), b"old");
    }
}

#[test]
fn bad_flags_name_their_cause() {
    let cases = [
        ("--dtype u64", "u64 is not a type of any GEMM"),
        ("--alpha nan", "expected a finite number"),
        ("--m 18446744073709551615", "larger than any memory"),
        ("--kernel nonsense", "nonsense"),
        ("--dtype e4m3", "e4m3"),
        ("--arch sm_90a", "sm_90a"),
        ("--output missing/out", "cannot write missing/out"),
    ];
    for (flags, message) in cases {
        fails(tempdir().unwrap().path(), &format!("gemm --device virtual:sm_80 {flags}"), 2, message);
    }
}

#[test]
fn a_kernel_fault_exits_with_1_and_writes_nothing() {
    let folder = folder_with(DType::F16, &[]);
    fails(folder.path(), "gemm --input in --output out --step-limit 1", 1, "error:");
    assert!(!folder.path().join("out").exists());
}

#[test]
fn ptx_is_one_module_for_the_target() {
    for (arch, instruction) in [
        ("sm_80", "mma.sync"),
        ("sm_100a", "tcgen05.mma"),
        ("sm_120a", "cp.async.bulk.tensor"),
        ("sm_90a", "wgmma.mma_async"),
    ] {
        let ptx =
            succeeds(Path::new("."), &format!("ptx --arch {arch} --m 4096 --n 4096 --k 4093 --dtype bf16"));
        let targets: Vec<&str> = ptx.lines().filter(|line| line.starts_with(".target")).collect();
        assert_eq!(targets, [format!(".target {arch}")]);
        assert!(ptx.contains(instruction), "{arch}");
    }
}
