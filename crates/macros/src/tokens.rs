//! Reading and writing token streams.

use proc_macro::{Delimiter, Group, Literal, Span, TokenStream, TokenTree};

/// What is wrong with a macro's input, and where.
pub(crate) struct Mistake {
    span: Span,
    message: String,
}

impl Mistake {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into() }
    }

    pub(crate) fn into_compile_error(self) -> TokenStream {
        let message = TokenTree::from(Literal::string(&self.message));
        let at_mistake = |mut token: TokenTree| {
            token.set_span(self.span);
            token
        };
        let argument = TokenTree::from(Group::new(Delimiter::Parenthesis, at_mistake(message).into()));
        fill("::core::compile_error!", &[]).into_iter().chain([argument]).map(at_mistake).collect()
    }
}

/// A position in a list of tokens.
pub(crate) struct Cursor {
    tokens: std::iter::Peekable<std::vec::IntoIter<TokenTree>>,
    /// Where to point when the tokens end too soon.
    end: Span,
}

impl Cursor {
    pub(crate) fn new(stream: TokenStream, end: Span) -> Self {
        Self { tokens: stream.into_iter().collect::<Vec<_>>().into_iter().peekable(), end }
    }

    pub(crate) fn peek(&mut self) -> Option<&TokenTree> {
        self.tokens.peek()
    }

    /// The next token, which should be `what`.
    pub(crate) fn take(&mut self, what: &str) -> Result<TokenTree, Mistake> {
        self.tokens.next().ok_or_else(|| self.expected(what))
    }

    /// Steps over `symbol` if it comes next.
    pub(crate) fn eat(&mut self, symbol: char) -> bool {
        self.tokens.next_if(|token| is_symbol(token, symbol)).is_some()
    }

    pub(crate) fn expect(&mut self, symbol: char) -> Result<(), Mistake> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    /// The tokens before the next of `symbols`, or before the end.
    pub(crate) fn take_until(&mut self, symbols: &[char]) -> Vec<TokenTree> {
        let continues = |token: &TokenTree| !symbols.iter().any(|&symbol| is_symbol(token, symbol));
        std::iter::from_fn(|| self.tokens.next_if(continues)).collect()
    }

    pub(crate) fn span(&mut self) -> Span {
        self.tokens.peek().map_or(self.end, TokenTree::span)
    }

    pub(crate) fn expected(&mut self, what: &str) -> Mistake {
        Mistake::new(self.span(), format!("expected {what}"))
    }
}

pub(crate) fn is_symbol(token: &TokenTree, symbol: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == symbol)
}

/// Parses `template`, and replaces `_0`, `_1` and so on by the streams in `parts`.
pub(crate) fn fill(template: &str, parts: &[&TokenStream]) -> TokenStream {
    substitute(template.parse().expect("the templates are valid Rust"), parts)
}

fn substitute(template: TokenStream, parts: &[&TokenStream]) -> TokenStream {
    let replace = |token: TokenTree| match &token {
        TokenTree::Group(group) => {
            TokenTree::from(Group::new(group.delimiter(), substitute(group.stream(), parts))).into()
        }
        TokenTree::Ident(name) => match name.to_string().strip_prefix('_').map(str::parse::<usize>) {
            Some(Ok(index)) => parts[index].clone(),
            _ => token.into(),
        },
        _ => TokenStream::from(token),
    };
    template.into_iter().map(replace).collect()
}

/// Spells out the typenum type of `number`, with `module` before each name.
///
/// typenum has aliases only for numbers up to 1024 and some round ones beyond.
pub(crate) fn typenum(number: u64, module: &str) -> String {
    match number {
        0 => format!("{module}UTerm"),
        _ => format!("{module}UInt<{}, {module}B{}>", typenum(number / 2, module), number % 2),
    }
}
