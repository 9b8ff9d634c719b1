//! Arithmetic on tuples of integers, as expressions call it.

use super::arguments::Arguments;
use super::nested::Axes;
use super::operation::operation;
use super::{Operation, Value};
use crate::value::{Coord, Error, Layout, Result, Stride, Tuple};

pub(super) const OPERATIONS: &[Operation] = &[
    operation(
        "idx2crd",
        "coordinate, shape, [stride]",
        "the same coordinate, nested as the shape is; or that of an offset",
        idx2crd,
    ),
    operation(
        "crd2idx",
        "coordinate, shape, [stride]",
        "the same coordinate as one index; or its offset",
        crd2idx,
    ),
    operation(
        "shape_div",
        "shape, divisor",
        "the shape with its first `divisor` elements divided out",
        |args| shape_div(&args.next()?, &args.next()?).map(Value::Tuple),
    ),
    operation("shape_mod", "shape, count", "the shape of its first `count` elements", |args| {
        shape_mod(&args.next()?, &args.next()?).map(Value::Tuple)
    }),
    operation("ceil_div", "shape, tile", "how many tiles cover each mode", |args| {
        ceil_div(&args.next()?, &args.next()?).map(Value::Tuple)
    }),
    operation("round_up", "shape, tile", "each mode, rounded up to whole tiles", |args| {
        round_up(&args.next()?, &args.next()?).map(Value::Tuple)
    }),
    operation(
        "crd2crd",
        "coordinate, shape, [its shape]",
        "the same coordinate, nested as another shape is",
        |args| crd2crd(&args.next()?, &args.next()?, args.optional()?.as_ref()).map(Value::Tuple),
    ),
    operation("elem_scale", "x, y", "each leaf of x, times the size of its mode of y", |args| {
        elem_scale(&args.next()?, &args.next()?).map(Value::Tuple)
    }),
    operation("inner_product", "x, y", "the sum of the products of their leaves", |args| {
        let (x, y): (Tuple, Tuple) = (args.next()?, args.next()?);
        if !x.is_congruent(&y) {
            return Err(unlike(&x, &y));
        }
        let sum = elem_scale(&x, &y)?.leaves().into_iter().try_fold(0, i64::checked_add);
        sum.map(Value::from).ok_or_else(|| too_large(&x, &y))
    }),
    operation("tuple_max", "tuple", "the largest leaf", |args| {
        let largest = args.next::<Tuple>()?.leaves().into_iter().max();
        largest.map(Value::from).ok_or_else(|| Error::Rank("an empty tuple has no largest leaf".to_owned()))
    }),
    operation("has_none", "coordinate", "whether a leaf is `_`", |args| {
        Ok(Value::Bool(args.next::<Coord>()?.0.leaves().contains(&None)))
    }),
    operation("product", "tuple", "the product of the leaves", |args| {
        Ok(args.next::<Tuple>()?.size()?.into())
    }),
    operation("prefix_product", "tuple", "for each leaf, the product of those before it", |args| {
        let (tuple, mut product) = (args.next::<Tuple>()?, 1);
        // This refuses a product that would overflow.
        Layout::col_major(tuple.clone())?;
        Ok(Value::Tuple(tuple.map(&mut |extent| {
            let before = product;
            product *= extent;
            before
        })))
    }),
    operation("compact_col_major", "shape", "the strides of `col_major`", |args| {
        Ok(Value::Tuple(Layout::col_major(args.next::<Tuple>()?)?.stride().map(&mut |stride| stride.scale())))
    }),
    operation("compact_row_major", "shape", "the strides of `row_major`", |args| {
        Ok(Value::Tuple(Layout::row_major(args.next::<Tuple>()?)?.stride().map(&mut |stride| stride.scale())))
    }),
];

fn unlike(x: &Tuple, y: &Tuple) -> Error {
    Error::Rank(format!("{x} does not nest as {y} does"))
}

fn too_large(x: &Tuple, y: &Tuple) -> Error {
    Error::Range(format!("the products of {x} and {y} do not fit in 64 bits"))
}

/// A tile with fewer modes than the shape is 1 in the others, and an integer is used up from the left.
fn ceil_div(shape: &Tuple, tile: &Tuple) -> Result<Tuple> {
    match (shape, tile) {
        (Tuple::Nest(modes), Tuple::Nest(tiles)) if tiles.len() <= modes.len() => {
            let tiles = tiles.iter().chain(std::iter::repeat(&Tuple::Leaf(1)));
            modes.iter().zip(tiles).map(|(mode, tile)| ceil_div(mode, tile)).collect()
        }
        (Tuple::Nest(_), Tuple::Nest(_)) => Err(unlike(shape, tile)),
        _ => {
            let mut left = tile.size()?;
            shape.try_expand(&mut |&extent| {
                if extent < 0 || left < 1 {
                    return Err(Error::Range(format!("{extent} cannot be cut into tiles of {left}")));
                }
                let tiles = extent / left + i64::from(extent % left != 0);
                left = (left - 1) / extent.max(1) + 1;
                Ok(Tuple::Leaf(tiles))
            })
        }
    }
}

fn round_up(shape: &Tuple, tile: &Tuple) -> Result<Tuple> {
    match (shape, tile) {
        (Tuple::Leaf(_), Tuple::Leaf(_)) => elem_scale(&ceil_div(shape, tile)?, tile),
        (Tuple::Nest(modes), Tuple::Nest(tiles)) if tiles.len() <= modes.len() => {
            let rounded = modes.iter().zip(tiles).map(|(mode, tile)| round_up(mode, tile));
            rounded.chain(modes[tiles.len()..].iter().cloned().map(Ok)).collect()
        }
        _ => Err(unlike(shape, tile)),
    }
}

/// Several leaves become one index only by the shape that they are `from`.
fn crd2crd(coord: &Tuple, to: &Tuple, from: Option<&Tuple>) -> Result<Tuple> {
    match (coord, to, from) {
        (Tuple::Leaf(_), ..) => to.idx2crd(coord.clone()),
        (Tuple::Nest(modes), Tuple::Nest(targets), _) if modes.len() == targets.len() => {
            let each = modes.iter().zip(targets).enumerate().map(|(position, (mode, target))| {
                crd2crd(mode, target, from.and_then(|from| from.modes().get(position)))
            });
            each.collect()
        }
        (_, Tuple::Leaf(_), Some(from)) => to.idx2crd(from.crd2idx(coord.clone())?),
        _ => Err(unlike(coord, to)),
    }
}

fn elem_scale(x: &Tuple, y: &Tuple) -> Result<Tuple> {
    match (x, y) {
        (Tuple::Leaf(leaf), _) => y
            .leaves()
            .into_iter()
            .try_fold(*leaf, i64::checked_mul)
            .map(Tuple::Leaf)
            .ok_or_else(|| too_large(x, y)),
        (Tuple::Nest(modes), Tuple::Nest(scales)) if modes.len() == scales.len() => {
            modes.iter().zip(scales).map(|(mode, scale)| elem_scale(mode, scale)).collect()
        }
        _ => Err(unlike(x, y)),
    }
}

fn crd2idx(args: &mut Arguments) -> Result<Value> {
    let (coord, shape): (Coord, Tuple) = (args.next()?, args.next()?);
    let Some(stride) = args.optional::<Tuple<Stride>>()? else { return Ok(shape.crd2idx(coord)?.into()) };
    // As in CuTe, a `_` counts as 0, which makes this the offset of a slice.
    let coord = coord.0.map(&mut |index| index.unwrap_or(0));
    let (tensor, axes) = Axes::flatten(&Layout::with_strides(&shape, &stride)?, &Tuple::Leaf(0))?;
    axes.coordinate(tensor.locate(coord)?).map(Value::Tuple)
}

/// With a stride, the law is that `crd2idx` undoes it.
fn idx2crd(args: &mut Arguments) -> Result<Value> {
    let (index, shape): (Tuple, Tuple) = (args.next()?, args.next()?);
    let Some(stride) = args.optional::<Tuple>()? else { return shape.idx2crd(index).map(Value::Tuple) };
    coordinate_of(&index, &Layout::new(shape, stride)?).map(Value::Tuple)
}

fn coordinate_of(offset: &Tuple, layout: &Layout) -> Result<Tuple> {
    match offset {
        Tuple::Nest(offsets) if layout.depth() > 0 && offsets.len() == layout.rank() => offsets
            .iter()
            .enumerate()
            .map(|(position, offset)| coordinate_of(offset, &layout.mode(position)?))
            .collect(),
        Tuple::Nest(_) => Err(Error::Rank(format!("{offset} does not nest as {layout} does"))),
        &Tuple::Leaf(offset) => {
            let mut digits = layout
                .leaves()
                .into_iter()
                .map(|mode| offset.checked_div(mode.stride.scale())?.checked_rem(mode.extent));
            let coord = layout.shape().map(&mut |_| digits.next().flatten().unwrap_or(0));
            let is_inverse =
                layout.eval(coord.clone())? == offset && coord.leaves().iter().all(|&digit| digit >= 0);
            is_inverse.then_some(coord).ok_or_else(|| {
                Error::Range(format!(
                    "dividing {offset} by the strides of {layout} gives no coordinate with that offset"
                ))
            })
        }
    }
}

/// Refuses two extents of which neither divides the other.
fn check_divisible(a: i64, b: i64) -> Result<()> {
    if a > 0 && b > 0 && (a % b == 0 || b % a == 0) {
        return Ok(());
    }
    Err(Error::Divisibility {
        value: Some(a),
        divisor: b,
        message: format!("neither of {a} and {b} is a positive multiple of the other"),
    })
}

/// Applies `leaf` to each extent of `shape` and to what is left of `count` there, leftmost first.
fn consume(shape: &Tuple, count: &Tuple, leaf: fn(i64, i64) -> i64) -> Result<Tuple> {
    match (shape, count) {
        (Tuple::Nest(modes), Tuple::Nest(counts)) if modes.len() == counts.len() => {
            modes.iter().zip(counts).map(|(mode, count)| consume(mode, count, leaf)).collect()
        }
        (Tuple::Nest(_), Tuple::Nest(_)) => Err(Error::Rank(format!("{shape} and {count} differ in rank"))),
        _ => {
            let mut left = count.size()?;
            shape.try_expand(&mut |&extent| {
                check_divisible(extent, left)?;
                let result = leaf(extent, left);
                left = (left / extent).max(1);
                Ok(Tuple::Leaf(result))
            })
        }
    }
}

fn shape_div(shape: &Tuple, divisor: &Tuple) -> Result<Tuple> {
    consume(shape, divisor, |extent, divisor| (extent / divisor).max(1))
}

fn shape_mod(shape: &Tuple, count: &Tuple) -> Result<Tuple> {
    consume(shape, count, i64::min)
}
