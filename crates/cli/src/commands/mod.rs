//! The subcommands, one in each file.

mod layout;
mod run;

use clap::Subcommand;

use crate::failure::Failure;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    Layout(layout::Layout),
    Run(run::Run),
}

impl Command {
    pub(crate) fn run(self) -> Result<(), Failure> {
        match self {
            Self::Layout(command) => command.run(),
            Self::Run(command) => command.run(),
        }
    }
}
