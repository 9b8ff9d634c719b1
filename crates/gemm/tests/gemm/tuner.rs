//! The tuner leaves the caller's memory alone, and its cache survives whatever happens to its files.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::{env, fs, process, thread};

use cute_gemm::DType::{BF16, F32};
use cute_gemm::tuner::{Cache, Progress, Tuner, Tuning};
use cute_gemm::{Arch, Blueprint, Device, KernelConfig, Options, Role};
use cute_runtime::test_on_devices;
use cute_runtime::testing::{strict, strict_with};

use crate::support::{Case, Fusion, Operand, Outcome, Trial};

test_on_devices! {
    strict(Arch::Sm90a) => trials_write_none_of_the_callers_outputs, a_tuned_kernel_is_not_used_at_another_alignment,
        a_candidate_that_does_not_suit_is_left_out;
}

fn small() -> Case {
    Case::new(BF16, F32, [24, 40, 72])
}

fn tune(device: &Device, case: &Case, folder: &Path) -> Outcome<Tuning> {
    let (mut trial, tuner) =
        (Trial::new(device, case)?, Tuner::new().candidates(2).cache(Cache::in_folder(folder)?));
    let stream = trial.stream.clone();
    let tuning = tuner.tune(&stream, &trial.call()?)?;
    trial.run(&tuning.plan)?;
    trial.verify().map(|()| tuning)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn trials_write_none_of_the_callers_outputs(device: &Device) -> Outcome {
    let accumulating = Case { in_place: true, beta: 1.0, ..small() };
    let backward = Operand::strided(F32, [24, 40], [-40, 1]).starting_at(3);
    let cases = [
        accumulating,
        small().with(Role::D, backward),
        small().grouped(&[30, 0]),
        small().fused(Fusion::Pairs),
    ];
    for case in cases {
        let (mut trial, steps) = (Trial::new(device, &case)?, RefCell::new(Vec::new()));
        let (stream, on_progress) = (trial.stream.clone(), |step| steps.borrow_mut().push(step));
        let tuning = Tuner::new().candidates(3).on_progress(&on_progress).tune(&stream, &trial.call()?)?;
        for (&role, initial) in &trial.initial {
            assert_eq!(&trial.download(role)?, initial, "{role} of {case:?}");
        }
        assert!(steps.borrow().contains(&Progress::Compiling { done: 3, total: 3 }));
        assert!(tuning.trials.iter().all(|trial| trial.heat_seconds.is_some() != device.is_virtual()));
        trial.run(&tuning.plan)?;
        trial.verify()?;
    }
    Ok(())
}

fn a_tuned_kernel_is_not_used_at_another_alignment(device: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    let dense = |k: usize| {
        let (a, b) =
            (Operand::strided(F32, [8, k], [k as i64, 1]), Operand::strided(F32, [k, 8], [1, k as i64]));
        Case::of(Operand::row_major(F32, [8, 8]), a, b)
    };
    let shifted = dense(128).with(Role::A, Operand::row_major(F32, [8, 128]).starting_at(1));
    for case in [dense(128), dense(126), shifted] {
        assert!(!tune(device, &case, folder.path())?.trials.is_empty());
        assert!(tune(device, &case, folder.path())?.trials.is_empty());
    }
    Ok(())
}

fn a_candidate_that_does_not_suit_is_left_out(device: &Device) -> Outcome {
    let kernels: [KernelConfig; 2] =
        ["mma tile=64x64x16 stages=3 warps=2x2".parse()?, "mma tile=64x64x64 stages=3 warps=2x2".parse()?];
    let mut trial = Trial::new(device, &small())?;
    let (stream, call) = (trial.stream.clone(), trial.call()?);
    let tuning = Tuner::new().compare(&stream, &call, &kernels)?;
    assert_eq!(tuning.plan.blueprint().kernel(), kernels[1]);
    let refusal = Tuner::new().compare(&stream, &call, &kernels[..1]).unwrap_err();
    assert_eq!(tuning.trials[0].error.as_ref().map(ToString::to_string), Some(refusal.to_string()));
    Ok(())
}

#[test]
fn an_entry_decides_the_kernel_unless_it_is_damaged() -> Outcome {
    let (device, folder) = (strict(Arch::Sm90a), tempfile::tempdir()?);
    let planned = tune(&device, &small(), folder.path())?.plan.blueprint().kernel();
    let other = Blueprint::candidates(device.facts(), &small().problem(), Options::default())?[5];
    let [path] = &entries(folder.path())[..] else { panic!("one problem makes one entry") };
    let whole = fs::read_to_string(path)?.replace(&planned.to_string(), &other.to_string());

    let with = |text: &[u8]| -> Outcome<_> {
        fs::write(path, text)?;
        let tuning = tune(&device, &small(), folder.path())?;
        Ok((tuning.plan.blueprint().kernel(), tuning.trials.is_empty()))
    };
    for text in [whole.clone(), whole.replace('\n', "\r\n"), format!("\u{feff}{}", whole.trim_end())] {
        assert_eq!(with(text.as_bytes())?, (other, true), "{text}");
    }
    let damaged = [
        whole.replace("tuning 1", "tuning 2"),
        whole.replace("library: ", "library: 9"),
        whole.replace("driver: ", "driver: 9"),
        whole.replace(&other.to_string(), "wgmma tile=64x64x64 stages=500 warps=4x1"),
        whole.replace(&other.to_string(), &format!("{other} band=9999")),
        "\0".repeat(whole.len()),
    ];
    let cut_short =
        [0, 10, whole.len() / 2, whole.len() - 6, whole.len() - 2].map(|length| whole[..length].to_owned());
    for text in damaged.into_iter().chain(cut_short) {
        assert_eq!(with(text.as_bytes())?, (planned, false), "{text}");
    }
    assert!(tune(&device, &small(), folder.path())?.trials.is_empty(), "a miss repairs the entry");
    Ok(())
}

#[test]
fn each_gpu_and_setting_has_its_own_entry() -> Outcome {
    let folder = tempfile::tempdir()?;
    for sms in [8, 16] {
        for case in [small(), small().fused(Fusion::Silu), Case { batch_invariant: true, ..small() }] {
            tune(&strict_with(Arch::Sm90a, |options| options.sm_count(sms)), &case, folder.path())?;
        }
    }
    assert_eq!(entries(folder.path()).len(), 6);
    Ok(())
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_the_entry() -> Outcome {
    let (folder, mut trial) = (tempfile::tempdir()?, Trial::new(&strict(Arch::Sm90a), &small())?);
    let (path, stream) = (folder.path().join("cache"), trial.stream.clone());
    let tuner = Tuner::new().candidates(1).cache(Cache::in_folder(&path)?);
    fs::remove_dir(&path).and_then(|()| fs::write(&path, "in the way"))?;
    let unsaved = tuner.tune(&stream, &trial.call()?)?.unsaved.expect("a file is no folder").to_string();
    assert!(unsaved.starts_with(&format!("cannot write the tuning cache {}", path.display())), "{unsaved}");
    Ok(())
}

/// Runs itself in eight child processes, which find the folder in their environment.
#[test]
fn eight_processes_share_a_cold_cache() -> Outcome {
    const FOLDER: &str = "CUTE_TEST_SHARED_CACHE";
    let tune_in = |folder: &Path| tune(&strict(Arch::Sm90a), &small(), folder);
    if let Some(folder) = env::var_os(FOLDER) {
        return tune_in(folder.as_ref()).map(|tuning| assert!(tuning.unsaved.is_none()));
    }
    let (folder, name) =
        (tempfile::tempdir()?, thread::current().name().expect("a test has a name").to_owned());
    let mut command = process::Command::new(env::current_exe()?);
    command.args(["--exact", &name]).env(FOLDER, folder.path()).stdout(process::Stdio::null());
    for mut child in (0..8).map(|_| command.spawn()).collect::<Result<Vec<_>, _>>()? {
        assert!(child.wait()?.success());
    }
    assert_eq!(entries(folder.path()).len(), 1);
    assert!(tune_in(folder.path())?.trials.is_empty());
    Ok(())
}
