//! What must hold for any text. The `ptx` fuzz target and the seeded test in `parser.rs` both call this.

use cute_vgpu::{Device, Error, LaunchConfig, Options, Target};

/// Loads the text and runs its first kernel briefly. Nothing may panic, and a refusal must point at a line of the text.
/// Returns whether the text loaded.
pub(crate) fn load_and_run(text: &str) -> bool {
    let target = Target::for_ptx(text).unwrap_or(Target::Sm90a);
    let device =
        Device::new(Options::new(target).memory_bytes(1 << 20).step_limit(5000).host_threads(1).trace(true));
    let module = match device.load(text) {
        Ok(module) => module,
        Err(Error::Ptx(error)) => {
            assert!((1..=text.matches('\n').count() + 1).contains(&(error.line as usize)), "{error}");
            return false;
        }
        Err(error) => {
            assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
            return false;
        }
    };
    if let (Some(kernel), Ok(buffer)) = (module.kernels().first(), device.allocate("buffer", 4096)) {
        let stream = device.create_stream();
        device.fill(stream, buffer, 4096, &[1, 0, 0, 0]).unwrap();
        // Every 8 bytes of every parameter point at the buffer.
        let argument =
            |bytes| buffer.to_le_bytes().into_iter().cycle().take(bytes as usize).collect::<Vec<_>>();
        let arguments: Vec<_> =
            kernel.parameters().iter().map(|parameter| argument(parameter.bytes)).collect();
        let config = LaunchConfig::new([2, 1, 1], [128, 1, 1]).shared_bytes(16384);
        if let Err(error) =
            device.launch(stream, kernel, &config, &arguments.iter().map(Vec::as_slice).collect::<Vec<_>>())
        {
            assert!(matches!(error, Error::Fault(_) | Error::InvalidLaunch { .. }), "{error}");
        }
    }
    true
}
