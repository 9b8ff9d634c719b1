//! Streams, events and dependent launch.

use std::thread;

use cute_runtime::{
    Arch, Device, Error, FaultKind, LaunchConfig, Result, args, test_on_devices, testing::strict,
};

use crate::kernels::{hopper, scale};

test_on_devices! {
    strict(Arch::Sm80) => events_order_streams, threads_have_a_stream_each;
    strict(Arch::Sm90a) => dependent_launches_that_wait_are_ordered;
}

pub(crate) fn is_race<T>(outcome: &Result<T>) -> bool {
    matches!(outcome, Err(Error::Fault(fault)) if fault.kind == FaultKind::Race)
}

fn events_order_streams(device: &Device) -> Result<()> {
    let streams = [device.new_stream()?, device.new_stream()?];
    let (mut data, mut expected) = (device.zeros::<u32>(1000)?, 0_u32);
    for step in 0..20 {
        let (stream, next) = (&streams[step as usize % 2], &streams[1 - step as usize % 2]);
        scale(stream, &mut data, 3, step)?;
        next.wait(&stream.record()?)?;
        expected = expected.wrapping_mul(3).wrapping_add(step);
    }
    assert_eq!(streams[0].download(&data)?, [expected; 1000]);
    Ok(())
}

fn threads_have_a_stream_each(device: &Device) -> Result<()> {
    let work = |term| -> Result<()> {
        let stream = device.new_stream()?;
        let mut data = device.zeros::<u32>(300)?;
        (0..10).try_for_each(|_| scale(&stream, &mut data, 1, term))?;
        assert_eq!(stream.download(&data)?, [10 * term; 300]);
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (1..=8).map(|term| scope.spawn(move || work(term))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

fn increment_in_a_chain(device: &Device, wait: bool) -> Result<Vec<u32>> {
    let (stream, mut word, kernel) =
        (device.new_stream()?, device.zeros::<u32>(1)?, hopper(device, "increment")?);
    for _ in 0..50 {
        // SAFETY: the kernel touches one word.
        unsafe {
            stream.launch(
                &kernel,
                &LaunchConfig::new(1, 1).dependent(true),
                args![&mut word, u32::from(wait)],
            )?
        };
    }
    stream.download(&word)
}

fn dependent_launches_that_wait_are_ordered(device: &Device) -> Result<()> {
    assert_eq!(increment_in_a_chain(device, true)?, [50]);
    Ok(())
}

#[test]
fn a_dependent_launch_that_does_not_wait_is_a_race() {
    let outcome = increment_in_a_chain(&strict(Arch::Sm90a), false);
    assert!(is_race(&outcome), "{outcome:?}");
}

#[test]
fn unordered_streams_race_until_the_host_waits() -> Result<()> {
    let device = strict(Arch::Sm80);
    let (first, second, mut data) = (device.new_stream()?, device.new_stream()?, device.zeros::<u32>(8)?);
    scale(&first, data.slice_mut(..4)?, 1, 1)?;
    scale(&second, data.slice_mut(4..)?, 1, 2)?;
    assert!(is_race(&scale(&second, &mut data, 10, 0)));
    assert!(is_race(&second.download(&data)));
    first.record()?.synchronize()?;
    scale(&second, &mut data, 10, 0)?;
    device.synchronize()?;
    assert_eq!(first.download(&data)?, [10, 10, 10, 10, 20, 20, 20, 20]);
    Ok(())
}
