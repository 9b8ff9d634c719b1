//! `cute run`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use clap::Args;
use cute_runtime::files::{Launch, OutputFile};

use crate::{device::DeviceArgs, failure::Failure};

/// Run a PTX kernel from a launch file
#[derive(Debug, Args)]
pub(crate) struct Run {
    /// The JSON file that names the PTX, the tensors, the grid and the arguments
    #[arg(value_name = "LAUNCH.json")]
    launch: PathBuf,
    /// Write every tensor, as the kernel left it, to this safetensors file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Run {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let launch = Launch::read(&self.launch)?;
        let output = self.output.map(OutputFile::new).transpose()?;
        let device = self.device.open(launch.arch())?;
        writeln!(io::stdout(), "device: {}", self.device.describe(&device))?;

        // SAFETY: running the user's kernel is this command's purpose, and the process keeps nothing else
        // on the device.
        let results = unsafe { launch.run(&device)? };
        if let Some(output) = &output {
            results.write(output)?;
        }
        let (entry, config) = (launch.file().entry(), launch.file().config());
        writeln!(io::stdout(), "kernel: {entry}, grid {}, block {}: finished", config.grid, config.block)?;
        self.device.print_reports(&device)
    }
}
