//! A task in `cute-gemm`'s terms.

use cute_gemm::{Blueprint, Epilogue, Gemm, MatLayout, MatMut, MatRef, Plan, Problem, Role};
use cute_runtime::{Buffer, DType, DeviceFacts, Stream};

use crate::{Activation, Inputs, KernelChoice, Result, Task, rotation::DeviceOperands, task::Operand};

/// The name under which [`Epilogue::bias`] reads its input.
const BIAS: &str = "bias";

impl Operand {
    fn layout(&self) -> MatLayout {
        let ([batch, rows, cols], [batch_stride, strides @ ..]) =
            (self.geometry.extents, self.geometry.strides);
        // In memory it is `f32`; `tf32` is a setting of the call.
        let stored = if self.dtype == DType::TF32 { DType::F32 } else { self.dtype };
        MatLayout::strided(stored, [rows, cols], strides).batched(batch, batch_stride)
    }
}

impl Task {
    /// The kernels that this task gets on such a device.
    pub fn blueprint(&self, facts: &DeviceFacts, choice: &KernelChoice) -> Result<Blueprint> {
        Ok(Blueprint::new(facts, &self.problem(&self.epilogue()), choice.options())?)
    }

    fn problem(&self, epilogue: &Epilogue) -> Problem {
        let mut problem = Problem::new(self.d.layout(), self.a.layout(), self.b.layout());
        for (role, operand) in [(Role::C, self.c), (Role::Input(BIAS), self.bias)] {
            if let Some(operand) = operand {
                problem = problem.with(role, operand.layout());
            }
        }
        problem.epilogue(epilogue).tf32(self.a.dtype == DType::TF32)
    }

    fn epilogue(&self) -> Epilogue {
        let biased = if self.bias.is_some() { Epilogue::new().bias() } else { Epilogue::new() };
        match self.formula.activation {
            None => biased,
            Some(Activation::Relu) => biased.relu(),
            Some(Activation::Gelu) => biased.gelu(),
            Some(Activation::Silu) => biased.silu(),
        }
    }
}

/// A plan, with everything that it needs on the device besides A, B and D.
pub(crate) struct Kernel<'a> {
    stream: &'a Stream,
    task: &'a Task,
    epilogue: Epilogue,
    plan: Plan,
    c: Buffer<u8>,
    bias: Buffer<u8>,
    workspace: Buffer<u8>,
}

impl<'a> Kernel<'a> {
    pub(crate) fn new(stream: &'a Stream, inputs: &'a Inputs, choice: &KernelChoice) -> Result<Self> {
        let (device, task) = (stream.device(), inputs.task());
        let epilogue = task.epilogue();
        let plan = Plan::with_options(device, &task.problem(&epilogue), choice.options())?;
        let (c, bias) = (device.upload(&inputs.c)?, device.upload(&inputs.bias)?);
        let workspace = device.alloc(plan.workspace_bytes())?;
        Ok(Self { stream, task, epilogue, plan, c, bias, workspace })
    }

    pub(crate) fn describe(&self) -> String {
        self.plan.blueprint().to_string()
    }

    pub(crate) fn run(&mut self, operands: DeviceOperands<'_>) -> Result<()> {
        let Task { a, b, c, bias, d, formula, .. } = self.task;
        let mut call = Gemm::new(
            MatMut::new(operands.d, 0, d.layout())?,
            MatRef::new(operands.a, 0, a.layout())?,
            MatRef::new(operands.b, 0, b.layout())?,
        );
        call = call.alpha(formula.alpha).tf32(a.dtype == DType::TF32).epilogue(&self.epilogue);
        if let Some(c) = c {
            call = call.plus(formula.beta, MatRef::new(&self.c, 0, c.layout())?);
        }
        if let Some(bias) = bias {
            call = call.input(BIAS, MatRef::new(&self.bias, 0, bias.layout())?);
        }
        Ok(self.plan.run(self.stream, call, Some(self.workspace.as_slice_mut()))?)
    }
}
