//! Conditions.

use std::ops;

use crate::Scalar;
use crate::ir::{Arg, Class, Guard, Reg, args};
use crate::trace::{compute, locate};

/// A condition: a constant, or a predicate register. Combine conditions with `&`, `|` and `!`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pred {
    /// `None` stands for true.
    reg: Option<Reg>,
    negated: bool,
}

impl Pred {
    /// Always true.
    pub const TRUE: Self = Self { reg: None, negated: false };
    /// Always false.
    pub const FALSE: Self = Self { reg: None, negated: true };

    /// The value, if it is known now.
    pub fn as_const(self) -> Option<bool> {
        self.reg.is_none().then_some(!self.negated)
    }

    /// `if_true` where the condition holds, else `if_false`. Both are computed.
    #[track_caller]
    pub fn select<T: Scalar>(self, if_true: T, if_false: impl Into<T>) -> T {
        locate();
        let (a, b) = if self.negated { (if_false.into(), if_true) } else { (if_true, if_false.into()) };
        if self.reg.is_none() { a } else { T::select(Self { negated: false, ..self }, a, b) }
    }

    pub(crate) fn of(reg: Reg) -> Self {
        Self { reg: Some(reg), negated: false }
    }

    pub(crate) fn guard(self) -> Option<Guard> {
        self.reg.map(|reg| Guard { reg, negated: self.negated })
    }

    pub(crate) fn reg(self) -> Reg {
        match self.reg {
            Some(reg) if self.negated => compute(Class::Pred, "not.pred", args![reg]),
            Some(reg) => reg,
            None => compute(Class::Pred, "setp.ne.s32", args![i64::from(!self.negated), 0]),
        }
    }
}

impl From<bool> for Pred {
    fn from(value: bool) -> Self {
        Self { reg: None, negated: !value }
    }
}

impl From<Pred> for Arg {
    fn from(condition: Pred) -> Self {
        condition.reg().into()
    }
}

impl ops::Not for Pred {
    type Output = Self;

    fn not(self) -> Self {
        Self { negated: !self.negated, ..self }
    }
}

impl ops::BitAnd for Pred {
    type Output = Self;

    #[track_caller]
    fn bitand(self, other: Self) -> Self {
        locate();
        match (self.as_const(), other.as_const()) {
            (Some(true), _) | (_, Some(false)) => other,
            (_, Some(true)) | (Some(false), _) => self,
            _ if self.negated && other.negated => {
                !Self::of(compute(Class::Pred, "or.pred", args![!self, !other]))
            }
            _ => Self::of(compute(Class::Pred, "and.pred", args![self, other])),
        }
    }
}

impl ops::BitOr for Pred {
    type Output = Self;

    #[track_caller]
    fn bitor(self, other: Self) -> Self {
        !(!self & !other)
    }
}
