//! The `cute` command, run as a user runs it.

mod layout;
mod run;
