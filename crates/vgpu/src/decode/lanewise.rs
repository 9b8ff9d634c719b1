//! Turns a function of one lane's operands into an instruction for a whole warp.
//!
//! The function runs on all 32 lanes, active or not, so that the loop vectorises. It must not panic on any input.

use std::array;

use crate::program::{
    op::Op,
    registers::{Mask, Pred, Reg, Registers},
};

pub(super) fn compute(run: impl Fn(&mut Registers, Mask) + Send + Sync + 'static) -> Op {
    Op::Compute(Box::new(run))
}

/// For operands and a result of at most 32 bits.
pub(super) fn words<const N: usize>(
    result: Reg,
    sources: [Reg; N],
    f: impl Fn([u32; N]) -> u32 + Send + Sync + 'static,
) -> Op {
    compute(move |registers, mask| {
        let rows = sources.map(|reg| registers.words(reg));
        let mut results = [0; 32];
        for (lane, result) in results.iter_mut().enumerate() {
            *result = f(array::from_fn(|operand| rows[operand][lane]));
        }
        registers.set_words(result, mask, &results);
    })
}

/// For operands and a result of any width.
pub(super) fn values<const N: usize>(
    result: Reg,
    sources: [Reg; N],
    f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Op {
    compute(move |registers, mask| {
        let rows = sources.map(|reg| registers.halves(reg));
        let mut results = [0; 32];
        for (lane, result) in results.iter_mut().enumerate() {
            *result = f(array::from_fn(|operand| {
                u64::from(rows[operand][1][lane]) << 32 | u64::from(rows[operand][0][lane])
            }));
        }
        registers.set_values(result, mask, &results);
    })
}

/// For what is rare or slow anyway: runs only the active lanes, and compiles one loop for all such instructions.
pub(super) fn scalar<const N: usize>(
    result: Reg,
    sources: [Reg; N],
    f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Op {
    scalar_boxed(result, sources, Box::new(f))
}

fn scalar_boxed<const N: usize>(
    result: Reg,
    sources: [Reg; N],
    f: Box<dyn Fn([u64; N]) -> u64 + Send + Sync>,
) -> Op {
    compute(move |registers, mask| {
        for lane in crate::program::registers::lanes(mask) {
            registers.set_value(
                result,
                lane,
                f(array::from_fn(|index| registers.value(sources[index], lane))),
            );
        }
    })
}

/// For predicates alone, 32 lanes in a word.
pub(super) fn predicates<const N: usize>(result: Pred, sources: [Pred; N], f: fn([Mask; N]) -> Mask) -> Op {
    compute(move |registers, mask| {
        registers.set_pred(result, mask, f(sources.map(|pred| registers.test(pred))))
    })
}
