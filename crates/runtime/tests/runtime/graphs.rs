//! Capture and replay.

use std::panic::{self, AssertUnwindSafe};

use cute_runtime::{Arch, CaptureError, Device, Error, Result, test_on_devices, testing::strict};

use crate::{kernels::scale, ordering::is_race};

test_on_devices! {
    strict(Arch::Sm80) => work_happens_at_each_replay, a_graph_keeps_its_memory_alive, branches_fork_and_join,
        a_failed_capture_leaves_the_stream_usable;
}

fn work_happens_at_each_replay(device: &Device) -> Result<()> {
    let (stream, other_stream, mut data) =
        (device.new_stream()?, device.new_stream()?, device.zeros::<u32>(3)?);
    let graph = stream.capture(|| scale(&stream, &mut data, 2, 1))?;
    assert_eq!(stream.download(&data)?, [0; 3]);
    stream.replay(&graph)?;
    other_stream.replay(&graph)?;
    stream.replay(&graph)?;
    assert_eq!(stream.download(&data)?, [7; 3]);
    Ok(())
}

fn a_graph_keeps_its_memory_alive(device: &Device) -> Result<()> {
    let (stream, mut out) = (device.new_stream()?, device.zeros::<u32>(2)?);
    let own_scratch = stream.scratch(8)?.as_slice().address();
    let graph = stream.capture(|| {
        drop(device.zeros::<u8>(1 << 22)?);
        let (input, mut scratch) = (device.upload(&[4_u32, 5])?, stream.scratch(8)?);
        assert_ne!(scratch.as_slice().address(), own_scratch);
        let mut staged = scratch.as_slice_mut().cast()?;
        stream.copy(&mut staged, &input)?;
        scale(&stream, &mut staged, 10, 0)?;
        stream.copy(&mut out, &staged)
    })?;
    let _would_reuse_freed_memory = [device.zeros::<u32>(2)?, device.zeros::<u32>(2)?];
    stream.replay(&graph)?;
    drop(graph);
    assert_eq!(stream.download(&out)?, [40, 50]);
    Ok(())
}

fn branches_fork_and_join(device: &Device) -> Result<()> {
    let (trunk, branch, mut data) = (device.new_stream()?, device.new_stream()?, device.alloc::<u32>(4)?);
    let graph = trunk.capture(|| {
        trunk.fill(&mut data, 1)?;
        branch.wait(&trunk.record()?)?;
        scale(&trunk, data.slice_mut(..2)?, 2, 0)?;
        scale(&branch, data.slice_mut(2..)?, 3, 0)?;
        trunk.wait(&branch.record()?)?;
        scale(&trunk, &mut data, 1, 10)
    })?;
    branch.replay(&graph)?;
    assert_eq!(branch.download(&data)?, [12, 12, 13, 13]);
    Ok(())
}

fn a_failed_capture_leaves_the_stream_usable(device: &Device) -> Result<()> {
    let (stream, branch, mut data) = (device.new_stream()?, device.new_stream()?, device.zeros::<u32>(1)?);
    let refusal = |queue: &mut dyn FnMut() -> Result<()>| match stream.capture(queue) {
        Err(Error::Capture(problem)) => problem,
        other => panic!("expected a refusal, got {other:?}"),
    };
    let not_capturable = |problem| matches!(problem, CaptureError::NotCapturable { .. });
    assert!(not_capturable(refusal(&mut || stream.download(&data).map(drop))));
    assert!(not_capturable(refusal(&mut || stream.upload(&mut data, &[1]))));
    assert!(not_capturable(refusal(&mut || stream.synchronize())));
    assert!(not_capturable(refusal(&mut || device.synchronize())));
    assert!(not_capturable(refusal(&mut || stream.capture(|| Ok(())).map(drop))));
    assert_eq!(refusal(&mut || stream.wait(&branch.record()?)), CaptureError::OutsideEvent);
    let mut unjoined = || branch.wait(&stream.record()?).and_then(|()| branch.fill(&mut data, 1));
    assert_eq!(refusal(&mut unjoined), CaptureError::UnjoinedBranch);
    assert!(
        panic::catch_unwind(AssertUnwindSafe(|| stream.capture::<Error>(|| panic!("on purpose")))).is_err()
    );

    scale(&stream, &mut data, 1, 5)?;
    device.synchronize()?;
    assert_eq!(branch.download(&data)?, [5]);
    Ok(())
}

#[test]
fn branches_that_conflict_are_a_race() -> Result<()> {
    let device = strict(Arch::Sm80);
    let (trunk, branch, mut data) = (device.new_stream()?, device.new_stream()?, device.zeros::<u32>(4)?);
    let graph = trunk.capture(|| {
        branch.wait(&trunk.record()?)?;
        scale(&trunk, &mut data, 2, 1)?;
        scale(&branch, &mut data, 3, 1)?;
        trunk.wait(&branch.record()?)
    })?;
    assert!(is_race(&trunk.replay(&graph)));
    Ok(())
}
