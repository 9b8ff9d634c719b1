//! Choosing devices, their facts, and their caches.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    thread,
};

use cute_runtime::{
    Arch, Buffer, Device, DeviceFacts, DeviceSpec, Error, Event, Function, Graph, LaunchConfig, Result,
    Scratch, Slice, SliceMut, Stream, args, test_on_devices, testing::strict,
};

use crate::kernels;

test_on_devices! {
    strict(Arch::Sm90a) => facts_match_the_published_limits, a_key_is_made_once, a_failure_is_not_cached,
        things_of_another_device_are_refused;
}

#[test]
fn device_names_parse_and_print() {
    for text in ["auto", "cuda:3", "virtual", "virtual:sm_89"] {
        assert_eq!(text.parse::<DeviceSpec>().unwrap().to_string(), text);
    }
    assert_eq!(" CUDA ".parse(), Ok(DeviceSpec::Cuda(0)));
    for (text, hint) in
        [("gpu", "cuda:N"), ("auto:0", "cuda:N"), ("cuda:-1", "cuda:0"), ("virtual:sm_75", "sm_80")]
    {
        assert!(text.parse::<DeviceSpec>().unwrap_err().to_string().contains(hint), "{text}");
    }
}

#[test]
fn a_gpu_that_is_not_there_is_an_error() {
    let error = Device::open(DeviceSpec::Cuda(4096)).unwrap_err();
    assert!(
        matches!(error, Error::NoDriver { .. } | Error::DriverTooOld { .. } | Error::NoSuchGpu { .. }),
        "{error}"
    );
}

#[test]
fn auto_says_why_exactly_when_it_passes_over_hardware() -> Result<()> {
    let device = Device::open(DeviceSpec::Auto)?;
    assert_eq!(device.why_no_gpu().is_some(), device.is_virtual());
    assert_eq!(device.to_string().contains("because"), device.is_virtual());
    Ok(())
}

#[test]
fn handles_cross_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(
        Device,
        Stream,
        Buffer<f32>,
        Slice<'_, u8>,
        SliceMut<'_, u8>,
        Function,
        Graph,
        Event,
        Scratch,
        Error,
    )>();
}

fn facts_match_the_published_limits(device: &Device) {
    let (facts, typical) = (device.facts(), DeviceFacts::typical(device.facts().arch));
    let limits = |f: &DeviceFacts| {
        (f.shared_bytes_per_block, f.shared_bytes_per_sm, f.threads_per_sm, f.registers_per_sm)
    };
    assert_eq!(limits(facts), limits(&typical));
    assert!(facts.runs(Arch::Sm80) && facts.sm_count > 0 && facts.l2_bytes > 0);
    assert_eq!(facts.driver_version.is_none(), device.is_virtual());
}

fn a_key_is_made_once(device: &Device) {
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Key(u32);
    let made = AtomicU32::new(0);
    let get = |key| {
        let make = || Ok::<_, Error>(key + made.fetch_add(1, Ordering::Relaxed));
        *device.cached(&Key(key), make).unwrap()
    };
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| assert_eq!(get(10), 10))));
    assert_eq!((get(20), get(10), made.into_inner()), (21, 10, 2));
}

fn a_failure_is_not_cached(device: &Device) {
    assert_eq!(device.cached(&"flaky", || Err::<u8, _>("no")), Err("no"));
    assert_eq!(device.cached(&"flaky", || Ok::<u8, &str>(1)).as_deref(), Ok(&1));
}

fn things_of_another_device_are_refused(device: &Device) -> Result<()> {
    let other = strict(Arch::Sm90a);
    let (stream, other_stream) = (device.new_stream()?, other.new_stream()?);
    let (mut own, mut foreign) = (device.zeros::<u32>(4)?, other.zeros::<u32>(4)?);
    let foreign_kernel = kernels::ampere(&other, "agree")?;
    let outcomes = [
        ("buffer", stream.download(&foreign).map(drop)),
        ("buffer", stream.fill(&mut foreign, 1)),
        ("buffer", stream.copy(&mut own, &foreign)),
        ("buffer", kernels::scale(&stream, &mut foreign, 1, 1)),
        // SAFETY: the kernel writes one word.
        ("kernel", unsafe { stream.launch(&foreign_kernel, &LaunchConfig::new(1, 1), args![&mut own]) }),
        ("event", stream.wait(&other_stream.record()?)),
        ("graph", stream.replay(&other_stream.capture(|| other_stream.fill(&mut foreign, 1))?)),
    ];
    for (expected, outcome) in outcomes {
        let refused = matches!(outcome, Err(Error::WrongDevice { what, owner, .. }) if what == expected && owner == other.id());
        assert!(refused, "{expected}: {outcome:?}");
    }
    assert_eq!((stream.download(&own)?, other_stream.download(&foreign)?), (vec![0; 4], vec![0; 4]));
    Ok(())
}
