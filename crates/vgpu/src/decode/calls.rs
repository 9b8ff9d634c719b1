//! Calls, by name or through a pointer.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Result, Statement, builder::Link, frame::Symbol, lanewise::scalar};
use crate::{
    program::{
        address::AddressSpace,
        op::{LocalCopy, Op, Pc, RecursiveCall},
    },
    syntax::{
        Type,
        ast::{Function, Module, Operand, Variable},
    },
};

/// Functions have addresses from here up, where no memory lies.
const FIRST_FUNCTION_ADDRESS: u64 = 4 << 40;

/// A function to inline, with the places of its parameters and results.
pub(super) struct Callee<'a> {
    pub function: &'a Function<'a>,
    pub parameters: FxHashMap<&'a str, Symbol>,
}

impl Callee<'_> {
    /// The call of a function whose inlined copy starts at `entry` and has its parameters in `places`.
    pub(super) fn reenter(&self, entry: Pc, places: &FxHashMap<&str, Symbol>) -> RecursiveCall {
        let inwards =
            |parameter: &Variable<'_>| match (self.parameters[parameter.name], places[parameter.name]) {
                (
                    Symbol::Memory { address: from, bytes, .. },
                    Symbol::Memory { address: to, bytes: room, .. },
                ) => Some(LocalCopy { from: from as u32, to: to as u32, bytes: bytes.min(room) as u32 }),
                _ => None,
            };
        let outwards =
            |parameter| inwards(parameter).map(|copy| LocalCopy { from: copy.to, to: copy.from, ..copy });
        RecursiveCall {
            entry,
            arguments: self.function.parameters.iter().filter_map(inwards).collect(),
            results: self.function.results.iter().filter_map(outwards).collect(),
        }
    }
}

/// The functions that a module mentions other than to call them, and so may call through a pointer.
#[derive(Default)]
pub(super) struct FunctionPointers<'a> {
    targets: Vec<(u64, &'a Function<'a>)>,
    pub addresses: FxHashMap<&'a str, u64>,
}

impl<'a> FunctionPointers<'a> {
    pub(super) fn of(module: &'a Module<'a>) -> Self {
        let bodies = module.functions.iter().filter_map(|function| function.body.as_ref());
        let moves =
            bodies.flat_map(|body| &body.instructions).filter(|instruction| instruction.opcode == "mov");
        let initial_values = module.variables.iter().flat_map(|variable| &variable.initialiser);
        let mut mentioned = FxHashSet::default();
        for operand in moves.flat_map(|instruction| instruction.operands.get(1)).chain(initial_values) {
            operand.for_each_name(&mut |name| _ = mentioned.insert(name));
        }
        let functions = module.functions.iter().filter(|function| mentioned.contains(function.name));
        let mut pointers = Self::default();
        for (function, fresh) in functions.zip((FIRST_FUNCTION_ADDRESS..).step_by(16)) {
            let address = *pointers.addresses.entry(function.name).or_insert(fresh);
            if function.body.is_some() && !function.is_kernel {
                pointers.targets.push((address, function));
            }
        }
        pointers
    }
}

/// The local address and size of each `.param` variable of a call.
type Places = Vec<(u64, u64)>;

/// Reads a call's list of results or arguments, if a list comes next.
fn places(s: &mut Statement<'_, '_>) -> Result<Places> {
    let Some(Operand::List(items)) = s.peek() else { return Ok(Vec::new()) };
    s.next()?;
    let mut places = Vec::new();
    for item in items {
        match if let Operand::Name(name) = item { Some(s.symbol(name)?) } else { None } {
            Some(Symbol::Memory { space: AddressSpace::Local, address, bytes }) => {
                places.push((address, bytes))
            }
            _ => return Err(s.unsupported_with("an argument that is not a `.param` variable")),
        }
    }
    Ok(places)
}

/// `None` if the function has another number of results or parameters.
fn bind<'a>(function: &'a Function<'a>, results: &Places, arguments: &Places) -> Option<Callee<'a>> {
    if (results.len(), arguments.len()) != (function.results.len(), function.parameters.len()) {
        return None;
    }
    let names = function.results.iter().chain(&function.parameters).map(|parameter| parameter.name);
    let symbol = |&(address, bytes)| Symbol::Memory { space: AddressSpace::Local, address, bytes };
    Some(Callee { function, parameters: names.zip(results.iter().chain(arguments).map(symbol)).collect() })
}

pub(super) fn call<'a>(s: &mut Statement<'_, 'a>) -> Result<Link<'a>> {
    let results = places(s)?;
    let &Operand::Name(name) = s.next()? else { return Err(s.malformed("needs a function's name")) };
    let arguments = places(s)?;
    if s.peek().is_some() {
        // The prototype or list of targets says no more than the arguments do.
        s.next()?;
        return through_pointer(s, name, &results, &arguments);
    }
    if let Some(function) = s.builder.context.functions.get(name).filter(|function| !function.is_kernel) {
        let mismatch = || s.malformed(&format!("does not match the parameters of `{name}`"));
        return bind(function, &results, &arguments).map(Link::Call).ok_or_else(mismatch);
    }
    Ok(Link::Done(match (name, &arguments[..], &results[..]) {
        ("vprintf", &[(format, 8), (values, 8)], [] | [(_, 4)]) => Op::Print {
            parameters: [format as u32, values as u32],
            result: results.first().map(|result| result.0 as u32),
        },
        ("__assertfail", &[(message, 8), (file, 8), (line, 4), _, _], _) => {
            Op::AssertionFailed { parameters: [message as u32, file as u32, line as u32] }
        }
        _ => {
            return Err(
                s.unsupported_with(&format!("`{name}`, which is not a function defined in the module"))
            );
        }
    }))
}

fn through_pointer<'a>(
    s: &mut Statement<'_, 'a>,
    pointer: &'a str,
    results: &Places,
    arguments: &Places,
) -> Result<Link<'a>> {
    let targets = &s.builder.context.variables.functions.targets;
    s.builder.spend(targets.len(), s.line())?;
    let has_these_sizes = |function: &Function<'_>| {
        let declared = function.results.iter().chain(&function.parameters).map(|parameter| parameter.bytes);
        declared.eq(results.iter().chain(arguments).map(|&(_, bytes)| Some(bytes)))
    };
    let candidates = targets.iter().filter(|(_, function)| has_these_sizes(function));
    let (addresses, callees): (Vec<u64>, _) = candidates
        .filter_map(|&(address, function)| Some((address, bind(function, results, arguments)?)))
        .unzip();
    let (pointer, index) = (s.register(pointer, Type::U(64), false)?, s.builder.temporary(false));
    let select = scalar(index, [pointer], move |[pointer]| {
        addresses.iter().position(|&address| address == pointer).unwrap_or(addresses.len()) as u64
    });
    Ok(Link::CallOneOf { select, index, callees })
}
