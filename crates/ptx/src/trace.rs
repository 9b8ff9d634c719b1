//! The kernel, or the pure function, that this thread is recording.
//!
//! It is thread-local so that register handles can be `Copy`, carry no lifetime, and go through the
//! layout algebra as ordinary integers do.

use std::cell::RefCell;
use std::panic::Location;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rustc_hash::FxHashMap;

use crate::int::Sums;
use crate::ir::{Arg, Class, Guard, Instruction, Kind, Reg, Statement};
use crate::kernel::Signature;
use crate::memory::FragmentState;
use crate::pipeline::Filling;
use crate::pure::{self, Recording};
use crate::{Arch, Error, Pred};

thread_local! {
    static CURRENT: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

pub(crate) struct Trace {
    pub(crate) kernel: u32,
    pub(crate) signature: Signature,
    pub(crate) statements: Vec<Statement>,
    pub(crate) sums: Sums,
    pub(crate) error: Option<Error>,
    /// Present if this is the trace of a [`PureFn`](crate::PureFn).
    pub(crate) pure: Option<Recording>,
    /// Code has been recorded for the cluster's size as it stands.
    pub(crate) cluster_is_settled: bool,
    /// The scope that each register was made in.
    pub(crate) homes: Vec<u32>,
    /// The accumulators of each `wgmma` that decides at run time whether to read them.
    pub(crate) accumulators: Vec<Vec<Reg>>,
    /// What is known of each tensor in registers.
    pub(crate) fragments: Vec<FragmentState>,
    /// For each pointer, the parameters that it may have come from.
    pub(crate) pointers: Vec<Vec<usize>>,
    /// The end of the shared memory that is in use.
    pub(crate) shared_top: i64,
    /// The loads into the stage that a [`RingProducer`](crate::RingProducer) is filling.
    pub(crate) filling: Option<Filling>,
    /// The outputs of each [`Asm`](crate::Asm) that has not been emitted yet.
    pub(crate) unemitted: Vec<Reg>,
    /// A loop's body is being traced again, only to be compared.
    pub(crate) is_retracing: bool,
    /// The open branches and loops, outermost first.
    scopes: Vec<Scope>,
    /// How many of them are loops.
    loops: u32,
    /// Numbers the scopes and labels.
    names: u32,
    /// The author's line that instructions are attributed to.
    pub(crate) location: &'static Location<'static>,
}

#[derive(Default)]
struct Scope {
    id: u32,
    computed: FxHashMap<(String, Vec<Arg>), Reg>,
}

/// Records what `body` does, and puts back the kernel that was being recorded around it.
pub(crate) fn record<R>(
    signature: Signature,
    location: &'static Location<'static>,
    pure: Option<Recording>,
    body: impl FnOnce() -> R,
) -> (R, Trace) {
    struct Outer(Option<Trace>);
    impl Drop for Outer {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }
    static KERNELS: AtomicU32 = AtomicU32::new(0);

    let _outer = Outer(CURRENT.replace(Some(Trace {
        kernel: KERNELS.fetch_add(1, Ordering::Relaxed),
        signature,
        statements: Vec::new(),
        sums: Sums::default(),
        error: None,
        pure,
        cluster_is_settled: false,
        homes: Vec::new(),
        accumulators: Vec::new(),
        fragments: Vec::new(),
        pointers: Vec::new(),
        shared_top: 0,
        filling: None,
        unemitted: Vec::new(),
        is_retracing: false,
        scopes: vec![Scope::default()],
        loops: 0,
        names: 0,
        location,
    })));
    (body(), CURRENT.take().expect("a nested kernel puts this one back"))
}

pub(crate) fn with<R>(action: impl FnOnce(&mut Trace) -> R) -> R {
    CURRENT.with_borrow_mut(|trace| {
        action(trace.as_mut().expect("instructions are recorded only inside `Kernel::build`"))
    })
}

/// As [`with`], for what constants can do outside a kernel too.
pub(crate) fn try_with<R>(action: impl FnOnce(&mut Trace) -> R) -> Option<R> {
    CURRENT.with_borrow_mut(|trace| trace.as_mut().map(action))
}

impl Trace {
    /// Whether a value of `kernel` belongs here. If not, a pure function fails and a kernel panics.
    pub(crate) fn check_owner(&mut self, kernel: u32) -> bool {
        if kernel != self.kernel {
            let location = self.location;
            assert!(self.pure.is_some(), "a value of one kernel is used in another, at {location}");
            let reason = "the closure uses a value of a kernel, or of another run of a closure".to_owned();
            self.error.get_or_insert(Error::Invalid { reason, location });
        }
        kernel == self.kernel
    }

    /// Fails the trace unless `reg` was made in it, in a scope that is still open.
    pub(crate) fn check_visible(&mut self, reg: Reg) {
        if self.check_owner(reg.kernel) && !self.is_open(self.homes[reg.index as usize]) {
            self.error.get_or_insert(Error::Escaped { location: self.location });
        }
    }

    /// The innermost open scope.
    pub(crate) fn scope(&self) -> u32 {
        self.scopes.last().map_or(0, |scope| scope.id)
    }

    /// Whether a scope is open, so that what it has recorded precedes what comes now on every path.
    pub(crate) fn is_open(&self, scope: u32) -> bool {
        self.scopes.iter().any(|open| open.id == scope)
    }

    pub(crate) fn is_in_branch(&self) -> bool {
        self.scopes.len() > 1
    }

    /// A register that outlives every open branch and loop.
    pub(crate) fn outermost_register(&mut self, class: Class) -> Reg {
        self.register_in(0, class)
    }

    fn register_in(&mut self, scope: u32, class: Class) -> Reg {
        self.homes.push(scope);
        Reg { kernel: self.kernel, index: self.homes.len() as u32 - 1, class }
    }

    pub(crate) fn push(&mut self, guard: Option<Guard>, opcode: String, args: Vec<Arg>, kind: Kind) {
        let instruction = Instruction { guard, opcode, args, kind, location: self.location };
        if self.pure.is_some() && self.error.is_none() {
            self.error = pure::check(&instruction).err();
        }
        instruction.args.iter().for_each(|arg| arg.for_each_reg(&mut |reg| self.check_visible(reg)));
        guard.iter().for_each(|guard| self.check_visible(guard.reg));
        self.statements.push(Statement::Instruction(instruction));
    }
}

/// Attributes what follows to the caller's line, unless the caller is this library or the algebra, or the standard
/// library calling a function that was passed by name.
#[track_caller]
pub(crate) fn locate() {
    static LIBRARIES: LazyLock<[Option<&str>; 2]> =
        LazyLock::new(|| [file!(), cute_rs::ROOT_SOURCE_FILE].map(|root| Path::new(root).parent()?.to_str()));
    let caller = Location::caller();
    let file = caller.file();
    let is_call_by_name =
        file.ends_with("function.rs") && Path::new(file).ends_with("core/src/ops/function.rs");
    if !is_call_by_name && !LIBRARIES.iter().flatten().any(|src| file.starts_with(src)) {
        CURRENT.with_borrow_mut(|trace| trace.iter_mut().for_each(|trace| trace.location = caller));
    }
}

#[track_caller]
pub(crate) fn location() -> &'static Location<'static> {
    let caller = Location::caller();
    CURRENT.with_borrow(|trace| trace.as_ref().map_or(caller, |trace| trace.location))
}

/// Keeps the first error of an operation that cannot return one.
pub(crate) fn fail(error: Error) {
    with(|trace| _ = trace.error.get_or_insert(error));
}

pub(crate) fn note_written_param(position: usize) {
    with(|trace| {
        trace.signature.params.get_mut(position).into_iter().for_each(|param| param.is_written = true)
    });
}

pub(crate) fn register(class: Class) -> Reg {
    with(|trace| trace.register_in(trace.scope(), class))
}

/// Records an instruction with effects.
pub(crate) fn emit(opcode: impl Into<String>, args: Vec<Arg>) {
    emit_if(Pred::TRUE, opcode, args);
}

pub(crate) fn emit_if(condition: Pred, opcode: impl Into<String>, args: Vec<Arg>) {
    if condition != Pred::FALSE {
        with(|trace| trace.push(condition.guard(), opcode.into(), args, Kind::Effect));
    }
}

/// Records an instruction whose only effect is to define `result`.
pub(crate) fn define(opcode: impl Into<String>, result: Arg, mut args: Vec<Arg>) {
    args.insert(0, result);
    with(|trace| trace.push(None, opcode.into(), args, Kind::Definition));
}

/// The result of an instruction that reads something which may change, such as a [`Var`](crate::Var).
pub(crate) fn snapshot(class: Class, opcode: impl Into<String>, args: Vec<Arg>) -> Reg {
    let result = register(class);
    define(opcode, result.into(), args);
    result
}

/// The result of an instruction that depends on its arguments alone. It is recorded once in a scope.
pub(crate) fn compute(class: Class, opcode: impl Into<String>, args: Vec<Arg>) -> Reg {
    let key = (opcode.into(), args);
    if let Some(known) = with(|trace| trace.scopes.iter().find_map(|scope| scope.computed.get(&key).copied()))
    {
        return known;
    }
    let result = register(class);
    with(|trace| {
        let args = [result.into()].into_iter().chain(key.1.iter().cloned()).collect();
        trace.push(None, key.0.clone(), args, Kind::Pure);
        trace.scopes.last_mut().map(|scope| scope.computed.insert(key, result))
    });
    result
}

pub(crate) fn statement(statement: Statement) {
    with(|trace| trace.statements.push(statement));
}

/// A label that no other statement has.
pub(crate) fn new_label(purpose: &str) -> String {
    with(|trace| {
        trace.names += 1;
        format!("${purpose}_{}", trace.names)
    })
}

/// Runs `body` as a branch or loop body, whose values end with it.
pub(crate) fn scoped<R>(body: impl FnOnce() -> R) -> R {
    let opening_line = location();
    open_scope();
    let result = body();
    close_scope();
    with(|trace| trace.location = opening_line);
    result
}

pub(crate) fn open_scope() {
    with(|trace| {
        trace.names += 1;
        trace.scopes.push(Scope { id: trace.names, ..Scope::default() });
        trace.statements.push(Statement::Indent);
    });
}

pub(crate) fn close_scope() {
    with(|trace| {
        trace.scopes.pop();
        trace.statements.push(Statement::Dedent);
    });
}

/// As [`scoped`], for what a loop repeats.
pub(crate) fn repeated<R>(body: impl FnOnce() -> R) -> R {
    with(|trace| {
        trace.loops += 1;
        trace.pure.iter_mut().for_each(|recording| recording.has_loop = true);
    });
    let result = scoped(body);
    with(|trace| trace.loops -= 1);
    result
}

/// How many loops are open.
pub(crate) fn loop_depth() -> u32 {
    with(|trace| trace.loops)
}

/// An instruction, or a family of them, that not every target or PTX version has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Feature {
    name: &'static str,
    version: (u32, u32),
    exists_on: fn(Arch) -> bool,
}

impl Feature {
    pub(crate) const IGNORE_SOURCE: Self =
        Self { name: "predicated cp.async", version: (7, 5), exists_on: |_| true };
    pub(crate) const PARITY_WAIT: Self =
        Self { name: "mbarrier parity wait", version: (7, 1), exists_on: |_| true };
    pub(crate) const CACHE_HINT: Self = Self { name: "cache hints", version: (7, 4), exists_on: |_| true };
    pub(crate) const FP8: Self =
        Self { name: "FP8 conversions", version: (8, 1), exists_on: |arch| arch >= Arch::Sm89 };
    pub(crate) const FP8_MMA: Self =
        Self { name: "FP8 mma.sync", version: (8, 4), exists_on: |arch| arch >= Arch::Sm89 };
    pub(crate) const WGMMA: Self =
        Self { name: "wgmma", version: (8, 0), exists_on: |arch| arch == Arch::Sm90a };
    pub(crate) const MIXED_SIGN_WGMMA: Self = Self { version: (8, 4), ..Self::WGMMA };
    pub(crate) const RESTRICTED_FENCE: Self = Self { version: (8, 6), ..Self::since_hopper("clusters") };
    pub(crate) const TCGEN05: Self = Self {
        name: "tcgen05",
        version: (8, 6),
        exists_on: |arch| matches!(arch, Arch::Sm100a | Arch::Sm103a),
    };
    pub(crate) const INTEGER_TCGEN05: Self =
        Self { name: "integer tcgen05.mma", exists_on: |arch| arch == Arch::Sm100a, ..Self::TCGEN05 };
    pub(crate) const SCALED_MMA: Self =
        Self { name: "block-scaled mma.sync", version: (8, 7), exists_on: |arch| arch == Arch::Sm120a };
    pub(crate) const SCALED_TCGEN05: Self = Self { version: (8, 7), ..Self::TCGEN05 };

    /// Something that arrived with Hopper and stayed.
    pub(crate) const fn since_hopper(name: &'static str) -> Self {
        Self { name, version: (8, 0), exists_on: |arch| arch >= Arch::Sm90a }
    }

    /// Raises the module's PTX version to this feature's, or fails the kernel if its target lacks it.
    /// A pure function leaves that to its callers.
    pub(crate) fn require(self) {
        with(|trace| {
            if let Some(recording) = &mut trace.pure {
                return recording.features.push(self);
            }
            let arch = trace.signature.arch;
            trace.signature.version = trace.signature.version.max(self.version);
            if !(self.exists_on)(arch) {
                trace.error.get_or_insert(Error::Unsupported {
                    arch,
                    feature: self.name,
                    location: trace.location,
                });
            }
        });
    }
}

pub(crate) fn arch() -> Arch {
    with(|trace| trace.signature.arch)
}
