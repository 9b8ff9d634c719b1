//! Reads an expression and evaluates it as it goes.
//!
//! ```text
//! expression = [swizzle "o" [integer "o"]] [pointer "o"] layout | swizzle ["(" expression ")"] | origin "o" layout | layout "+" term
//! origin     = ("ArithTuple" | "counting_iter") "(" list ")"
//! layout     = term [":" term]
//! term       = integer {"@" integer} | "_" | name ["<" list ">"] {"(" list ")" | "[" integer "]"} | "(" list ")" | "<" list ">"
//! list       = [expression {"," expression} [","]]
//! ```

use super::arguments::{Argument, Term};
use super::{Error, Operation, Value, spellings};
use crate::DType;
use crate::value::scanner::Scanner;
use crate::value::{self, Coord, Layout, Operand, SharedLayout, Swizzle, SwizzledLayout, Tiler, Tuple};

type Result<T> = std::result::Result<T, Error>;

/// The value of `expression`. It never panics, whatever the text.
///
/// ```
/// let value = cute_rs::expr::evaluate("slice_and_offset((4,8):(8,1), (2,_))")?;
/// assert_eq!(value.to_string(), "(8):(1) + 16");
/// # Ok::<(), cute_rs::expr::Error>(())
/// ```
pub fn evaluate(expression: &str) -> Result<Value> {
    Scanner::whole(expression, |scanner| {
        let value = self::expression(scanner)?.value;
        scanner.end_of_statement();
        Ok(value)
    })
}

fn expression(scanner: &mut Scanner) -> Result<Term> {
    let column = scanner.column();
    let value = match scanner.swizzle().map_err(Error::at(column))? {
        Some(swizzle) => swizzled(scanner, swizzle)?,
        None => match pointer(scanner)? {
            Some(("smem_ptr", dtype)) => Value::Shared(SharedLayout::plain(dtype, plain_layout(scanner)?)),
            Some(_) => Value::Layout(plain_layout(scanner)?),
            None => located(scanner)?,
        },
    };
    Ok(Term { column, value })
}

/// A layout, perhaps with an origin: before it as C++ prints a tensor of coordinates or indices, or after it.
fn located(scanner: &mut Scanner) -> Result<Value> {
    let column = scanner.column();
    let (origin, layout) = if scanner.eat("ArithTuple") || scanner.eat("counting_iter") {
        let origin = get(&term(scanner)?)?;
        scanner.expect("o")?;
        let layout = plain_layout(scanner)?;
        match origin {
            Tuple::Nest(mut items) if items.len() == 1 && layout.axes() == 0 => (items.remove(0), layout),
            origin => (origin, layout),
        }
    } else {
        let layout = layout(scanner)?;
        if !matches!(layout.value, Value::Layout(_)) || !scanner.eat("+") {
            return Ok(layout.value);
        }
        (get(&term(scanner)?)?, get(&layout)?)
    };
    Value::starting_at(&layout, &origin).map_err(Error::at(column))
}

/// What follows a swizzle. After a pointer it acts on bytes, and otherwise on elements.
fn swizzled(scanner: &mut Scanner, swizzle: Swizzle) -> Result<Value> {
    if scanner.eat("(") {
        let offset: i64 = get(&expression(scanner)?)?;
        scanner.expect(")")?;
        return Ok(swizzle.apply(offset).into());
    }
    // C++ joins the swizzle of a tensor to its pointer with `_`.
    if !scanner.eat("o") && !scanner.underscore() {
        return Ok(Value::Swizzle(swizzle));
    }
    if let Some((_, dtype)) = pointer(scanner)? {
        return Ok(Value::Shared(SharedLayout { dtype, swizzle, layout: plain_layout(scanner)? }));
    }
    let first = layout(scanner)?;
    let (offset, layout) =
        if scanner.eat("o") { (get(&first)?, plain_layout(scanner)?) } else { (0, get(&first)?) };
    Ok(Value::Swizzled(SwizzledLayout { swizzle, offset, layout }))
}

/// A pointer's name and element type, and the `o` after it. C++ prints only the width of the type.
fn pointer<'a>(scanner: &mut Scanner<'a>) -> Result<Option<(&'a str, DType)>> {
    let column = scanner.column();
    let Some((name, bits)) = scanner.pointer()? else { return Ok(None) };
    scanner.expect("o")?;
    match [DType::U8, DType::F16, DType::F32, DType::F64].into_iter().find(|dtype| dtype.bits() == bits) {
        Some(dtype) => Ok(Some((name, dtype))),
        None => {
            Err(value::Error::Parse { column, message: format!("no element type has {bits} bits") }.into())
        }
    }
}

fn plain_layout(scanner: &mut Scanner) -> Result<Layout> {
    get(&layout(scanner)?)
}

fn layout(scanner: &mut Scanner) -> Result<Term> {
    let shape = term(scanner)?;
    if !scanner.eat(":") {
        return Ok(shape);
    }
    let layout =
        Layout::with_strides(&get(&shape)?, &get(&term(scanner)?)?).map_err(Error::at(shape.column))?;
    Ok(Term { value: Value::Layout(layout), ..shape })
}

fn term(scanner: &mut Scanner) -> Result<Term> {
    let column = scanner.column();
    let value = if scanner.at_integer() {
        let stride = scanner.stride().map_err(Error::at(column))?;
        stride.axis().map_or(stride.scale().into(), |_| Value::Strides(Tuple::Leaf(stride)))
    } else if scanner.underscore() {
        scanner.eat("{}");
        Value::Coord(Coord(Tuple::Leaf(None)))
    } else if scanner.eat("(") {
        tuple(&scanner.list(")", expression)?)?
    } else if scanner.eat("<") {
        tiler(&scanner.list(">", expression)?)?
    } else if let Some(name) = scanner.name() {
        named(scanner, name, column)?
    } else {
        return Err(scanner.expected("an integer, a tuple or a call").into());
    };
    Ok(Term { column, value })
}

/// A tuple is of the plainest kind that holds all its items. C++ prints a tiler as a tuple of layouts.
fn tuple(items: &[Term]) -> Result<Value> {
    if let Ok(modes) = all(items) {
        Ok(Value::Tuple(Tuple::Nest(modes)))
    } else if let Ok(modes) = all::<Coord>(items) {
        Ok(Value::Coord(Coord(modes.into_iter().map(|mode| mode.0).collect())))
    } else if let Ok(modes) = all(items) {
        Ok(Value::Strides(Tuple::Nest(modes)))
    } else {
        tiler(items)
    }
}

fn tiler(items: &[Term]) -> Result<Value> {
    Ok(Value::Tiler(Tiler::ByMode(all(items)?)))
}

fn named(scanner: &mut Scanner, name: &str, column: usize) -> Result<Value> {
    match (name, name.parse()) {
        (_, Ok(dtype)) => Ok(Value::DType(dtype)),
        ("A", _) => Ok(Value::Operand(Operand::A)),
        ("B", _) => Ok(Value::Operand(Operand::B)),
        ("C", _) => Ok(Value::Operand(Operand::C)),
        _ => {
            let mut value = spellings::constant(name).map_or_else(|| call(scanner, name, column), Ok)?;
            // C++ makes a value of a type with these.
            scanner.eat("{}");
            while scanner.eat("[") {
                let arguments = vec![Term { column, value }, term(scanner)?];
                scanner.expect("]")?;
                value =
                    Operation::named("get", column)?.call(column, arguments).map_err(Error::at(column))?;
            }
            if value.inner_layout().is_none() || !scanner.eat("(") {
                return Ok(value);
            }
            let coordinate = match &scanner.list(")", expression)?[..] {
                [whole] => whole.clone(),
                modes => Term { column, value: tuple(modes)? },
            };
            spellings::apply(Term { column, value }, coordinate).map_err(Error::at(column))
        }
    }
}

/// What follows a name: its template arguments, its arguments, or both.
fn call(scanner: &mut Scanner, name: &str, column: usize) -> Result<Value> {
    let parts = |scanner: &mut Scanner| {
        let close = if scanner.eat("<") { ">" } else { scanner.expect("(").map(|()| ")")? };
        Ok::<_, Error>((close == ">", scanner.list(close, expression)?))
    };
    if spellings::is_tuple(name) {
        return tuple(&parts(scanner)?.1);
    }
    if let Some(literal) = spellings::literal(name) {
        let miscounted = || {
            Err(value::Error::Parse { column, message: format!("`{name}` has the wrong number of parts") })
        };
        return literal(&parts(scanner)?.1).unwrap_or_else(miscounted).map_err(Error::at(column));
    }
    let operation = Operation::named(spellings::operation(name), column)?;
    match parts(scanner)? {
        (true, constants) if name != "Layout" => {
            let arguments =
                scanner.expect("(").map_err(Error::from).and_then(|()| scanner.list(")", expression))?;
            spellings::call_template(operation, column, constants, arguments)
        }
        // pycute's always has the coordinate first.
        (_, arguments) if name == "slice_" => operation.call(column, arguments.into_iter().rev().collect()),
        (_, arguments) => operation.call(column, arguments),
    }
    .map_err(Error::at(column))
}

fn get<T: Argument>(term: &Term) -> Result<T> {
    term.get().map_err(Error::at(term.column))
}

fn all<T: Argument>(terms: &[Term]) -> Result<Vec<T>> {
    terms.iter().map(get).collect()
}
