//! JSON text in pieces, without building a tree of it. Checking its syntax is left to `serde_json`.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::Visitor;

/// Strings with their quotes, numbers and words, and every other character by itself. Together they are the text.
pub(crate) fn tokens(mut json: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let length = match json.chars().next()? {
            '"' => {
                let is_escaped =
                    |at: usize| json[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
                json.match_indices('"').skip(1).find(|&(at, _)| !is_escaped(at)).map_or(json.len(), |(at, _)| at + 1)
            }
            first => json.bytes().take_while(is_word).count().max(first.len_utf8()),
        };
        let token;
        (token, json) = json.split_at(length);
        Some(token)
    })
}

/// The pieces of a text between the `separator`s that are in no string, list or record.
fn split(mut rest: &str, separator: u8) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (mut depth, mut is_in_string, mut is_escaped) = (0isize, false, false);
        let is_end = |byte: u8| {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = is_in_string,
                b'"' => is_in_string = !is_in_string,
                _ if is_in_string => {}
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => return byte == separator && depth <= 0,
            }
            false
        };
        let (piece, after) = rest.split_at(rest.bytes().position(is_end).unwrap_or(rest.len()));
        let piece = (!rest.is_empty()).then(|| piece.trim_ascii());
        rest = after.get(1..).unwrap_or_default();
        piece
    })
}

fn inside(json: &str, [open, close]: [char; 2]) -> Option<&str> {
    Some(json.trim_ascii().strip_prefix(open)?.strip_suffix(close)?.trim_ascii())
}

/// The items of a list, or `None` if the text is not one.
pub(crate) fn items(json: &str) -> Option<impl Iterator<Item = &str>> {
    Some(split(inside(json, ['[', ']'])?, b','))
}

/// The name and the text of each member, if the text is a record.
pub(crate) fn members(json: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    split(inside(json, ['{', '}']).unwrap_or_default(), b',').filter_map(|member| {
        let name = split(member, b':').next()?;
        Some((decode_string(name), member[name.len()..].trim_ascii_start().strip_prefix(':')?.trim_ascii_start()))
    })
}

/// The text with a number of the same length for each `NaN` and `Infinity`, which Python writes and JSON lacks.
pub(crate) fn with_finite_numbers(json: &str) -> String {
    let finite = |token| match token {
        "NaN" | "Infinity" | "-Infinity" => &"0.0000000"[..str::len(token)],
        _ => token,
    };
    tokens(json).map(finite).collect()
}

/// The text of a valid string token. Half a surrogate pair, as is left where a text was cut, becomes U+FFFD.
pub(crate) fn decode_string(token: &str) -> Cow<'_, str> {
    struct Wtf8;

    impl Visitor<'_> for Wtf8 {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }

    if !token.contains('\\') {
        return token.get(1..token.len().saturating_sub(1)).unwrap_or_default().into();
    }
    // Asked for bytes, serde_json encodes a lone surrogate as it would a character.
    let bytes = serde_json::Deserializer::from_str(token).deserialize_bytes(Wtf8).unwrap_or_default();
    let mend = |error: std::string::FromUtf8Error| {
        let pieces = error.as_bytes().utf8_chunks();
        pieces.flat_map(|piece| [piece.valid(), if piece.invalid() == [0xED] { "\u{fffd}" } else { "" }]).collect()
    };
    String::from_utf8(bytes).unwrap_or_else(mend).into()
}
