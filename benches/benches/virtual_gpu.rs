//! Times bf16 GEMMs on the virtual GPU, on both mainloops, with all checks and with none.
//!
//! A run is everything that a test does: a fresh device, the uploads, generating and loading the kernel, the launch and the download.

use std::{error::Error, fs, time::Instant};

use cute_gemm::{Arch, Device, Gemm, MatMut, MatRef, Plan, bf16};
use cute_runtime::{Checks, VirtualOptions};

const SIZES: [usize; 4] = [256, 512, 1024, 2048];
const RUNS: usize = 5;

fn element(row: usize, k: usize) -> f32 {
    ((row * 7 + k * 3 + row * k) % 5) as f32 - 2.0
}

/// Multiplies a square matrix by its transpose. Returns the product, and which kernel ran.
fn multiply(
    arch: Arch,
    checks: Checks,
    size: usize,
    operand: &[bf16],
) -> Result<(Vec<f32>, String), Box<dyn Error>> {
    let device = Device::new_virtual(arch, &VirtualOptions::default().checks(checks))?;
    let (stream, a, b) = (device.new_stream()?, device.upload(operand)?, device.upload(operand)?);
    let mut d = device.alloc::<f32>(size * size)?;
    let (a, b) = (MatRef::row_major(&a, size, size)?, MatRef::col_major(&b, size, size)?);
    let call = Gemm::new(MatMut::row_major(&mut d, size, size)?, a, b);
    let kernel = Plan::new(&device, call.problem())?.blueprint().kernel().to_string();
    call.run(&stream)?;
    Ok((stream.download(&d)?, kernel))
}

/// The most memory that this process has held, where the system says.
fn peak_mib() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
    kib.parse::<u64>().ok().map(|kib| kib / 1024)
}

fn main() -> Result<(), Box<dyn Error>> {
    // `cargo test --benches` runs this too, without the flag.
    let (sizes, runs) = if std::env::args().any(|argument| argument == "--bench") {
        (&SIZES[..], RUNS)
    } else {
        (&SIZES[..1], 1)
    };
    println!("size  target  checks  median s  fastest s  GFLOP/s  peak MiB so far  kernel");
    for &size in sizes {
        let operand: Vec<bf16> =
            (0..size * size).map(|at| bf16::from_f32(element(at / size, at % size))).collect();
        for (arch, checks) in [Arch::Sm80, Arch::Sm90a]
            .into_iter()
            .flat_map(|arch| [(arch, Checks::Strict), (arch, Checks::Off)])
        {
            let (mut seconds, mut kernel) = (Vec::new(), String::new());
            for _ in 0..runs {
                let start = Instant::now();
                let product;
                (product, kernel) = multiply(arch, checks, size, &operand)?;
                seconds.push(start.elapsed().as_secs_f64());
                for (row, column) in (0..size).map(|row| (row, row * 37 % size)) {
                    assert_eq!(
                        product[row * size + column],
                        (0..size).map(|k| element(row, k) * element(column, k)).sum::<f32>()
                    );
                }
            }
            seconds.sort_by(f64::total_cmp);
            let (median, peak) =
                (seconds[runs / 2], peak_mib().map_or("-".to_owned(), |mib| mib.to_string()));
            let (checks, rate) =
                (if checks == Checks::Off { "none" } else { "all" }, 2e-9 * (size as f64).powi(3) / median);
            println!(
                "{size:>4}  {arch:<6}  {checks:<6}  {median:>8.3}  {:>9.3}  {rate:>7.1}  {peak:>15}  {kernel}",
                seconds[0]
            );
        }
    }
    Ok(())
}
