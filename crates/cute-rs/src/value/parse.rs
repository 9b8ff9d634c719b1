//! Reads the literals of CuTe's notation.

use std::str::FromStr;

use super::scanner::Scanner;
use super::{Coord, Error, Layout, Result, Swizzle, SwizzledLayout, Tiler, Tuple};

fn tuple<'a, T>(scanner: &mut Scanner<'a>, leaf: fn(&mut Scanner<'a>) -> Result<T>) -> Result<Tuple<T>> {
    if scanner.eat("(") {
        scanner.list(")", |scanner| tuple(scanner, leaf)).map(Tuple::Nest)
    } else {
        leaf(scanner).map(Tuple::Leaf)
    }
}

fn shape(scanner: &mut Scanner) -> Result<Tuple> {
    tuple(scanner, Scanner::integer)
}

/// The layout of `shape`, if a stride follows it.
fn strided(scanner: &mut Scanner, shape: &Tuple) -> Result<Option<Layout>> {
    if !scanner.eat(":") {
        return Ok(None);
    }
    Layout::with_strides(shape, &tuple(scanner, Scanner::stride)?).map(Some)
}

fn layout(scanner: &mut Scanner) -> Result<Layout> {
    let shape = shape(scanner)?;
    strided(scanner, &shape)?.map_or_else(|| Layout::col_major(shape), Ok)
}

fn tiler(scanner: &mut Scanner) -> Result<Tiler> {
    if scanner.underscore() {
        return Ok(Tiler::Keep);
    }
    if scanner.eat("<") {
        return scanner.list(">", tiler).map(Tiler::ByMode);
    }
    let shape = shape(scanner)?;
    Ok(strided(scanner, &shape)?.map_or_else(|| Tiler::from_shape(&shape), Tiler::Layout))
}

fn coord(scanner: &mut Scanner) -> Result<Coord> {
    tuple(scanner, |scanner| if scanner.underscore() { Ok(None) } else { scanner.integer().map(Some) })
        .map(Coord)
}

fn swizzle(scanner: &mut Scanner) -> Result<Swizzle> {
    scanner.swizzle()?.ok_or_else(|| scanner.expected("a swizzle"))
}

fn swizzled_layout(scanner: &mut Scanner) -> Result<SwizzledLayout> {
    let swizzle = swizzle(scanner)?;
    let offset = scanner.expect("o").and_then(|()| scanner.integer())?;
    let layout = scanner.expect("o").and_then(|()| layout(scanner))?;
    Ok(SwizzledLayout { swizzle, offset, layout })
}

macro_rules! parse_with {
    ($($parsed:ty => $item:expr),* $(,)?) => {$(
        impl FromStr for $parsed {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                Scanner::whole(text, $item)
            }
        }
    )*};
}

parse_with! {
    Tuple => shape,
    Coord => coord,
    Layout => layout,
    Tiler => tiler,
    Swizzle => swizzle,
    SwizzledLayout => swizzled_layout,
}
