//! The outer layout of a composition, read as a mixed-radix number.
//!
//! An index into a flat layout has one digit for each mode, and its offset is the sum of digit times stride.
//! As a mode of the inner layout counts up, it moves one digit after another, and each stretch in which a
//! single digit moves is a mode of the result. Those modes add up to the composition exactly if no digit
//! ever overflows into the next.

use std::fmt;

use super::coalesce::{continues, merged};
use super::leaf::{ceil_div, is};
use super::tuple::Few;
use super::{Error, Layout, Leaf, Mode, Result, Stride, Tuple};

/// A digit that can overflow, and what the inner modes walked so far do to it.
#[derive(Clone, Copy)]
struct Digit<L> {
    mode: Mode<L>,
    /// The highest value that the inner modes of constant extent add up to.
    reached: i64,
    /// The largest extent times stride of one of those modes.
    widest_span: i64,
    /// How many inner modes run through the whole of a run-time radix.
    sweeps: u32,
}

/// What is left of an inner mode: `count` steps of `step` units of the current digit.
#[derive(Clone, Copy)]
struct Stretch<L> {
    count: L,
    step: L,
}

pub(super) struct Digits<'a, L> {
    operands: Operands<'a, L>,
    bounded: Few<Digit<L>>,
    /// The stride of the most significant digit, which never overflows.
    unbounded: Stride<L>,
    /// Whether the inner modes walked so far count downwards.
    descending: Option<bool>,
}

impl<'a, L: Leaf> Digits<'a, L> {
    pub(super) fn new(outer: &'a Layout<L>, inner: &'a Layout<L>) -> Self {
        let mut leaves = outer.0.few_leaves();
        // The last mode counts even if its extent is 1, since its stride says how the layout extends.
        let mut last = leaves.pop().unwrap_or_else(Mode::unit);
        let mut modes = merged(leaves);
        while let Some(&mode) = modes.last().filter(|&&mode| continues(mode, last)) {
            last = mode;
            modes.pop();
        }
        let bounded =
            modes.iter().map(|&mode| Digit { mode, reached: 0, widest_span: 0, sweeps: 0 }).collect();
        Self { operands: Operands { outer, inner }, bounded, unbounded: last.stride, descending: None }
    }

    /// The modes that the outer layout moves by as an inner mode takes `count` steps of `step`.
    pub(super) fn walk(&mut self, count: L, step: L) -> Result<Tuple<Mode<L>>> {
        if is(step, 0) {
            return Ok(Tuple::Leaf(Mode::new(count, 0)));
        }
        if self.bounded.is_empty() {
            return Ok(Tuple::Leaf(Mode { extent: count, stride: self.unbounded.times(step)? }));
        }
        if is(count, 1) {
            return Ok(Tuple::Leaf(Mode { extent: count, stride: self.stride_of_single_step(step) }));
        }
        let sign = L::from(self.direction(step)?);
        let mut left = Stretch { count, step: Stride::from(step).times(sign)?.scale() };
        let mut pieces = Few::new();
        for digit in &mut self.bounded {
            if is(left.count, 1) {
                break;
            }
            let step = left.step;
            if let Some(extent) = digit.take(&mut left, self.operands)? {
                pieces.push(Mode { extent, stride: digit.mode.stride.times(step)?.times(sign)? });
            }
        }
        if !is(left.count, 1) {
            pieces.push(Mode { extent: left.count, stride: self.unbounded.times(left.step)?.times(sign)? });
        }
        Ok(Layout::from_leaves(pieces).0)
    }

    /// A mode of extent 1 never moves, so any stride obeys the law. This one is CuTe's.
    fn stride_of_single_step(&self, step: L) -> Stride<L> {
        let divide = |step: i64, digit: &Digit<L>| {
            let radix = digit.mode.extent.as_const().filter(|&radix| radix > 0)?;
            Some(ceil_div(step.checked_abs()?, radix) * step.signum())
        };
        let step = step.as_const().and_then(|step| self.bounded.iter().try_fold(step, divide));
        step.and_then(|step| self.unbounded.times(L::from(step)).ok()).unwrap_or(L::from(0).into())
    }

    /// The sign of `step`. A negative index has negative digits, so opposite signs would borrow.
    fn direction(&mut self, step: L) -> Result<i64> {
        // A run-time step gets no further unless it equals an extent, so it is not negative.
        let descending = step.as_const().is_some_and(|step| step < 0);
        if *self.descending.get_or_insert(descending) != descending {
            let operands = self.operands;
            return Err(Error::Range(format!("{operands}: strides of both signs borrow across modes")));
        }
        Ok(if descending { -1 } else { 1 })
    }

    /// Refuses if the inner modes together overflow a digit.
    pub(super) fn check_no_carry(&self) -> Result<()> {
        let Some(digit) = self.bounded.iter().find(|digit| !digit.holds_its_modes()) else { return Ok(()) };
        let (operands, radix, reached) = (self.operands, digit.mode.extent, digit.reached);
        let message = match radix.as_const() {
            Some(_) => format!("{operands}: the modes together reach {reached} in a mode of extent {radix}"),
            None if digit.sweeps > 0 => {
                format!("{operands}: one mode fills extent {radix}, and another adds to it")
            }
            None if reached < digit.widest_span => {
                let divisor = digit.widest_span;
                let message =
                    format!("{operands}: extent {radix} is not known to be a multiple of {divisor}");
                return Err(Error::Divisibility { value: None, divisor, message });
            }
            None => {
                format!("{operands}: the modes together reach {reached}, which extent {radix} may not exceed")
            }
        };
        Err(Error::Carry { reached, extent: radix.as_const(), message })
    }
}

impl<L: Leaf> Digit<L> {
    /// Takes from `left` the steps that move this digit and returns their number, if there are any. What
    /// remains is counted in units of the next digit.
    fn take(&mut self, left: &mut Stretch<L>, operands: Operands<L>) -> Result<Option<L>> {
        let radix = self.mode.extent;
        if is(radix, 0) {
            return Err(Error::Range(format!("{operands}: the left operand is empty")));
        }
        if left.step == radix {
            left.step = L::from(1);
            return Ok(None);
        }
        let Some(step) = left.step.as_const() else { return Err(operands.not_constant("stride", left.step)) };
        match radix.as_const() {
            Some(radix) if step % radix == 0 => {
                left.step = L::from(step / radix);
                Ok(None)
            }
            Some(radix) => self.take_of_constant_radix(radix, step, left, operands).map(Some),
            None => {
                match left.count.as_const() {
                    Some(count) => self.record(count, step),
                    None if step == 1 && left.count == radix => self.sweeps += 1,
                    None => return Err(operands.not_constant("extent", left.count)),
                }
                Ok(Some(std::mem::replace(&mut left.count, L::from(1))))
            }
        }
    }

    fn take_of_constant_radix(
        &mut self,
        radix: i64,
        step: i64,
        left: &mut Stretch<L>,
        operands: Operands<L>,
    ) -> Result<L> {
        let room = ceil_div(radix, step);
        if let Some(count) = left.count.as_const().filter(|&count| count <= room) {
            self.record(count, step);
            return Ok(std::mem::replace(&mut left.count, L::from(1)));
        }
        // Each lap of the digit then starts this much later than the one before. Only stride 0 hides that.
        let drift = (step - radix % step) % step;
        let known_count = left.count.as_const();
        if drift != 0 && (step > radix || !self.mode.stride.is(0) || known_count.is_none()) {
            let message =
                format!("{operands}: stride {step} neither divides nor is a multiple of extent {radix}");
            return Err(Error::Divisibility {
                value: Some(radix.max(step)),
                divisor: radix.min(step),
                message,
            });
        }
        if !left.count.require_multiple_of(room) {
            let count = left.count;
            let message = format!(
                "{operands}: extent {count} is not a multiple of the {room} steps that fit extent {radix}"
            );
            return Err(Error::Divisibility { value: known_count, divisor: room, message });
        }
        self.record(room, step);
        self.record(known_count.map_or(1, |count| count / room), drift);
        *left = Stretch { count: left.count / L::from(room), step: L::from(1) };
        Ok(L::from(room))
    }

    fn record(&mut self, count: i64, step: i64) {
        self.reached = self.reached.saturating_add((count - 1).max(0).saturating_mul(step));
        self.widest_span = self.widest_span.max(count.saturating_mul(step));
    }

    fn holds_its_modes(&self) -> bool {
        let radix = self.mode.extent;
        match radix.as_const() {
            Some(radix) => self.reached < radix.max(1),
            None if self.sweeps > 0 => self.sweeps == 1 && self.reached == 0,
            // A run-time extent is at least as large as any number that divides it.
            None if self.reached < radix.divisor().max(1) => true,
            None => self.reached < self.widest_span && radix.require_multiple_of(self.widest_span),
        }
    }
}

/// The two sides of a composition, as an error names them.
#[derive(Clone, Copy)]
struct Operands<'a, L> {
    outer: &'a Layout<L>,
    inner: &'a Layout<L>,
}

impl<L: Leaf> Operands<'_, L> {
    fn not_constant(self, role: &str, leaf: L) -> Error {
        Error::NotConstant(format!(
            "{self}: {role} {leaf} decides where a mode splits, but is known only at run time"
        ))
    }
}

impl<L: Leaf> fmt::Display for Operands<'_, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} composed with {}", self.outer, self.inner)
    }
}
