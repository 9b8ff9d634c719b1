//! The escape hatch: instructions that the builder has no function for.

use std::marker::PhantomData;

use crate::error::{ensure, invalid};
use crate::ir::{Arg, Class, Reg};
use crate::trace::{self, emit, locate, register};
use crate::value::Sealed;
use crate::{DType, Float, Int, Pred, Result, Scalar, Value};

/// One hand-written PTX instruction. `$0`, `$1` and so on stand for its operands, in the order in which
/// they are added.
///
/// ```
/// use cute_ptx::prelude::*;
///
/// let kernel = Kernel::build("count_bits", Arch::Sm80, 32, |k| {
///     let out = Tensor::new(k.pointer_param("out", DType::I32, 4), Layout::col_major(Int::from(32))?);
///     let mut popc = Asm::new("popc.b32 $0, $1");
///     let bits = popc.output::<Int>(DType::I32);
///     popc.input(thread_idx(0), DType::I32).emit()?;
///     out.set(thread_idx(0), bits.get())
/// })?;
/// assert!(kernel.ptx().contains("popc.b32"));
/// # Ok::<(), cute_ptx::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "an instruction is recorded by `emit`"]
pub struct Asm<'a> {
    template: &'a str,
    operands: Vec<Arg>,
}

/// A register that an [`Asm`] writes.
#[derive(Clone, Copy, Debug)]
pub struct AsmOutput<T> {
    reg: Reg,
    unsigned: bool,
    kind: PhantomData<T>,
}

impl<T: Scalar> AsmOutput<T> {
    /// The value, once the instruction has been emitted.
    pub fn get(self) -> T {
        T::convert(if self.unsigned { Int::unsigned(self.reg).into() } else { Value::unknown(self.reg) })
    }
}

impl<'a> Asm<'a> {
    /// Starts an instruction. `template` has no closing semicolon.
    #[track_caller]
    pub fn new(template: &'a str) -> Self {
        locate();
        Self { template, operands: Vec::new() }
    }

    /// Adds an operand that the instruction writes: a 32- or 64-bit integer or float.
    pub fn output<T: Scalar>(&mut self, dtype: DType) -> AsmOutput<T> {
        self.add_output(class_for(dtype), dtype == DType::U32)
    }

    /// Adds a predicate that the instruction writes.
    pub fn output_pred(&mut self) -> AsmOutput<Pred> {
        self.add_output(Class::Pred, false)
    }

    fn add_output<T>(&mut self, class: Class, unsigned: bool) -> AsmOutput<T> {
        let reg = register(class);
        self.operands.push(reg.into());
        AsmOutput { reg, unsigned, kind: PhantomData }
    }

    /// Adds an operand that the instruction reads, converted to a 32- or 64-bit integer or float.
    pub fn input(mut self, value: impl Into<Value>, dtype: DType) -> Self {
        let (value, class) = (value.into(), class_for(dtype));
        let reg = match (value, class) {
            (Value::Int(value), Class::F64) => value.to_f64().reg(class),
            (_, Class::F32 | Class::F64) => Float::convert(value).reg(class),
            _ => Int::convert(value).reg(class),
        };
        self.operands.push(reg.into());
        self
    }

    /// Adds a predicate that the instruction reads.
    pub fn input_pred(mut self, condition: Pred) -> Self {
        self.operands.push(condition.into());
        self
    }

    /// Raises the module's PTX ISA version to the one that introduced the instruction.
    pub fn since_ptx(self, major: u32, minor: u32) -> Self {
        trace::with(|trace| trace.signature.version = trace.signature.version.max((major, minor)));
        self
    }

    /// Records the instruction. It is never removed or merged with another.
    pub fn emit(self) -> Result {
        let mut pieces = self.template.split('$');
        let mut parts = vec![Arg::from(pieces.next().unwrap_or_default())];
        for piece in pieces {
            let (number, text) = piece.split_at(piece.bytes().take_while(u8::is_ascii_digit).count());
            let operand = number.parse().ok().and_then(|number: usize| self.operands.get(number));
            ensure!(
                operand.is_some(),
                "`${number}` in `{}` is none of its {} operands",
                self.template,
                self.operands.len()
            );
            parts.extend(operand.cloned().into_iter().chain([text.into()]));
        }
        emit("", vec![Arg::Joined(parts)]);
        Ok(())
    }
}

fn class_for(dtype: DType) -> Class {
    match dtype {
        DType::F32 => Class::F32,
        DType::F64 => Class::F64,
        DType::I32 | DType::U32 => Class::B32,
        DType::I64 | DType::U64 => Class::B64,
        _ => {
            trace::fail(invalid!("an operand is a 32- or 64-bit integer or float, not {dtype}"));
            if dtype.is_float() { Class::F32 } else { Class::B32 }
        }
    }
}
