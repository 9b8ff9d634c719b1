//! Modules, arguments, shapes and occupancy.

use cute_runtime::{
    Arch, Arg, Device, Dim3, Error, LaunchConfig, LaunchError, Result, args, test_on_devices, testing::strict,
};

use crate::kernels::{self, ampere, hopper};

test_on_devices! {
    strict(Arch::Sm80) => arguments_of_every_size_arrive, all_shared_memory_is_usable, bad_launches_are_refused,
        bad_ptx_is_an_error_with_its_line, a_function_outlives_its_module;
    strict(Arch::Sm90a) => clusters_form, bad_clusters_are_refused, occupancy_follows_threads_and_shared_memory;
}

fn refusal(outcome: Result<()>) -> LaunchError {
    match outcome {
        Err(Error::Launch { problem, .. }) => problem,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

fn arguments_of_every_size_arrive(device: &Device) -> Result<()> {
    let (stream, mut out) = (device.new_stream()?, device.alloc::<u64>(4)?);
    let (half, triple) = (Arg::scalar(half::f16::ONE), Arg::bytes(bytemuck::bytes_of(&[1_u32, 2, 3])));
    // SAFETY: the kernel writes four elements.
    unsafe {
        stream.launch(
            &ampere(device, "echo")?,
            &LaunchConfig::new(1, 1),
            args![&mut out, 200_u8, 0.1, half, triple],
        )?
    };
    assert_eq!(stream.download(&out)?, [200, 0.1_f64.to_bits(), 0x3c00, 3]);
    Ok(())
}

fn all_shared_memory_is_usable(device: &Device) -> Result<()> {
    let (stream, mut out) = (device.new_stream()?, device.alloc::<u32>(1)?);
    let (kernel, limit) = (ampere(device, "last_shared_word")?, device.facts().shared_bytes_per_block);
    // SAFETY: the kernel writes one element.
    let mut launch = |bytes| unsafe {
        stream.launch(&kernel, &LaunchConfig::new(1, 1).shared_bytes(bytes), args![&mut out])
    };
    launch(limit)?;
    assert_eq!(
        refusal(launch(limit + 4)),
        LaunchError::TooMuchSharedMemory { needed: u64::from(limit) + 4, limit }
    );
    assert_eq!(stream.download(&out)?, [limit]);
    Ok(())
}

fn bad_launches_are_refused(device: &Device) -> Result<()> {
    let (stream, out) = (device.new_stream()?, device.zeros::<u32>(1)?);
    let refuse = |name, grid: Dim3, block: Dim3, args: &[Arg<'_>]| {
        // SAFETY: no launch here starts.
        refusal(unsafe {
            stream.launch(&ampere(device, name).unwrap(), &LaunchConfig::new(grid, block), args)
        })
    };
    let (one, tall, wide) = (Dim3::from(1), Dim3::from((1, 65_536)), Dim3::from((33, 32)));
    assert_eq!(refuse("agree", one, one, args![]), LaunchError::ArgumentCount { expected: 1, found: 0 });
    let wide_length = refuse("scale", one, one, args![&out, 1_u64, 1_u32, 1_u32]);
    assert_eq!(wide_length, LaunchError::ArgumentSize { index: 1, expected: 4, found: 8 });
    assert_eq!(refuse("agree", tall, one, args![&out]), LaunchError::GridTooLarge { grid: tall });
    assert_eq!(refuse("agree", one, wide, args![&out]), LaunchError::InvalidBlock { block: wide });
    assert_eq!(refuse("agree", one, 0.into(), args![&out]), LaunchError::InvalidBlock { block: 0.into() });
    assert_eq!(
        refuse("agree", one, 65.into(), args![&out]),
        LaunchError::TooManyThreads { threads: 65, limit: 64 }
    );
    let wrong_block = refuse("last_shared_word", one, 2.into(), args![&out]);
    assert_eq!(wrong_block, LaunchError::WrongBlock { block: 2.into(), required: one });
    assert_eq!(stream.download(&out)?, [0]);
    Ok(())
}

fn bad_ptx_is_an_error_with_its_line(device: &Device) -> Result<()> {
    let ptx = ".version 7.0\n.target sm_80\n.address_size 64\n.entry k() {\nfrobnicate;\n}";
    let outcome = device.module(ptx);
    assert!(matches!(&outcome, Err(Error::Jit { log }) if log.contains("line 5")), "{outcome:?}");
    for ptx in ["", "hello", &ptx.replace("frobnicate", "\0")] {
        assert!(matches!(device.module(ptx), Err(Error::Jit { .. })), "{ptx:?}");
    }
    let outcome = ampere(device, "scal");
    assert!(
        matches!(&outcome, Err(Error::NoSuchEntry { entries, .. }) if entries[0] == "scale"),
        "{outcome:?}"
    );
    Ok(())
}

fn a_function_outlives_its_module(device: &Device) -> Result<()> {
    let (stream, mut out) = (device.new_stream()?, device.alloc::<u32>(1)?);
    let as_saved_on_windows = format!("\u{feff}{}", kernels::AMPERE.replace('\n', "\r\n"));
    let kernel = device.compile(&as_saved_on_windows)?.function("agree")?;
    // SAFETY: the kernel writes one element.
    unsafe { stream.launch(&kernel, &LaunchConfig::new(1, 1), args![&mut out])? };
    drop(kernel);
    assert_eq!(stream.download(&out)?, [7]);
    Ok(())
}

fn clusters_form(device: &Device) -> Result<()> {
    let (stream, mut out) = (device.new_stream()?, device.alloc::<u32>(16)?);
    for size in [1, 2, 4, 16] {
        let config = LaunchConfig::new(16, 1).cluster(size);
        // SAFETY: each block writes its own element.
        unsafe { stream.launch(&hopper(device, "cluster_ranks")?, &config, args![&mut out])? };
        assert_eq!(stream.download(&out)?, (0..16).map(|block| block % size).collect::<Vec<_>>());
    }
    Ok(())
}

fn bad_clusters_are_refused(device: &Device) -> Result<()> {
    let (stream, in_pairs) = (device.new_stream()?, hopper(device, "in_pairs")?);
    // SAFETY: the kernel touches no memory.
    let launch = |config| unsafe { stream.launch(&in_pairs, &config, args![]) };
    let (pair, three) = (Dim3::from(2), Dim3::from(3));
    assert_eq!(
        refusal(launch(LaunchConfig::new(3, 1))),
        LaunchError::InvalidCluster { cluster: pair, grid: three }
    );
    let other_shape = launch(LaunchConfig::new(6, 1).cluster(3));
    assert_eq!(refusal(other_shape), LaunchError::WrongCluster { cluster: three, required: pair });
    launch(LaunchConfig::new(6, 1))?;
    stream.synchronize()
}

fn occupancy_follows_threads_and_shared_memory(device: &Device) -> Result<()> {
    let (kernel, facts) = (hopper(device, "cluster_ranks")?, device.facts());
    assert_eq!(kernel.resident_blocks_per_sm(&LaunchConfig::new(1, 512))?, facts.threads_per_sm / 512);
    let whole_sm = LaunchConfig::new(1, 32).shared_bytes(facts.shared_bytes_per_block);
    assert_eq!(kernel.resident_clusters(&whole_sm)?, facts.sm_count);
    let pairs = kernel.resident_clusters(&whole_sm.cluster(2))?;
    assert!((facts.sm_count / 3..=facts.sm_count / 2).contains(&pairs), "{pairs}");
    Ok(())
}

#[test]
fn ampere_has_no_clusters_and_ignores_dependent_launch() -> Result<()> {
    let device = strict(Arch::Sm80);
    let (stream, mut out, kernel) =
        (device.new_stream()?, device.alloc::<u32>(1)?, ampere(&device, "agree")?);
    let clustered = stream.launch_virtual(&kernel, &LaunchConfig::new(2, 1).cluster(2), args![&mut out]);
    assert_eq!(refusal(clustered), LaunchError::NoClusters { cluster: 2.into() });
    for _ in 0..2 {
        stream.launch_virtual(
            &kernel,
            &LaunchConfig::new(1, 1).cluster(1).dependent(true),
            args![&mut out],
        )?;
    }
    assert!(matches!(device.module(kernels::HOPPER), Err(Error::Jit { .. })));
    Ok(())
}
