//! Branches, calls, and instructions that steer a thread or its grid.

use super::{Result, Statement, builder::Link, frame::Symbol, matrix};
use crate::{
    program::{
        address::AddressSpace,
        op::{CollectiveKind, Op, Pc},
    },
    syntax::{
        Type,
        ast::{Label, Operand},
    },
};

pub(super) fn link<'a>(s: &mut Statement<'_, 'a>) -> Result<Link<'a>> {
    if !matches!(s.opcode(), "bra" | "brx" | "ret" | "call") {
        return super::instruction(s).map(Link::Done);
    }
    s.has("uni");
    match s.opcode() {
        "bra" => Ok(Link::Branch(Op::Branch(label(s)?.position as Pc))),
        "brx" => {
            let index = s.expect(&["idx"]).and_then(|_| s.source(Type::U(32)))?;
            let targets = label(s)?
                .targets
                .iter()
                .map(|name| Ok(s.label(name)?.position as Pc))
                .collect::<Result<Vec<_>>>()?;
            s.builder.spend(targets.len(), s.line())?;
            Ok(Link::Branch(Op::BranchIndexed { index, targets }))
        }
        "ret" => Ok(Link::Return),
        _ => call(s),
    }
}

fn label<'a>(s: &mut Statement<'_, 'a>) -> Result<&'a Label<'a>> {
    if let Operand::Name(name) = s.next()? { s.label(name) } else { Err(s.malformed("needs a label")) }
}

/// The local address and size of each `.param` variable in a call's list, if a list comes next.
fn parameter_list(s: &mut Statement<'_, '_>) -> Result<Vec<(u64, u64)>> {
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

fn call<'a>(s: &mut Statement<'_, 'a>) -> Result<Link<'a>> {
    let results = parameter_list(s)?;
    let &Operand::Name(name) = s.next()? else { return Err(s.malformed("needs a function's name")) };
    let arguments = parameter_list(s)?;
    let Some(callee) = s.builder.context.functions.get(name).filter(|callee| !callee.is_kernel) else {
        let op = match (name, &arguments[..], &results[..]) {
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
        };
        return Ok(Link::Done(op));
    };
    if (results.len(), arguments.len()) != (callee.results.len(), callee.parameters.len()) {
        return Err(s.malformed(&format!("does not match the parameters of `{name}`")));
    }
    let names = callee.results.iter().chain(&callee.parameters).map(|parameter| parameter.name);
    let places = results.into_iter().chain(arguments).map(|(address, bytes)| Symbol::Memory {
        space: AddressSpace::Local,
        address,
        bytes,
    });
    Ok(Link::Call { callee, parameters: names.zip(places).collect() })
}

pub(super) fn simple(s: &mut Statement<'_, '_>) -> Result<Op> {
    match s.opcode() {
        "exit" => Ok(Op::Exit),
        "trap" | "brkpt" => Ok(Op::Trap),
        "nanosleep" => s.expect(&["u32"]).and_then(|_| s.source(Type::U(32))).map(|_| Op::Sleep),
        "pmevent" => {
            s.skip_rest();
            Ok(Op::Nothing)
        }
        "griddepcontrol" => {
            s.require_sm(90)?;
            Ok(if s.expect(&["wait", "launch_dependents"])? == "wait" {
                Op::WaitForPrerequisites
            } else {
                Op::LaunchDependents
            })
        }
        _ => {
            s.require_architecture(None)?;
            s.expect(&["inc", "dec"]).and_then(|_| s.expect(&["u32"]))?;
            match s.immediate()? {
                count @ 24..=256 if count % 8 == 0 => {
                    matrix::aligned(s, CollectiveKind::SetRegisters(count as u32))
                }
                count => Err(s.malformed(&format!(
                    "asks for {count} registers, which is not a multiple of 8 from 24 to 256"
                ))),
            }
        }
    }
}
