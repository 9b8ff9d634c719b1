//! Kernels from the builder. Each test runs on the strict virtual GPU, through ptxas, and on hardware.

#[macro_use]
mod rig;

mod control;
mod copies;
mod elements;
mod floats;
mod integers;
mod launches;
mod pipelines;
mod tensor_cores;
mod threads;
