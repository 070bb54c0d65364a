//! What can be wrong with a request or a name.

use std::fmt::Display;

/// A request that cannot be proved. The message is one line, and names the field, sector or partition.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RequestError(String);

impl RequestError {
    /// Libraries quote the input in their messages, so the text is made safe to log here.
    pub(crate) fn new(message: impl Display) -> Self {
        Self(one_line(&message.to_string(), 400))
    }

    /// Says where in the request the fault is.
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

/// Returns a [`RequestError`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::RequestError::new(format_args!($($message)+)));
        }
    };
}
pub(crate) use require;

/// Text that names no circuit, kind or size.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct NameError {
    text: String,
    expected: &'static str,
}

impl NameError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: one_line(text, 60), expected }
    }
}

/// Escapes control characters, and drops the middle of a text of more than `limit` characters.
fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    let length = text.chars().count();
    for (i, c) in text.chars().enumerate() {
        if length > limit && (limit / 2..length - limit / 2).contains(&i) {
            line.push_str(if i == limit / 2 { "..." } else { "" });
        } else if c.is_control() {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_input_stays_one_short_line() {
        assert_eq!(one_line("a\nb\u{1b}", 10), "a\\nb\\u{1b}");
        assert_eq!(one_line("abcdefghij", 4), "ab...ij");
    }
}
