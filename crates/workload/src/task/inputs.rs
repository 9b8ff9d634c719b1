//! A task's values, and the check of its result.

use std::{fmt, ops::Range};

use cute_check::{Check, Report, View};
use cute_runtime::DType;

use super::{Activation, Operand, Stored, Task, require_host_memory};
use crate::{Fusion, Result};

/// The values of a [`Task`]'s inputs, laid out as on the device.
#[derive(Clone)]
pub struct Inputs {
    pub(crate) task: Task,
    pub(crate) a: Vec<u8>,
    pub(crate) b: Vec<u8>,
    pub(crate) c: Vec<u8>,
    pub(crate) bias: Vec<u8>,
    pub(crate) scales: [Vec<u8>; 2],
    pub(crate) stored: Stored,
}

impl Inputs {
    /// Normally distributed values, the same for the same seed.
    ///
    /// # Errors
    ///
    /// [`Error::HostMemory`](crate::Error::HostMemory).
    pub fn random(task: &Task, seed: u64) -> Result<Self> {
        // A check reads D back, so a task whose D cannot fit is refused before its values are drawn.
        require_host_memory(task.input_bytes() + task.d.bytes())?;
        let draw = |operand: Option<Operand>, index: u64| {
            operand
                .map(|operand| operand.scalar.random_normal(operand.elements(), seed.rotate_left(8) ^ index))
                .unwrap_or_default()
        };
        let (mut a, mut b) = (draw(Some(task.a), 1), draw(Some(task.b), 2));
        let stored = task.store([&mut a, &mut b])?;
        let scales = task.scales.map(|scales| scales.random(seed)).unwrap_or_default();
        Ok(Self { task: task.clone(), a, b, c: draw(task.c, 3), bias: draw(task.bias, 4), scales, stored })
    }

    /// What these are the inputs of.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The bytes of A and of B.
    pub fn operands(&self) -> [&[u8]; 2] {
        [&self.a, &self.b]
    }

    /// The bytes of C; none if there is no C.
    pub fn c(&self) -> &[u8] {
        &self.c
    }

    /// The bytes of the bias; none if there is no bias.
    pub fn bias(&self) -> &[u8] {
        &self.bias
    }

    /// The bytes of the scales of A and of B; none if there are no scales.
    pub fn scales(&self) -> &[Vec<u8>; 2] {
        &self.scales
    }

    /// Prepares the comparison with the reference, for any number of outputs.
    pub fn checker(&self) -> Checker<'_> {
        let Task { a, b, d, ref shape, .. } = self.task;
        let Some(groups) = shape.groups() else {
            return Checker(vec![(self.check(a.view(&self.a), b.view(&self.b)), (d, 0))]);
        };
        if shape.m * shape.batch == 0 {
            // No group has a result, so the one part to check is empty.
            let (a, b) = (a.part(0, 0..0).0.columns(0..0).0, b.part(0, 0..0).0);
            return Checker(vec![(self.check(a.view(&[]), b.view(&[])), d.part(0, 0..0))]);
        }
        if shape.has_groups_along_k() {
            let check = |(group, depth): (usize, Range<usize>)| {
                let ((a, a_start), (b, b_start)) = (a.columns(depth.clone()), b.part(0, depth));
                (
                    self.check(a.view(&self.a[a_start..]), b.view(&self.b[b_start..])),
                    d.part(group, 0..shape.m),
                )
            };
            return Checker(groups.into_iter().enumerate().map(check).collect());
        }
        let check = |(group, rows): (usize, Range<usize>)| {
            let ((a, a_start), (b, b_start)) = (a.part(0, rows.clone()), b.part(group, 0..shape.k));
            (self.check(a.view(&self.a[a_start..]), b.view(&self.b[b_start..])), d.part(0, rows))
        };
        Checker(groups.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()).map(check).collect())
    }

    fn check<'a>(&'a self, a: View<'a>, b: View<'a>) -> Check<'a> {
        let Task { c, bias, formula, ref shape, .. } = self.task;
        let mut check = Check::new(a, b).alpha(formula.alpha).nan_may_propagate();
        if let Some((depth, factor)) = self.task.scales.map(|scales| scales.factors(&self.scales)) {
            check = check.block_scales(depth, factor);
        }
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
        let is_gated = shape.fusion == Some(Fusion::Swiglu);
        if is_gated {
            check = check.paired_epilogue(|_, gate, up| Activation::Silu.apply(gate) * up);
        }
        if is_gated || matches!(formula.activation, Some(Activation::Gelu | Activation::Silu)) {
            // The exponential and the reciprocal are good to a few last places, and flush tiny results to 0.
            let (epsilon, tiny) = match shape.dtype {
                DType::F64 => (f64::EPSILON, f64::MIN_POSITIVE),
                _ => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            };
            // What a gate has lost is multiplied by a sum of K products, each below 64 for normal values.
            let gain = if is_gated { 64.0 * shape.k as f64 } else { 1.0 };
            check = check.epilogue_error(8.0 * epsilon, 1024.0 * tiny * gain);
        }
        check
    }
}

impl fmt::Debug for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inputs").field("task", &self.task).finish_non_exhaustive()
    }
}

/// A check for D, or one for each group of its rows, with the part of D and the byte at which that starts.
#[derive(Debug)]
pub struct Checker<'a>(Vec<(Check<'a>, (Operand, usize))>);

impl Checker<'_> {
    /// Reports on the last part.
    pub fn verify(&self, d: &[u8]) -> Result<Report> {
        let reports = self.0.iter().map(|(check, (part, start))| check.run(part.view(&d[*start..])));
        Ok(reports.collect::<Result<Vec<_>, _>>()?.pop().expect("a checker has a part"))
    }
}
