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

/// The items of a list, or `None` if the text is not one.
pub(crate) fn items(json: &str) -> Option<impl Iterator<Item = &str>> {
    let mut rest = json.trim().strip_prefix('[')?.strip_suffix(']')?.trim();
    Some(std::iter::from_fn(move || {
        let mut depth = 0isize;
        let is_inside = |token: &&str| {
            depth += isize::from(matches!(*token, "[" | "{")) - isize::from(matches!(*token, "]" | "}"));
            depth > 0 || *token != ","
        };
        let (item, after) = rest.split_at(tokens(rest).take_while(is_inside).map(str::len).sum());
        let item = (!rest.is_empty()).then(|| item.trim());
        rest = after.get(1..).unwrap_or_default();
        item
    }))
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
