//! `cute gemm`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use clap::Args;
use cute_bench::Product;
use cute_runtime::files::OutputFile;

use crate::{device::DeviceArgs, failure::Failure, problem::ProblemArgs};

/// Multiply random matrices or a file's, check the result and, on a GPU, time it
#[derive(Debug, Args)]
pub(crate) struct Gemm {
    #[command(flatten)]
    problem: ProblemArgs,
    /// Write the result, as `d`, to this safetensors file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Gemm {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let (choice, inputs) = (self.problem.choice()?, self.problem.inputs(self.device.seed)?);
        let output = self.output.map(OutputFile::new).transpose()?;
        let device = self.device.open(choice.arch())?;
        let (task, mut out) = (inputs.task(), io::stdout());
        // A reader that has left must not cost the output file, so a failure here waits until it is written.
        let announced = writeln!(out, "device: {}\ngemm:   {task}", self.device.describe(&device));

        let product = Product::compute(&device, &inputs, &choice)?;
        if let Some(output) = output {
            product.to_file().write(&output)?;
        }
        announced?;
        writeln!(out, "kernel: {}\ncheck:  passed; {}", product.kernel, product.check)?;
        if let Some(timing) = product.timing {
            let (tflops, bandwidth) =
                (timing.tflops(task.shape()), timing.gigabytes_per_second(task.shape()));
            let (time, spread) = (timing.median_us, 50.0 * timing.spread);
            writeln!(out, "speed:  {tflops:.1} TFLOPS, {bandwidth:.0} GB/s, {time:.2} µs ± {spread:.1}%")?;
        }
        self.device.print_reports(&device)
    }
}
