//! A task's values, and the check of its result.

use std::fmt;

use cute_runtime::DType;
use cute_sys::{Check, Report};

use super::{Activation, Operand, Task};
use crate::Result;

/// The values of a [`Task`]'s inputs, laid out as on the device.
#[derive(Clone)]
pub struct Inputs {
    pub(crate) task: Task,
    pub(crate) a: Vec<u8>,
    pub(crate) b: Vec<u8>,
    pub(crate) c: Vec<u8>,
    pub(crate) bias: Vec<u8>,
}

impl Inputs {
    /// Normally distributed values, the same for the same seed.
    ///
    /// # Errors
    ///
    /// [`Error::HostMemory`](crate::Error::HostMemory).
    pub fn random(task: &Task, seed: u64) -> Result<Self> {
        let bytes =
            [Some(task.a), Some(task.b), task.c, Some(task.d)].iter().flatten().map(Operand::bytes).sum();
        // Running out of memory later would abort the process.
        Vec::<u8>::new().try_reserve_exact(bytes).map_err(|_| crate::Error::HostMemory { bytes })?;
        let draw = |operand: Option<Operand>, index: u64| {
            operand
                .map(|operand| operand.scalar.random_normal(operand.elements(), seed.rotate_left(8) ^ index))
                .unwrap_or_default()
        };
        let (a, b) = (draw(Some(task.a), 1), draw(Some(task.b), 2));
        Ok(Self { task: task.clone(), a, b, c: draw(task.c, 3), bias: draw(task.bias, 4) })
    }

    /// What these are the inputs of.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Prepares the comparison with the reference, for any number of outputs.
    pub(crate) fn checker(&self) -> Checker<'_> {
        let Task { a, b, c, bias, d, formula, .. } = self.task;
        let mut check = Check::new(a.view(&self.a), b.view(&self.b)).alpha(formula.alpha).nan_may_propagate();
        if let Some(c) = c {
            check = check.add(formula.beta, c.view(&self.c));
        }
        if bias.is_some() || formula.activation.is_some() {
            let bias = bias.map(|bias| bias.scalar.decode(&self.bias));
            check = check.epilogue(move |at, value| {
                let value = value + bias.as_ref().map_or(0.0, |bias| bias[at.col]);
                formula.activation.map_or(value, |activation| activation.apply(value))
            });
        }
        if matches!(formula.activation, Some(Activation::Gelu | Activation::Silu)) {
            // The exponential and the reciprocal are good to a few last places, and flush tiny results to 0.
            let (epsilon, tiny) = match a.dtype {
                DType::F64 => (f64::EPSILON, f64::MIN_POSITIVE),
                _ => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            };
            check = check.epilogue_error(8.0 * epsilon, 1024.0 * tiny);
        }
        Checker { check, d }
    }
}

impl fmt::Debug for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inputs").field("task", &self.task).finish_non_exhaustive()
    }
}

pub(crate) struct Checker<'a> {
    check: Check<'a>,
    d: Operand,
}

impl Checker<'_> {
    pub(crate) fn verify(&self, d: &[u8]) -> Result<Report> {
        Ok(self.check.run(self.d.view(d))?)
    }
}
