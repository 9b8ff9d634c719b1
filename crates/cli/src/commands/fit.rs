//! `cute fit`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    thread,
};

use clap::{Args, value_parser};
use cute_bench::{Rates, TrialRig, Trials, tuner::Quality};
use cute_runtime::{
    Arch, Device, DeviceSpec, decode_text,
    files::{OutputFile, read_bounded},
};
use cute_workload::{KernelChoice, Shape};

use crate::{
    failure::Failure,
    paths::require_distinct,
    progress,
    shapes::{MAX_LIST_BYTES, ShapeArgs},
};

/// One shape in so many is kept out of a first fit, to judge it by.
const HELD_OUT: usize = 5;

/// Time the planner's kernels on many shapes, and fit its rates to this GPU
#[derive(Debug, Args)]
pub(crate) struct Fit {
    #[command(flatten)]
    shapes: ShapeArgs,
    /// Write the rates to this file [default: standard output]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the trials to this file, as they are measured
    #[arg(long, value_name = "FILE.jsonl")]
    save: Option<PathBuf>,
    /// Fit to the trials in this file; needs no GPU
    #[arg(long, value_name = "FILE.jsonl", conflicts_with_all = ["shapes", "sweep", "only", "save", "arch", "candidates"])]
    trials: Option<PathBuf>,
    /// Start from the rates in this file [default: those of the GPU's architecture]
    #[arg(long, value_name = "FILE")]
    rates: Option<PathBuf>,
    /// How many kernels to time on each shape
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    candidates: u16,
    /// Time this target's kernels, which may be older than the GPU
    #[arg(long)]
    arch: Option<Arch>,
    /// auto, cuda or cuda:N
    #[arg(long, default_value_t)]
    device: DeviceSpec,
}

impl Fit {
    pub(crate) fn run(self) -> Result<(), Failure> {
        require_distinct(
            &[self.shapes.path(), ("--trials", self.trials.as_deref()), ("--rates", self.rates.as_deref())],
            &[("--output", self.output.as_deref()), ("--save", self.save.as_deref())],
        )?;
        let first = self.rates.as_deref().map(read_rates).transpose()?;
        let output = self.output.as_ref().map(OutputFile::new).transpose()?;
        let trials = match &self.trials {
            Some(path) => Trials::parse(&decode_text(&read_bounded(path, MAX_LIST_BYTES)?))
                .map_err(Failure::in_file(path))?,
            None => self.measure(first)?,
        };
        let text = fitted(&trials, first.unwrap_or_else(|| Rates::of(trials.facts.arch)))?;
        match output {
            Some(file) => Ok(file.write(text.as_bytes())?),
            None => Ok(io::stdout().write_all(text.as_bytes())?),
        }
    }

    /// Shapes of one type and layout share their kernels, so they are neighbours.
    fn shapes(&self) -> Result<Vec<Shape>, Failure> {
        let mut shapes = self.shapes.read_or(cute_bench::shapes_to_fit)?;
        shapes.sort_by_key(|shape| {
            (
                shape.dtype.name(),
                shape.a_layout as u8,
                shape.b_layout as u8,
                shape.fusion.map(|fusion| fusion as u8),
            )
        });
        Ok(shapes)
    }

    fn measure(&self, rates: Option<Rates>) -> Result<Trials, Failure> {
        /// The shapes whose kernels are compiled together, and after which the trials are saved.
        const BATCH: usize = 48;
        let (shapes, saved) = (self.shapes()?, self.save.as_ref().map(OutputFile::new).transpose()?);
        let (device, choice) =
            (Device::open(self.device)?, KernelChoice::new(self.arch, "")?.with_rates(rates));
        let (rig, mut trials) =
            (TrialRig::new(&device, choice, self.candidates.into())?, Trials::new(device.facts().clone()));
        let bar = progress::bar(device.facts().name.clone());
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(BATCH / 3);
        for batch in shapes.chunks(BATCH) {
            progress::show(&bar, "compiling", trials.shapes.len(), shapes.len());
            let inputs = batch.chunks(cores).flat_map(TrialRig::inputs);
            for ((shape, plans), inputs) in batch.iter().zip(rig.compile(batch)?).zip(inputs) {
                progress::show(&bar, "timing", trials.shapes.len(), shapes.len());
                match inputs.and_then(|inputs| rig.measure(shape, &inputs, &plans)) {
                    Ok(measured) => trials.shapes.push(measured),
                    Err(error) if device.synchronize().is_err() => {
                        return Err(Failure::Check(format!("{shape}: {error}")));
                    }
                    Err(error) => {
                        bar.suspend(|| writeln!(io::stderr(), "warning: {shape} is left out: {error}"))?
                    }
                }
            }
            saved.iter().try_for_each(|file| file.write(trials.to_string().as_bytes()))?;
        }
        Ok(trials)
    }
}

/// The text of the rates that fit `trials`, with their quality as its comments.
fn fitted(trials: &Trials, first: Rates) -> Result<String, Failure> {
    let (all, count) = trials.fit(|_| true)?;
    if count == 0 {
        return Err(Failure::Input("there is no trial to fit the rates to".to_owned()));
    }
    let [known, unseen] =
        [false, true].map(|is_unseen| trials.fit(|index| (index % HELD_OUT == HELD_OUT - 1) == is_unseen));
    let ((known, _), (unseen, _)) = (known?, unseen?);
    let (rates, without_unseen) = thread::scope(|scope| {
        let without_unseen = scope.spawn(|| known.rates(first));
        (all.rates(first), without_unseen.join().expect("a fit does not panic"))
    });
    let line = |subject: &str, Quality { regret, worst_regret, error, .. }: Quality| {
        format!("# {subject}: regret {regret:.3}, at worst {worst_regret:.2}; error {:.1}%.\n", 100.0 * error)
    };
    Ok(format!(
        "# Fitted by `cute fit` to {count} trials on {} shapes, on an {}.\n\
         # The regret is the time of the planner's choice over that of the fastest trial, and the error that of its estimates.\n{}{}{rates}",
        trials.distinct_shapes(),
        trials.facts.name,
        line("All shapes", all.quality(&rates)),
        line("One shape in five, when it is left out of the fit", unseen.quality(&without_unseen)),
    ))
}

pub(super) fn read_rates(path: &Path) -> Result<Rates, Failure> {
    decode_text(&read_bounded(path, MAX_LIST_BYTES)?).parse().map_err(Failure::in_file(path))
}
