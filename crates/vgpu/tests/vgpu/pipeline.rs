//! A warp-specialised kernel with TMA multicast and `wgmma`: sound as it stands, and reported with any of its synchronisation removed.

use cute_vgpu::{Device, ElementType, Error, LaunchReport, Options, Swizzle, TensorMap};
use half::f16;
use serde_json::Value;

use crate::support::{line, passed, strict};

const KERNEL: &str = include_str!("pipeline.ptx");
const K_TILES: u32 = 7;
const K: usize = 16 * K_TILES as usize;

fn element(row: usize, k: usize) -> f32 {
    ((row * 5 + k * k) % 3) as f32 - 1.0
}

fn matrix(rows: usize, columns: usize, element: impl Fn(usize, usize) -> f32) -> Vec<u8> {
    (0..rows * columns)
        .flat_map(|at| f16::from_f32(element(at / columns, at % columns)).to_le_bytes())
        .collect()
}

fn run(ptx: &str, options: Options) -> Result<(LaunchReport, Vec<u8>), Error> {
    let device = Device::new(options);
    let (stream, operand, output) =
        (device.create_stream(), device.allocate("operand", 256 * K as u64)?, device.allocate("d", 4096)?);
    device.upload(stream, operand, &matrix(128, K, element))?;
    let input_map = |rows| {
        TensorMap::new(ElementType::F16, operand, &[K as u64, 128], &[2 * K as u64], &[16, rows])
            .swizzle(Swizzle::Bytes32)
            .encode()
    };
    let output_map = TensorMap::new(ElementType::F16, output, &[16, 128], &[32], &[16, 64]).encode()?;
    let arguments: [&[u8]; 4] = [&input_map(64)?, &input_map(8)?, &output_map, &K_TILES.to_le_bytes()];
    let report = device.launch(
        stream,
        &device.load(ptx)?.kernel("pipeline")?,
        &line(2, 160).shared_bytes(10240),
        &arguments,
    )?;
    let mut d = vec![0; 4096];
    device.download(stream, output, &mut d).map(|()| (report, d))
}

#[test]
fn it_is_right_under_every_schedule() {
    let expected =
        matrix(128, 16, |row, column| (0..K).fold(0.0, |sum, k| sum + element(row, k) * element(column, k)));
    for seed in 0..20 {
        let (report, d) = passed(run(KERNEL, strict().seed(seed)));
        assert!(d == expected, "seed {seed}");
        let counters = report.profile.total;
        assert_eq!(
            (counters.tensor_core_flops, counters.bulk_load_bytes),
            (2 * 128 * 16 * K as u64, 2 * (128 + 16) * K as u64)
        );
    }
}

#[test]
fn every_removal_is_reported_under_every_schedule() {
    let needed: Vec<_> = KERNEL.lines().enumerate().filter(|(_, text)| text.ends_with("// needed")).collect();
    assert_eq!(needed.len(), 20);
    for (removed, text) in needed {
        let mutant: Vec<_> = KERNEL
            .lines()
            .enumerate()
            .map(|(index, text)| if index == removed { "" } else { text })
            .collect();
        for seed in 0..4 {
            let outcome = run(&mutant.join("\n"), strict().seed(seed));
            assert!(
                matches!(outcome, Err(Error::Fault(_))),
                "seed {seed}: no report without `{}`",
                text.trim()
            );
        }
    }
}

#[test]
fn the_producer_fills_both_stages() {
    assert_eq!(passed(run(KERNEL, strict())).0.profile.peak_bytes_in_flight, 2 * 2560);
}

#[test]
fn the_trace_shows_producer_and_consumers_overlapping() {
    let trace: Value =
        serde_json::from_str(&passed(run(KERNEL, strict().trace(true))).0.trace.unwrap().to_json()).unwrap();
    let spans = |name: &str| {
        let events = trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["name"] == name && event["pid"] == 1);
        events
            .map(|event| ["ts", "dur"].map(|key| event[key].as_u64().unwrap()))
            .map(|[start, length]| start..start + length)
            .collect::<Vec<_>>()
    };
    let (producing, consuming) = (spans("issue copies"), spans("issue wgmma"));
    assert_eq!((spans("wgmma").len(), spans("bulk load").len()), (7, 21));
    assert!(
        producing.iter().any(|a| consuming.iter().any(|b| a.start < b.end && b.start < a.end)),
        "{producing:?} {consuming:?}"
    );
}
