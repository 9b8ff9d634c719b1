//! Writes the traits whose absence the compiler reports as a broken rule.
//!
//! `#[diagnostic::on_unimplemented]` prints a const parameter in decimal, but stable Rust cannot compute one from
//! a type. So a number arrives as groups of three digits, and a rule gets one trait for each count of groups in
//! each of its numbers: the leading group is printed as one constant, the others digit by digit.

use crate::tokens::{Cursor, Mistake, fill, typenum};
use proc_macro::{Span, TokenStream, TokenTree};

/// Longer numbers, of 13 digits or more, are printed as typenum spells them.
const MOST_GROUPS: usize = 4;

/// Reads `ATTRIBUTES VISIBILITY struct NAME: "message", "help";` repeatedly.
pub(crate) fn expand(input: TokenStream) -> Result<TokenStream, Mistake> {
    let mut cursor = Cursor::new(input, Span::call_site());
    let root = TokenStream::from(cursor.take("the path of cute_rs")?);
    let mut output = TokenStream::new();
    while cursor.peek().is_some() {
        let declaration = cursor.take_until(&[':']);
        let name = TokenStream::from(declaration.last().ok_or_else(|| cursor.expected("a struct"))?.clone());
        cursor.expect(':')?;
        let message = string(&mut cursor)?;
        cursor.expect(',')?;
        let help = string(&mut cursor)?;
        cursor.expect(';')?;

        let declaration = declaration.into_iter().collect();
        output.extend(fill(&format!("#[doc = {message}] #[derive(Debug)] _0;"), &[&declaration]));
        for a in Spelling::all('A', &message) {
            for b in Spelling::all('B', &message) {
                output.extend(fill(&explanation(&message, &help, &a, &b), &[&root, &name]));
            }
        }
    }
    Ok(output)
}

/// The next token as source text, quotes included.
fn string(cursor: &mut Cursor) -> Result<String, Mistake> {
    match cursor.take("a string")? {
        TokenTree::Literal(text) if text.to_string().starts_with('"') => Ok(text.to_string()),
        other => Err(Mistake::new(other.span(), "expected a string")),
    }
}

/// One way to match and print one of a rule's numbers.
#[derive(Default)]
struct Spelling {
    /// The generic parameters, each followed by a comma.
    parameters: String,
    /// Their names, each followed by a comma.
    arguments: String,
    /// The type of the digits.
    pattern: String,
    /// What stands for the number in the message.
    text: String,
}

impl Spelling {
    fn all(name: char, message: &str) -> Vec<Self> {
        if !message.contains(&format!("{{{name}}}")) {
            return vec![Self::any_type(name, name.to_string())];
        }
        let too_long = Self::any_type(name, format!("_0::typed::meta::TooLong<{name}>"));
        (1..=MOST_GROUPS).map(|groups| Self::digits(name, groups)).chain([too_long]).collect()
    }

    fn any_type(name: char, pattern: String) -> Self {
        Self {
            parameters: format!("{name},"),
            arguments: format!("{name},"),
            pattern,
            text: format!("{{{name}}}"),
        }
    }

    fn digits(name: char, groups: usize) -> Self {
        let mut spelling = Self::default();
        for group in 0..groups {
            let names = ["ALL", "HUNDREDS", "TENS", "ONES"].map(|part| format!("{name}{group}_{part}"));
            for name in &names {
                spelling.parameters += &format!("const {name}: u16,");
                spelling.arguments += &format!("{name},");
            }
            spelling.pattern += &format!("_0::typed::meta::Group<{}>,", names.join(","));
            let printed = if group == 0 { &names[..1] } else { &names[1..] };
            spelling.text.extend(printed.iter().map(|name| format!("{{{name}}}")));
        }
        spelling.pattern = format!("({})", spelling.pattern);
        spelling
    }
}

fn explanation(message: &str, help: &str, a: &Spelling, b: &Spelling) -> String {
    let message = message.replace("{A}", &a.text).replace("{B}", &b.text);
    let parameters = format!("{} {}", a.parameters, b.parameters);
    format!(
        "const _: () = {{
            #[diagnostic::on_unimplemented(message = {message}, label = {help})]
            pub trait Holds<{parameters}> {{}}
            impl<{parameters}> _0::typed::meta::Explain<{}, {}> for _1 where _1: Holds<{} {}> {{}}
        }};",
        a.pattern, b.pattern, a.arguments, b.arguments
    )
}

pub(crate) fn digit_table() -> TokenStream {
    let row = |n| {
        format!(
            "impl Digits for {} {{ type Group = Group<{n}, {}, {}, {}>; }}",
            typenum(n, ""),
            n / 100,
            n / 10 % 10,
            n % 10
        )
    };
    (0..1000).map(row).collect::<String>().parse().expect("the table is valid Rust")
}
