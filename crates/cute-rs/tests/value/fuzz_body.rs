//! What must hold for any bytes given to the expression evaluator. The fuzz target includes this file too.

use cute_rs::expr::{Value, evaluate, evaluate_lines};
use cute_rs::value::{MAX_TEXT_DEPTH, MAX_TEXT_LENGTH};

/// Returns whether `bytes` are an expression with a value.
pub(crate) fn check_expression(bytes: &[u8]) -> bool {
    let mut output = Vec::new();
    if evaluate_lines(bytes, &mut output).is_ok() {
        let lines = |text: &[u8]| text.split_inclusive(|&byte| byte == b'\n').count();
        assert_eq!(lines(&output), lines(bytes));
    }

    let text = String::from_utf8_lossy(bytes);
    let value = match evaluate(&text) {
        Ok(value) => value,
        Err(error) => {
            assert!((1..=text.chars().count() + 1).contains(&error.column()), "{error}");
            assert!(error.pointer(&text).ends_with('^'));
            return false;
        }
    };
    let printed = value.to_string();
    let is_literal = matches!(
        value,
        Value::Tuple(_) | Value::Layout(_) | Value::Swizzled(_) | Value::Shared(_) | Value::Tiler(_)
    );
    if is_literal && printed.len() <= MAX_TEXT_LENGTH && printed.matches(['(', '<']).count() <= MAX_TEXT_DEPTH
    {
        assert_eq!(evaluate(&printed).map(|again| again.to_string()), Ok(printed));
    }
    if let Ok(picture) = value.picture() {
        assert!(picture.table().to_string().ends_with("┘\n"));
        assert!(picture.svg().to_string().ends_with("</svg>\n"));
    }
    true
}
