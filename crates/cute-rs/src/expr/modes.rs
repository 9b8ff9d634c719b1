//! Building layouts and regrouping their modes, as expressions call it.

use super::arguments::{Argument, Arguments, Term};
use super::operation::operation;
use super::{Operation, Value};
use crate::value::{Error, Layout, Result, Stride, Tuple};

pub(super) const OPERATIONS: &[Operation] = &[
    operation("make_layout", "shape, [stride] | layouts...", "a layout from its parts", make_layout),
    operation("col_major", "shape", "compact, leftmost mode contiguous", |args| {
        Layout::col_major(args.next::<Tuple>()?).map(Value::Layout)
    }),
    operation("row_major", "shape", "compact, rightmost mode contiguous", |args| {
        Layout::row_major(args.next::<Tuple>()?).map(Value::Layout)
    }),
    operation("make_ordered_layout", "shape, order", "compact, lowest number contiguous", |args| {
        let shape: Tuple = args.next()?;
        let order = order_of_leaves(&shape, &args.next()?)?;
        Layout::ordered(shape, &order).map(Value::Layout)
    }),
    operation("identity", "shape", "each coordinate mapped to itself", |args| {
        Layout::identity(&args.next::<Layout>()?.extents()).map(Value::Layout)
    }),
    operation(
        "make_identity_layout",
        "shape",
        "the same, with coordinates that nest as the shape does",
        |args| {
            let shape = shape(args)?;
            Layout::with_strides(&shape, &basis_like(&shape, &[])?).map(Value::Layout)
        },
    ),
    operation("shape", "layout", "the extents", |args| shape(args).map(Value::Tuple)),
    operation("stride", "layout", "the strides", |args| {
        let layout = args.term()?.inner_layout()?;
        let strides = layout.stride();
        Ok(if layout.axes() == 0 {
            Value::Tuple(strides.map(&mut |stride| stride.scale()))
        } else {
            Value::Strides(strides)
        })
    }),
    operation("rank", "x", "the number of top-level modes", |args| Ok((shape(args)?.rank() as i64).into())),
    operation("depth", "x", "the levels of parentheses", |args| Ok((shape(args)?.depth() as i64).into())),
    operation("congruent", "x, y", "whether the two nest alike", |args| {
        Ok(Value::Bool(shape(args)?.is_congruent(&shape(args)?)))
    }),
    operation("compatible", "x, y", "whether x's coordinates are also y's, and as many", |args| {
        Ok(Value::Bool(shape(args)?.is_compatible(&shape(args)?)))
    }),
    operation("get", "x, positions...", "a mode, a mode of that, and so on", |args| {
        regroup(
            args,
            |tuple, args| args.rest()?.into_iter().try_fold(tuple, |tuple, position| tuple.mode(position)),
            |layout, args| {
                args.rest()?.into_iter().try_fold(layout, |layout, position| layout.mode(position))
            },
        )
    }),
    operation("select", "x, positions...", "those modes, in that order", |args| {
        regroup(args, |tuple, args| tuple.select(&args.rest()?), |layout, args| layout.select(&args.rest()?))
    }),
    operation("take", "x, begin, end", "the modes from begin up to, but without, end", |args| {
        regroup(args, |tuple, args| tuple.take(args.range()?), |layout, args| layout.take(args.range()?))
    }),
    operation("group", "x, begin, end", "those modes wrapped into one", |args| {
        regroup(args, |tuple, args| tuple.group(args.range()?), |layout, args| layout.group(args.range()?))
    }),
    operation("flatten", "x", "without inner parentheses", |args| {
        regroup(args, |tuple, _| Ok(tuple.flatten()), |layout, _| Ok(layout.flatten()))
    }),
    operation("append", "x, mode", "one more mode on the right", |args| {
        regroup(
            args,
            |tuple, args| Ok(tuple.append(args.next()?)),
            |layout, args| layout.append(args.next::<Layout>()?),
        )
    }),
    operation("prepend", "x, mode", "one more mode on the left", |args| {
        regroup(
            args,
            |tuple, args| Ok(tuple.prepend(args.next()?)),
            |layout, args| layout.prepend(args.next::<Layout>()?),
        )
    }),
    operation("replace", "x, position, mode", "another mode at that position", |args| {
        regroup(
            args,
            |tuple, args| tuple.replace(args.next()?, args.next()?),
            |layout, args| layout.replace(args.next()?, args.next::<Layout>()?),
        )
    }),
    operation("zip", "x, [more...]", "((a,b),(x,y)) or (a,b),(x,y) as ((a,x),(b,y))", |args| {
        regroup(
            args,
            |tuple, args| together(tuple, args, |modes| Ok(Tuple::Nest(modes)))?.zip(),
            |layout, args| together(layout, args, Layout::from_modes)?.zip(),
        )
    }),
];

/// A tuple as it is, or a layout's shape.
fn shape(args: &mut Arguments) -> Result<Tuple> {
    let term = args.term()?;
    term.value.inner_layout().map_or_else(|| term.get(), |layout| Ok(layout.shape()))
}

/// For each leaf of the mode at `path`, its unit vector.
fn basis_like(mode: &Tuple, path: &[usize]) -> Result<Tuple<Stride>> {
    match mode {
        Tuple::Leaf(_) => Stride::nested(1, path).map(Tuple::Leaf),
        Tuple::Nest(modes) => {
            let parts = modes
                .iter()
                .enumerate()
                .map(|(position, mode)| basis_like(mode, &[path, &[position]].concat()));
            parts.collect::<Result<_>>().map(Tuple::Nest)
        }
    }
}

fn next_is_tuple(args: &Arguments) -> bool {
    args.terms.front().is_some_and(|term| matches!(term.value, Value::Tuple(_)))
}

/// Applies an operation that gives a tuple for a tuple, and a layout for a layout.
fn regroup(
    args: &mut Arguments,
    of_tuple: fn(Tuple, &mut Arguments) -> Result<Tuple>,
    of_layout: fn(Layout, &mut Arguments) -> Result<Layout>,
) -> Result<Value> {
    if next_is_tuple(args) {
        of_tuple(args.next()?, args).map(Value::Tuple)
    } else {
        args.rearrange(of_layout)
    }
}

/// `first` alone, or nested with the arguments that follow it.
fn together<T: Argument>(first: T, args: &mut Arguments, nest: fn(Vec<T>) -> Result<T>) -> Result<T> {
    let mut modes = args.rest()?;
    if modes.is_empty() {
        return Ok(first);
    }
    modes.insert(0, first);
    nest(modes)
}

fn make_layout(args: &mut Arguments) -> Result<Value> {
    if !next_is_tuple(args) {
        return Layout::from_modes(args.rest()?).map(Value::Layout);
    }
    let shape: Tuple = args.next()?;
    match args.terms.pop_front() {
        None | Some(Term { value: Value::Compact { is_row_major: false }, .. }) => Layout::col_major(shape),
        Some(Term { value: Value::Compact { is_row_major: true }, .. }) => Layout::row_major(shape),
        Some(stride) => Layout::with_strides(&shape, &stride.get()?),
    }
    .map(Value::Layout)
}

/// An order number for each leaf of `shape`. One number may stand for a whole mode.
fn order_of_leaves(shape: &Tuple, order: &Tuple) -> Result<Vec<i64>> {
    match order {
        Tuple::Leaf(number) => Ok(vec![*number; shape.leaves().len()]),
        Tuple::Nest(orders) if shape.depth() > 0 && shape.rank() == orders.len() => {
            let numbers = shape.modes().iter().zip(orders).map(|(mode, order)| order_of_leaves(mode, order));
            Ok(numbers.collect::<Result<Vec<_>>>()?.concat())
        }
        Tuple::Nest(_) => {
            Err(Error::Rank(format!("the order {order} does not nest as the shape {shape} does")))
        }
    }
}
