//! Turns CuTe's notation into types and expressions.

use crate::tokens::{Cursor, Mistake, fill, is_symbol, typenum};
use proc_macro::{Delimiter, Span, TokenStream, TokenTree};

/// What a macro reads.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Layout,
    Shape,
    Tiler,
    Swizzle,
}

/// A piece of notation.
enum Node {
    /// `4`, `-4` or `_4`.
    Number { negative: bool, magnitude: u64 },
    /// `[N]`.
    Type(TokenStream),
    /// `m` or `2 * m`.
    Expression(TokenStream),
    /// `_`.
    Keep,
    /// `(…)` or `<…>`.
    Tuple(Vec<Node>),
    /// `SHAPE:STRIDE`.
    Layout(Box<[Node; 2]>),
    /// `BITS, BASE, SHIFT`.
    Swizzle(Box<[Node; 3]>),
}

pub(crate) fn expand(input: TokenStream, form: Form) -> TokenStream {
    try_expand(input, form).unwrap_or_else(Mistake::into_compile_error)
}

fn try_expand(input: TokenStream, form: Form) -> Result<TokenStream, Mistake> {
    let mut cursor = Cursor::new(input, Span::call_site());
    let root = TokenStream::from(cursor.take("the path of cute_rs")?);
    let node = match form {
        Form::Layout => layout(&mut cursor)?,
        Form::Shape => int_tuple(&mut cursor)?,
        Form::Tiler => tiler(&mut cursor)?,
        Form::Swizzle => swizzle(&mut cursor)?,
    };
    if cursor.peek().is_some() {
        return Err(cursor.expected("nothing more"));
    }
    let runs = node.any(&|node| matches!(node, Node::Expression(_)));
    Ok(match node {
        _ if runs => node.expression(&root),
        // A type in brackets may be a run-time integer's, for which there is no constant.
        _ if node.any(&|node| matches!(node, Node::Type(_))) => node.ty(&root),
        Node::Layout(_) | Node::Swizzle(..) => {
            fill("<_1 as _0::typed::__private::Literal>::It", &[&root, &node.ty(&root)])
        }
        _ => node.expression(&root),
    })
}

fn layout(cursor: &mut Cursor) -> Result<Node, Mistake> {
    let shape = int_tuple(cursor)?;
    cursor.expect(':')?;
    Ok(Node::Layout(Box::new([shape, int_tuple(cursor)?])))
}

fn tiler(cursor: &mut Cursor) -> Result<Node, Mistake> {
    if cursor.eat('<') {
        let mut modes = vec![tiler(cursor)?];
        while cursor.eat(',') {
            modes.push(tiler(cursor)?);
        }
        cursor.expect('>')?;
        return Ok(Node::Tuple(modes));
    }
    if cursor.peek().is_some_and(|token| token.to_string() == "_") {
        return cursor.take("`_`").map(|_| Node::Keep);
    }
    let shape = int_tuple(cursor)?;
    Ok(if cursor.eat(':') { Node::Layout(Box::new([shape, int_tuple(cursor)?])) } else { shape })
}

fn swizzle(cursor: &mut Cursor) -> Result<Node, Mistake> {
    let mut parameter = |separator: Option<char>| {
        let span = cursor.span();
        let node = int_tuple(cursor)?;
        separator.map(|separator| cursor.expect(separator)).transpose()?;
        match node {
            Node::Number { .. } | Node::Type(_) => Ok(node),
            _ => Err(Mistake::new(span, "a type-level swizzle takes static integers")),
        }
    };
    Ok(Node::Swizzle(Box::new([parameter(Some(','))?, parameter(Some(','))?, parameter(None)?])))
}

fn int_tuple(cursor: &mut Cursor) -> Result<Node, Mistake> {
    let span = cursor.span();
    let tokens = cursor.take_until(&[',', ':', '>']);
    match tokens.as_slice() {
        [] => Err(Mistake::new(span, "expected an integer or a tuple")),
        [TokenTree::Group(group)] => {
            let mut inside = Cursor::new(group.stream(), group.span_close());
            match group.delimiter() {
                Delimiter::Parenthesis => modes(&mut inside),
                Delimiter::Bracket => Ok(Node::Type(group.stream())),
                Delimiter::Brace => Ok(Node::Expression(group.stream())),
                // What another macro captured as `$n:literal` or `$n:expr`.
                Delimiter::None => match int_tuple(&mut inside) {
                    Ok(node) if inside.peek().is_none() => Ok(node),
                    _ => Ok(Node::Expression(tokens.into_iter().collect())),
                },
            }
        }
        [TokenTree::Literal(digits)] => number(false, &digits.to_string(), span),
        [minus, TokenTree::Literal(digits)] if is_symbol(minus, '-') => {
            number(true, &digits.to_string(), span)
        }
        // C++ prints static integers as `_4` and `_-4`.
        [TokenTree::Ident(name)] if is_static_integer(&name.to_string()) => {
            number(false, &name.to_string(), span)
        }
        [mark, minus, TokenTree::Literal(digits)] if mark.to_string() == "_" && is_symbol(minus, '-') => {
            number(true, &digits.to_string(), span)
        }
        _ => Ok(Node::Expression(tokens.into_iter().collect())),
    }
}

fn modes(cursor: &mut Cursor) -> Result<Node, Mistake> {
    let mut modes = vec![int_tuple(cursor)?];
    while cursor.peek().is_some() {
        if !cursor.eat(',') {
            return Err(cursor.expected("`,` or `)`; put braces around an expression that holds `:` or `>`"));
        }
        if cursor.peek().is_some() {
            modes.push(int_tuple(cursor)?);
        }
    }
    Ok(Node::Tuple(modes))
}

fn is_static_integer(name: &str) -> bool {
    name.strip_prefix('_').is_some_and(|digits| digits.parse::<u64>().is_ok())
}

fn number(negative: bool, digits: &str, span: Span) -> Result<Node, Mistake> {
    match digits.replace('_', "").parse::<i64>() {
        Ok(value) => Ok(Node::Number {
            negative: negative != (value < 0) && value != 0,
            magnitude: value.unsigned_abs(),
        }),
        Err(_) => {
            Err(Mistake::new(span, format!("`{digits}` is not a decimal integer below 2^63 with no suffix")))
        }
    }
}

const TYPENUM: &str = "_0::typenum::";

/// The typenum type of `number`, a byte to each level of nesting. Clippy takes time exponential in the
/// nesting of a path that a method is called on, and with a level to each bit would never finish.
fn unsigned(number: u64) -> String {
    if number < 256 {
        return typenum(number, TYPENUM);
    }
    let bits: String = (0..8).rev().map(|bit| format!(", {TYPENUM}B{}", number >> bit & 1)).collect();
    format!("_0::typed::__private::WithByte<{}{bits}>", unsigned(number >> 8))
}

impl Node {
    fn children(&self) -> &[Node] {
        match self {
            Self::Tuple(modes) => modes,
            Self::Layout(parts) => parts.as_slice(),
            Self::Swizzle(parameters) => parameters.as_slice(),
            _ => &[],
        }
    }

    fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.any(test))
    }

    /// Each child, followed by a comma.
    fn list(&self, write: impl Fn(&Self) -> TokenStream) -> TokenStream {
        self.children().iter().map(|child| fill("_0,", &[&write(child)])).collect()
    }

    fn ty(&self, root: &TokenStream) -> TokenStream {
        let children = self.list(|child| child.ty(root));
        match self {
            Self::Number { negative: false, magnitude } => fill(&unsigned(*magnitude), &[root]),
            Self::Number { magnitude, .. } => {
                fill(&format!("{TYPENUM}NInt<{}>", unsigned(*magnitude)), &[root])
            }
            Self::Type(tokens) => tokens.clone(),
            Self::Expression(_) => fill("_", &[]),
            Self::Keep => fill("::core::ops::RangeFull", &[]),
            Self::Tuple(_) => fill("(_0)", &[&children]),
            Self::Layout(_) => fill("_0::Layout<_1>", &[root, &children]),
            Self::Swizzle(_) => fill("_0::Swizzle<_1>", &[root, &children]),
        }
    }

    fn expression(&self, root: &TokenStream) -> TokenStream {
        let children = self.list(|child| child.expression(root));
        match self {
            Self::Expression(tokens) => tokens.clone(),
            Self::Keep => fill("..", &[]),
            Self::Tuple(_) => fill("(_0)", &[&children]),
            Self::Layout(_) => fill("_0::Layout::new(_1)", &[root, &children]),
            _ => fill("<_0 as ::core::default::Default>::default()", &[&self.ty(root)]),
        }
    }
}
