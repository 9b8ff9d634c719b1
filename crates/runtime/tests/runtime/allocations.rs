//! The path of a launch allocates nothing on the host.

mod gpu {
    use cute_runtime::{DType, LaunchConfig, Result, SwizzleWidth, TensorMapSpec, args, testing::on_gpu};

    use crate::kernels::hopper;

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn a_cached_kernel_with_a_tensor_map_and_scratch_launches_without_allocating() -> Result<()> {
        on_gpu(|device| {
            let (stream, matrix) = (device.new_stream()?, device.zeros::<u32>(256)?);
            let call = || {
                let kernel = device.cached(&"load_box", || hopper(device, "load_box"))?;
                let spec = TensorMapSpec::new(DType::U32, &[32, 8], &[128], &[32, 8], SwizzleWidth::B128)?;
                let (map, mut scratch) = (device.tensor_map(&matrix, &spec)?, stream.scratch(1024)?);
                // SAFETY: the kernel reads through the map, and writes 1024 bytes.
                unsafe {
                    stream.launch(
                        &kernel,
                        &LaunchConfig::new(1, 1),
                        args![&map, 0, 0, scratch.as_slice_mut()],
                    )
                }
            };
            call()?;
            let mut outcome = Ok(());
            let counts = allocation_counter::measure(|| outcome = (0..100).try_for_each(|_| call()));
            outcome?;
            assert_eq!(counts.count_total, 0);
            stream.synchronize()
        })
    }
}
