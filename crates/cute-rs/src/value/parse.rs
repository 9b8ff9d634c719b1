//! Reads CuTe's notation.

use std::str::FromStr;

use super::{Coord, Error, Layout, Result, Stride, Swizzle, SwizzledLayout, Tiler, Tuple};

/// Deeper nesting is refused, since every operation recurses once a level.
const MAX_DEPTH: usize = 32;

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn whole<T>(text: &'a str, item: fn(&mut Self) -> Result<T>) -> Result<T> {
        let mut parser = Self { text, rest: text.trim_start(), depth: 0 };
        let parsed = item(&mut parser)?;
        if parser.rest.is_empty() { Ok(parsed) } else { Err(parser.expected("the end")) }
    }

    fn expected(&self, what: &str) -> Error {
        let column = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        Error::Parse { column, message: format!("expected {what}") }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn integer<T: FromStr>(&mut self) -> Result<T> {
        // C++ prints a compile-time integer as `_4`.
        let digits = self.rest.strip_prefix('_').unwrap_or(self.rest);
        let sign = usize::from(digits.starts_with('-'));
        let end = sign + digits[sign..].bytes().take_while(u8::is_ascii_digit).count();
        let value = digits[..end].parse().map_err(|_| self.expected("an integer in range"))?;
        self.rest = digits[end..].trim_start();
        Ok(value)
    }

    /// Consumes a `_` that does not begin an integer.
    fn underscore(&mut self) -> bool {
        !self.rest.get(1..).is_some_and(|after| after.starts_with(|c: char| c == '-' || c.is_ascii_digit()))
            && self.eat("_")
    }

    /// The items between an opening bracket, already consumed, and `close`.
    fn list<T>(&mut self, close: &str, item: &impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.expected(&format!("at most {MAX_DEPTH} levels of nesting")));
        }
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        self.depth -= 1;
        Ok(items)
    }

    fn tuple<T>(&mut self, leaf: fn(&mut Self) -> Result<T>) -> Result<Tuple<T>> {
        if self.eat("(") {
            self.list(")", &|parser| parser.tuple(leaf)).map(Tuple::Nest)
        } else {
            leaf(self).map(Tuple::Leaf)
        }
    }

    fn stride(&mut self) -> Result<Stride> {
        let scale = self.integer()?;
        if self.eat("@") { Stride::basis(scale, self.integer()?) } else { Ok(scale.into()) }
    }

    fn layout(&mut self) -> Result<Layout> {
        let shape = self.tuple(Self::integer)?;
        if self.eat(":") {
            Layout::with_strides(&shape, &self.tuple(Self::stride)?)
        } else {
            Layout::col_major(shape)
        }
    }

    fn tiler(&mut self) -> Result<Tiler> {
        if self.underscore() {
            return Ok(Tiler::Keep);
        }
        if self.eat("<") {
            return self.list(">", &Self::tiler).map(Tiler::ByMode);
        }
        let shape = self.tuple(Self::integer)?;
        if self.eat(":") {
            return Layout::with_strides(&shape, &self.tuple(Self::stride)?).map(Tiler::Layout);
        }
        Ok(tiler_of_shape(&shape))
    }

    fn coord(&mut self) -> Result<Coord> {
        self.tuple(|parser| if parser.underscore() { Ok(None) } else { parser.integer().map(Some) })
            .map(Coord)
    }

    fn swizzle(&mut self) -> Result<Swizzle> {
        if !self.eat("Swizzle") {
            self.expect("Sw")?;
        }
        let bits = self.expect("<").and_then(|()| self.integer())?;
        let base = self.expect(",").and_then(|()| self.integer())?;
        let shift = self.expect(",").and_then(|()| self.integer())?;
        self.expect(">")?;
        Swizzle::new(bits, base, shift)
    }

    fn swizzled_layout(&mut self) -> Result<SwizzledLayout> {
        let swizzle = self.swizzle()?;
        let offset = self.expect("o").and_then(|()| self.integer())?;
        let layout = self.expect("o").and_then(|()| self.layout())?;
        Ok(SwizzledLayout { swizzle, offset, layout })
    }
}

/// A shape tiles mode by mode, as in CuTe.
fn tiler_of_shape(shape: &Tuple) -> Tiler {
    match shape {
        Tuple::Leaf(extent) => Tiler::Extent(*extent),
        Tuple::Nest(modes) => Tiler::ByMode(modes.iter().map(tiler_of_shape).collect()),
    }
}

macro_rules! parse_with {
    ($($parsed:ty => $item:expr),* $(,)?) => {$(
        impl FromStr for $parsed {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                Parser::whole(text, $item)
            }
        }
    )*};
}

parse_with! {
    Tuple => |parser| parser.tuple(Parser::integer),
    Coord => Parser::coord,
    Layout => Parser::layout,
    Tiler => Parser::tiler,
    Swizzle => Parser::swizzle,
    SwizzledLayout => Parser::swizzled_layout,
}
