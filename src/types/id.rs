use std::fmt;

/// The user's name for a row. All ids of one index are of the same kind.
///
/// Integers are ordered by value and strings by their UTF-8 bytes; that order breaks ties in distance.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Id {
    /// An unsigned 64-bit integer.
    Int(u64),
    /// Any non-empty text, kept exactly.
    Text(String),
}

impl Id {
    /// The id, if it is an integer.
    pub fn as_int(&self) -> Option<u64> {
        if let Id::Int(number) = self { Some(*number) } else { None }
    }

    /// The id, if it is a string.
    pub fn as_text(&self) -> Option<&str> {
        if let Id::Text(text) = self { Some(text) } else { None }
    }

    /// The integer that prints as exactly this text: `7`, but not `007` or `+7`.
    pub fn parse_int(text: &str) -> Option<u64> {
        let plain = text == "0" || !text.starts_with(['0', '+']);
        text.parse().ok().filter(|_| plain)
    }

    /// The id as a message shows it: strings are quoted, with control characters escaped.
    pub(crate) fn quoted(&self) -> String {
        match self {
            Id::Int(number) => number.to_string(),
            Id::Text(text) => format!("{text:?}"),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Id::Int(number) => number.fmt(f),
            Id::Text(text) => text.fmt(f),
        }
    }
}

conversions!(Id: u64 => Int, String => Text, &str => Text);
