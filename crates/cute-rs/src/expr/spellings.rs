//! How C++ and Python spell literals and calls.

use super::arguments::Term;
use super::{Operation, Value};
use crate::value::{Coord, Error, Layout, Result, Stride, SwizzledLayout, Tiler, Tuple};

/// The names that only wrap their items into a tuple.
pub(super) fn is_tuple(name: &str) -> bool {
    matches!(
        name,
        "make_shape"
            | "make_stride"
            | "make_coord"
            | "make_step"
            | "make_tuple"
            | "Shape"
            | "Stride"
            | "Coord"
            | "Step"
    )
}

/// Makes a value of a literal's parts; `None` if there are too many or too few.
type Constructor = fn(&[Term]) -> Option<Result<Value>>;

/// The names of other literals, whose parts follow in either kind of brackets.
pub(super) fn literal(name: &str) -> Option<Constructor> {
    Some(match name {
        "Int" => |parts| if let [value] = parts { Some(value.get::<i64>().map(Value::from)) } else { None },
        "E" => |parts| {
            let path: Result<Vec<usize>> = parts.iter().map(Term::get).collect();
            Some(
                path.and_then(|path| Stride::nested(1, &path))
                    .map(|stride| Value::Strides(Tuple::Leaf(stride))),
            )
        },
        "make_tile" | "Tile" => |parts| {
            Some(
                parts
                    .iter()
                    .map(Term::get)
                    .collect::<Result<_>>()
                    .map(|modes| Value::Tiler(Tiler::ByMode(modes))),
            )
        },
        "ComposedLayout" => |parts| {
            let [swizzle, offset, layout] = parts else { return None };
            let composed = || {
                Ok(SwizzledLayout { swizzle: swizzle.get()?, offset: offset.get()?, layout: layout.get()? })
            };
            Some(composed().map(Value::Swizzled))
        },
        _ => return None,
    })
}

/// A name that stands alone.
pub(super) fn constant(name: &str) -> Option<Value> {
    Some(match name {
        "None" | "Underscore" => Value::Coord(Coord(Tuple::Leaf(None))),
        "LayoutLeft" | "GenColMajor" => Value::Compact { is_row_major: false },
        "LayoutRight" | "GenRowMajor" => Value::Compact { is_row_major: true },
        _ => return None,
    })
}

/// Our name for an operation.
pub(super) fn operation(name: &str) -> &str {
    match name {
        "Layout" => "make_layout",
        "layout" => "get",
        "slice_" => "slice",
        _ => name,
    }
}

/// `layout(coordinate)`, which is an offset, or with a `_` a slice.
pub(super) fn apply(layout: Term, coordinate: Term) -> Result<Value> {
    let name = if matches!(coordinate.value, Value::Coord(_)) { "slice" } else { "eval" };
    Operation::named(name, layout.column)?.call(layout.column, vec![layout, coordinate])
}

/// Calls `operation<constants...>(arguments...)` as C++ means it.
pub(super) fn call_template(
    operation: &Operation,
    column: usize,
    constants: Vec<Term>,
    mut arguments: Vec<Term>,
) -> Result<Value> {
    let rest = arguments.split_off(arguments.len().min(1));
    match operation.name() {
        // `size<1,0>(x)` is `size(get<1,0>(x))`.
        "size" | "cosize" | "rank" | "depth" | "shape" | "stride" => {
            arguments.extend(constants);
            let mode = Term { column, value: Operation::named("get", column)?.call(column, arguments)? };
            operation.call(column, [mode].into_iter().chain(rest).collect())
        }
        // `append<3>(x, mode)` adds the mode until x has that rank.
        "append" | "prepend" => {
            let ([rank], Some(mut whole), [mode]) = (&constants[..], arguments.pop(), &rest[..]) else {
                return Err(Error::Parse {
                    column,
                    message: format!("expected {}<rank>(x, mode)", operation.name()),
                });
            };
            let own = whole.inner_layout().map(|layout: Layout| layout.rank())?;
            let rank: usize = rank.get()?;
            for _ in 0..rank
                .checked_sub(own)
                .ok_or_else(|| Error::Rank(format!("{} has more than {rank} modes", whole.value)))?
            {
                whole = Term { column, value: operation.call(column, vec![whole, mode.clone()])? };
            }
            Ok(whole.value)
        }
        _ => operation.call(column, arguments.into_iter().chain(constants).chain(rest).collect()),
    }
}
