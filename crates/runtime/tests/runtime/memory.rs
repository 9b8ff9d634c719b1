//! Buffers, slices, transfers and scratch.

use std::fmt::Debug;

use cute_runtime::{Arch, Device, Error, Pod, Result, Slice, test_on_devices, testing::strict};

use crate::kernels;

test_on_devices! {
    strict(Arch::Sm80) => transfers_touch_only_their_range, any_element_fills, empty_buffers_work, bad_ranges_are_errors,
        exhausted_memory_is_an_error, a_buffer_may_be_dropped_in_flight, scratch_is_reused, tagged_scratch_keeps_its_contents;
}

fn transfers_touch_only_their_range(device: &Device) -> Result<()> {
    let stream = device.new_stream()?;
    let mut buffer = device.upload(&[0_u16, 1, 2, 3, 4, 5, 6, 7])?;
    assert_eq!(buffer.address() % 256, 0);
    stream.upload(buffer.slice_mut(1..=2)?, &[10, 20])?;
    let (front, back) = buffer.as_slice_mut().split_at(5)?;
    stream.copy(back.slice(..2)?, front.as_slice().slice(2..4)?)?;
    assert_eq!(stream.download(&buffer)?, [0, 10, 20, 3, 4, 20, 3, 7]);
    assert_eq!(stream.download(buffer.slice(2..4)?.cast::<u32>()?)?, [3 << 16 | 20]);
    // SAFETY: the buffer outlives the download.
    let last = unsafe { Slice::<u16>::from_raw_parts(device, buffer.address() + 14, 1) };
    assert_eq!(stream.download(last)?, [7]);
    Ok(())
}

fn any_element_fills(device: &Device) -> Result<()> {
    fn check<T: Pod + PartialEq + Debug>(device: &Device, offset: usize, value: T) -> Result<()> {
        let (stream, bytes) = (device.new_stream()?, 1001 * size_of::<T>());
        let mut buffer = device.zeros::<u8>(offset + bytes + 8)?;
        stream.fill(buffer.slice_mut(offset..offset + bytes)?.cast()?, value)?;
        let expected = [vec![0; offset], bytemuck::bytes_of(&value).repeat(1001), vec![0; 8]].concat();
        assert_eq!(stream.download(&buffer)?, expected, "{value:?}");
        Ok(())
    }
    check(device, 3, 0xab_u8)?;
    check(device, 2, 0x1234_u16)?;
    check(device, 4, 1.5_f32)?;
    check(device, 8, -0.1_f64)?;
    check(device, 8, u64::MAX)?;
    check(device, 1, [1_u8, 2, 3])?;
    check(device, 1, [1_u8, 2, 3, 4])
}

fn empty_buffers_work(device: &Device) -> Result<()> {
    let stream = device.new_stream()?;
    let (mut empty, other) = (device.zeros::<u32>(0)?, device.upload::<u32>(&[])?);
    stream.fill(&mut empty, 1)?;
    stream.upload(&mut empty, &[])?;
    stream.copy(&mut empty, &other)?;
    kernels::scale(&stream, &mut empty, 2, 1)?;
    assert!(stream.download(&empty)?.is_empty());
    Ok(())
}

fn bad_ranges_are_errors(device: &Device) -> Result<()> {
    let stream = device.new_stream()?;
    let mut buffer = device.zeros::<u8>(8)?;
    assert!(matches!(buffer.slice(4..9), Err(Error::OutOfRange { start: 4, end: 9, len: 8 })));
    assert!(matches!(buffer.slice(9..), Err(Error::OutOfRange { .. })));
    assert!(matches!(buffer.slice(..=usize::MAX), Err(Error::OutOfRange { .. })));
    assert!(matches!(buffer.slice(1..5)?.cast::<u32>(), Err(Error::Cast { .. })));
    assert!(matches!(buffer.slice(..6)?.cast::<u32>(), Err(Error::Cast { .. })));
    assert!(matches!(stream.upload(&mut buffer, &[1; 9]), Err(Error::LengthMismatch { from: 9, to: 8 })));
    assert!(matches!(
        stream.download_into(&mut [0; 7], &buffer),
        Err(Error::LengthMismatch { from: 8, to: 7 })
    ));
    Ok(())
}

fn exhausted_memory_is_an_error(device: &Device) -> Result<()> {
    for len in [1 << 42, usize::MAX / 4, usize::MAX] {
        let outcome = device.alloc::<u32>(len);
        assert!(
            matches!(outcome, Err(Error::OutOfMemory { bytes: Some(n) }) if n == len as u128 * 4),
            "{outcome:?}"
        );
    }
    let stream = device.new_stream()?;
    assert!(matches!(stream.scratch(usize::MAX), Err(Error::OutOfMemory { .. })));
    assert_eq!(stream.download(&device.upload(&[5])?)?, [5]);
    Ok(())
}

fn a_buffer_may_be_dropped_in_flight(device: &Device) -> Result<()> {
    let stream = device.new_stream()?;
    let mut doomed = device.zeros::<u32>(1 << 12)?;
    (0..100).try_for_each(|_| kernels::scale(&stream, &mut doomed, 3, 1))?;
    drop(doomed);
    let successor = device.zeros::<u32>(1 << 12)?;
    assert!(stream.download(&successor)?.iter().all(|&x| x == 0));
    Ok(())
}

fn scratch_is_reused(device: &Device) -> Result<()> {
    let (stream, other_stream) = (device.new_stream()?, device.new_stream()?);
    let (first, second) = (stream.scratch(5000)?, stream.scratch(5000)?);
    let addresses = [first.as_slice().address(), second.as_slice().address()];
    assert_ne!(addresses[0], addresses[1]);
    assert_eq!(first.as_slice().len(), 5000);
    drop((first, second));
    for bytes in (0..5000).step_by(7) {
        assert!(addresses.contains(&stream.scratch(bytes)?.as_slice().address()));
    }
    assert!(!addresses.contains(&other_stream.scratch(8)?.as_slice().address()));

    let free_before = device.memory_use()?.free_bytes;
    (1..=64).try_for_each(|mib| stream.scratch(mib << 20).map(drop))?;
    let held = free_before.saturating_sub(device.memory_use()?.free_bytes);
    assert!(held <= 80 << 20, "growing scratch holds {held} bytes");
    Ok(())
}

fn tagged_scratch_keeps_its_contents(device: &Device) -> Result<()> {
    struct Flags;
    struct Counters;
    let stream = device.new_stream()?;
    kernels::scale(&stream, stream.tagged_scratch::<Flags>(4)?.as_slice_mut().cast()?, 1, 9)?;
    stream.fill(stream.scratch(4)?.as_slice_mut(), 0xff)?;
    assert_eq!(stream.download(stream.tagged_scratch::<Counters>(4)?.as_slice())?, [0; 4]);
    assert_eq!(stream.download(stream.tagged_scratch::<Flags>(4)?.as_slice())?, [9, 0, 0, 0]);
    Ok(())
}
