//! The small kernels that the tests launch.

use cute_runtime::{Device, Function, LaunchConfig, Result, SliceMut, Stream, args};

pub(crate) const AMPERE: &str = include_str!("ampere.ptx");
pub(crate) const HOPPER: &str = include_str!("hopper.ptx");

pub(crate) fn ampere(device: &Device, name: &str) -> Result<Function> {
    device.module(AMPERE)?.function(name)
}

pub(crate) fn hopper(device: &Device, name: &str) -> Result<Function> {
    device.module(HOPPER)?.function(name)
}

/// Queues `x = x * factor + term` for each element.
pub(crate) fn scale<'a>(
    stream: &Stream,
    data: impl Into<SliceMut<'a, u32>>,
    factor: u32,
    term: u32,
) -> Result<()> {
    let data = data.into();
    let len = data.len() as u32;
    let config = LaunchConfig::new(len.div_ceil(128), 128);
    // SAFETY: the kernel touches `len` elements.
    unsafe { stream.launch(&ampere(stream.device(), "scale")?, &config, args![data, len, factor, term]) }
}
