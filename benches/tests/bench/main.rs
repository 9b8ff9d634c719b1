//! The harness's parts that need no GPU.

mod fusions;
mod report;
mod shape_file;
mod supervisor;
