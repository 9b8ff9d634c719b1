//! The procedural macros behind `cute-rs`. Use them through that crate, which documents them.
//!
//! They depend on nothing but the compiler, which keeps a first build short.

mod notation;
mod rule;
mod tokens;

use proc_macro::TokenStream;

/// Expands `cute_rs::layout!`. The input starts with the path of `cute_rs`.
#[proc_macro]
pub fn layout(input: TokenStream) -> TokenStream {
    notation::expand(input, notation::Form::Layout)
}

/// Expands `cute_rs::shape!`. The input starts with the path of `cute_rs`.
#[proc_macro]
pub fn shape(input: TokenStream) -> TokenStream {
    notation::expand(input, notation::Form::Shape)
}

/// Expands `cute_rs::tiler!`. The input starts with the path of `cute_rs`.
#[proc_macro]
pub fn tiler(input: TokenStream) -> TokenStream {
    notation::expand(input, notation::Form::Tiler)
}

/// Expands `cute_rs::swizzle!`. The input starts with the path of `cute_rs`.
#[proc_macro]
pub fn swizzle(input: TokenStream) -> TokenStream {
    notation::expand(input, notation::Form::Swizzle)
}

/// Expands `cute_rs::typed::meta::rules!`. The input starts with the path of `cute_rs`.
#[proc_macro]
pub fn rules(input: TokenStream) -> TokenStream {
    rule::expand(input).unwrap_or_else(tokens::Mistake::into_compile_error)
}

/// Writes the table that gives the decimal digits of each type-level number below 1000.
#[proc_macro]
pub fn digit_table(_: TokenStream) -> TokenStream {
    rule::digit_table()
}
