//! Reads a PTX module's header and its kernels' signatures.
//!
//! Drivers before CUDA 12.4 cannot list a kernel's parameters, and hardware must run PTX that the
//! virtual GPU's parser does not know. So this skims the text, and leaves judging it to the compiler.

use std::iter::Peekable;

use crate::{Dim3, Version};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Outline {
    pub(crate) version: Option<Version>,
    pub(crate) target: Option<String>,
    pub(crate) entries: Vec<Entry>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) parameter_sizes: Vec<usize>,
    pub(crate) required_block: Option<Dim3>,
    pub(crate) max_block: Option<Dim3>,
    pub(crate) required_cluster: Option<Dim3>,
}

impl Outline {
    pub(crate) fn scan(ptx: &str) -> Self {
        let mut outline = Self::default();
        let mut tokens = Tokens(ptx).peekable();
        while let Some(token) = tokens.next() {
            match token {
                ".version" => outline.version = tokens.next().and_then(version),
                ".target" => outline.target = tokens.next().map(str::to_owned),
                ".entry" => outline.entries.extend(entry(&mut tokens)),
                _ => {}
            }
        }
        outline
    }
}

/// Reads from an entry's name to its body. A declaration without a body gives `None`.
fn entry(tokens: &mut Peekable<Tokens<'_>>) -> Option<Entry> {
    let mut entry = Entry { name: tokens.next()?.to_owned(), ..Entry::default() };
    loop {
        match tokens.next()? {
            ".param" => entry.parameter_sizes.push(parameter_size(tokens)),
            ".reqntid" => entry.required_block = extents(tokens),
            ".maxntid" => entry.max_block = extents(tokens),
            ".reqnctapercluster" => entry.required_cluster = extents(tokens),
            ".pragma" => _ = tokens.find(|&token| token == ";"),
            ";" => return None,
            "{" => return Some(entry),
            _ => {}
        }
    }
}

/// The product of a declaration's type size, vector width and array extents.
fn parameter_size(tokens: &mut Peekable<Tokens<'_>>) -> usize {
    let mut size = 1_usize;
    while let Some(token) = tokens.next_if(|&token| token != "," && token != ")") {
        let factor = match token {
            "[" => tokens.next().and_then(integer).unwrap_or(0) as usize,
            ".b16" | ".u16" | ".s16" | ".f16" | ".v2" => 2,
            ".b32" | ".u32" | ".s32" | ".f32" | ".f16x2" | ".v4" => 4,
            ".b64" | ".u64" | ".s64" | ".f64" | ".texref" | ".samplerref" | ".surfref" => 8,
            ".b128" => 16,
            _ => 1,
        };
        size = size.saturating_mul(factor);
    }
    size
}

fn extents(tokens: &mut Peekable<Tokens<'_>>) -> Option<Dim3> {
    let mut extents = [1; 3];
    for extent in &mut extents {
        *extent = tokens.next().and_then(integer)?;
        if tokens.next_if_eq(&",").is_none() {
            break;
        }
    }
    Some(extents.into())
}

fn integer(token: &str) -> Option<u32> {
    let (digits, radix) = match token.trim_end_matches('U') {
        hex if hex.starts_with("0x") || hex.starts_with("0X") => (&hex[2..], 16),
        binary if binary.starts_with("0b") || binary.starts_with("0B") => (&binary[2..], 2),
        octal if octal.starts_with('0') => (octal, 8),
        decimal => (decimal, 10),
    };
    u32::from_str_radix(digits, radix).ok()
}

fn version(token: &str) -> Option<Version> {
    let (major, minor) = token.split_once('.')?;
    Some(Version(major.parse().ok()?, minor.parse().ok()?))
}

/// Directives, names, numbers, strings and single punctuation marks, without comments.
struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let text = skip_blanks(self.0);
        let first = text.chars().next()?;
        let rest = &text[first.len_utf8()..];
        let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%');
        let rest = match first {
            '"' => after(rest, "\""),
            '0'..='9' => rest.trim_start_matches(|c| in_word(c) || c == '.'),
            _ if first == '.' || in_word(first) => rest.trim_start_matches(in_word),
            _ => rest,
        };
        self.0 = rest;
        Some(&text[..text.len() - rest.len()])
    }
}

fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        if let Some(comment) = text.strip_prefix("//") {
            text = after(comment, "\n");
        } else if let Some(comment) = text.strip_prefix("/*") {
            text = after(comment, "*/");
        } else {
            return text;
        }
    }
}

fn after<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or("", |(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_signatures_past_comments_strings_and_declarations() {
        let outline = Outline::scan(
            r#"// .entry commented(
            .version 8.3 .target sm_90a, debug
            .file 1 "dir//.entry x{"
            .func helper(.param .b32 x) { ret; }
            .extern .entry elsewhere(.param .u32 n);
            .visible .entry k$1(.param .u64 .ptr .global .align 16 p, /* .param .u8 no, */
                .param .align 64 .b8 map[0x80], .param.f32 x, .param .u16 pair[2][3])
            .reqntid 128, 2 .pragma "nounroll"; .reqnctapercluster 2
            { ld.param.u32 %r, [x]; }
            .entry bare .maxntid 64 {}"#,
        );
        let first = Entry {
            name: "k$1".into(),
            parameter_sizes: vec![8, 128, 4, 12],
            required_block: Some((128, 2).into()),
            max_block: None,
            required_cluster: Some(2.into()),
        };
        let second = Entry { name: "bare".into(), max_block: Some(64.into()), ..Entry::default() };
        let entries = vec![first, second];
        assert_eq!(outline, Outline { version: Some(Version(8, 3)), target: Some("sm_90a".into()), entries });
    }

    #[test]
    fn unfinished_text_has_no_entries() {
        for ptx in ["", ".entry", ".entry k(.param .b8 x[", ".entry k() /* {", ".entry k() \"{", ".entry é"]
        {
            assert_eq!(Outline::scan(ptx).entries, []);
        }
    }
}
