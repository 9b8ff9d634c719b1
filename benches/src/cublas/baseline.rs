//! A task as a user of cuBLAS would compute it.

use cute_runtime::Buffer;

use super::{Cublas, Extras, Matmul, gate::Gate};
use crate::Result;
use cute_workload::{DeviceOperands, Fusion, Inputs, Shape};

/// The calls that stand against one of ours.
pub(crate) struct Baseline<'a> {
    cublas: &'a Cublas,
    /// One call, or one for each group, with how many bytes into A, B and D it starts.
    calls: Vec<(Matmul<'a>, [u64; 3])>,
    gate: Option<Gate>,
    /// The bias, C and the scales, whose addresses the calls hold.
    _extras: [Buffer<u8>; 4],
}

impl<'a> Baseline<'a> {
    pub(crate) fn new(cublas: &'a Cublas, inputs: &Inputs) -> Result<Self> {
        let (task, device) = (inputs.task(), cublas.stream.device());
        let (shape, [of_a, of_b]) = (task.shape(), inputs.scales());
        let buffers = [
            device.upload(inputs.bias())?,
            device.upload(inputs.c())?,
            device.upload(of_a)?,
            device.upload(of_b)?,
        ];
        let [bias, c, scales @ ..] = buffers.each_ref().map(|buffer| buffer.as_slice().address());
        let extras = Extras { bias, c: (shape.fusion == Some(Fusion::PlusC)).then_some(c), scales };
        let mut calls = Vec::new();
        if let Some(groups) = shape.groups() {
            let (input, output) = (shape.dtype.bytes(), shape.out_dtype.bytes());
            for (group, rows) in groups.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
                let Shape { m, n, k, .. } = *shape;
                let (part, starts) = if shape.has_groups_along_k() {
                    (
                        [m, rows.len()],
                        [rows.start * m * input, rows.start * n * input, group * m * n * output],
                    )
                } else {
                    (
                        [rows.len(), k],
                        [rows.start * k * input, group * n * k * input, rows.start * n * output],
                    )
                };
                let (part, starts) = (
                    Shape { m: part[0], k: part[1], batch: 1, ..shape.clone() },
                    starts.map(|start| start as u64),
                );
                calls.push((cublas.prepare_at(&part, starts, extras)?, starts));
            }
        } else {
            calls.push((cublas.prepare_at(shape, [0; 3], extras)?, [0; 3]));
        }
        let is_gated = shape.fusion == Some(Fusion::Swiglu);
        let gate = is_gated
            .then(|| Gate::new(device, shape.out_dtype, shape.batch * shape.m * shape.n / 2))
            .transpose()?;
        Ok(Self { cublas, calls, gate, _extras: buffers })
    }

    /// How many of the heuristic's algorithms every call has.
    pub(crate) fn algorithm_count(&self) -> usize {
        self.calls.iter().map(|(matmul, _)| matmul.algorithms.len()).min().unwrap_or(0)
    }

    /// Queues the task on the library's stream.
    ///
    /// # Safety
    ///
    /// The operands must be the task's, aligned to 256 bytes. They and the baseline must outlive the work, and
    /// each replay of a graph that captures it.
    pub(crate) unsafe fn run(&self, algorithm: usize, operands: &DeviceOperands<'_>) -> Result<()> {
        let product =
            self.gate.as_ref().map_or(operands.d.address(), |gate| gate.product.as_slice().address());
        for (matmul, [a, b, d]) in &self.calls {
            // SAFETY: the caller vouches for the operands, and each call was prepared for its part of them.
            unsafe {
                matmul.run(algorithm, [operands.a.address() + a, operands.b.address() + b, product + d])
            }?;
        }
        // SAFETY: the gate was made for the task's D.
        self.gate.iter().try_for_each(|gate| unsafe { gate.run(&self.cublas.stream, &operands.d) })
    }
}
