//! A vector's numbers in JSON, read in one pass. Read as any other field is, they cost as much as the search.

use super::failure::{Failure, Result};

/// Those that a float64 holds exactly.
const POWERS_OF_TEN: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
    1e21, 1e22,
];
/// The bits of a float64 that a float32 lacks.
const LOST_BITS: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;

/// If the first list in a request is its own `vector`, and flat: that list, and the request with an empty one in its place.
pub fn lift_vector(body: &[u8]) -> Option<(&str, Vec<u8>)> {
    let (before, rest) = body.split_at(memchr::memchr(b'[', body)?);
    let members =
        before.trim_ascii().strip_prefix(b"{")?.strip_suffix(b":")?.trim_ascii_end().strip_suffix(b"\"vector\"")?;
    let end = 1 + memchr::memchr3(b']', b'[', b'"', &rest[1..])?;
    let list = str::from_utf8(&rest[..=end]).ok().filter(|list| list.ends_with(']') && !members.contains(&b'{'))?;
    Some((list, [before, b"[", &rest[end..]].concat()))
}

/// Adds the numbers of a list, each as the nearest float32.
pub fn push_numbers(list: &str, values: &mut Vec<f32>) -> Result<()> {
    let refusal = || Failure::bad_request("a vector is a list of numbers, or float32 in base64");
    let mut rest =
        list.strip_prefix('[').and_then(|it| it.strip_suffix(']')).ok_or_else(refusal)?.as_bytes().trim_ascii();
    while !rest.is_empty() {
        let (value, after) = plain_number(rest).or_else(|| any_number(rest)).ok_or_else(refusal)?;
        if !value.is_finite() {
            return Err(Failure::bad_request("a number is out of range for float32"));
        }
        values.push(value);
        rest = match after.trim_ascii_start() {
            [] => &[],
            [b',', more @ ..] if !more.is_empty() => more.trim_ascii_start(),
            _ => return Err(refusal()),
        };
    }
    Ok(())
}

/// The number that a text starts with, and the rest.
fn any_number(text: &[u8]) -> Option<(f32, &[u8])> {
    let (number, rest) = text.split_at(text.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count());
    Some((str::from_utf8(number).ok()?.parse().ok()?, rest))
}

/// The same for a number without an exponent, unless it is too long or too close to a tie to be rounded by way of float64.
#[inline]
fn plain_number(text: &[u8]) -> Option<(f32, &[u8])> {
    let is_negative = text.first() == Some(&b'-');
    let (start, mut digits) = (&text[usize::from(is_negative)..], 0);
    let point = push_digits(start, &mut digits).filter(|rest| rest.len() < start.len())?;
    let (rest, decimals) = match point {
        [b'.', fraction @ ..] => push_digits(fraction, &mut digits).map(|rest| (rest, fraction.len() - rest.len()))?,
        _ => (point, 0),
    };
    // It is rounded twice, and so is within two steps of the true value.
    let wide = digits as f64 / POWERS_OF_TEN.get(decimals)?;
    let is_near_tie = (wide.to_bits() & ((1 << LOST_BITS) - 1)).abs_diff(1 << (LOST_BITS - 1)) <= 2;
    let value = f32::from_bits((wide as f32).to_bits() | u32::from(is_negative) << 31);
    (!is_near_tie && !matches!(rest, [b'e' | b'E', ..])).then_some((value, rest))
}

/// Appends to `number` the digits that a text starts with, unless they are too many. Returns the rest.
#[inline]
fn push_digits<'a>(mut text: &'a [u8], number: &mut i64) -> Option<&'a [u8]> {
    const EACH: u64 = u64::MAX / 255;
    // Eight at a time, by adding up neighbours in pairs, fours and eights.
    while let Some((eight, rest)) = text.split_first_chunk()
        && let digits = u64::from_le_bytes(*eight) ^ (EACH * u64::from(b'0'))
        && (digits | digits.wrapping_add(EACH * 6)) & (EACH * 0xf0) == 0
    {
        let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        let all = (fours & 0xffff) * 10_000 + (fours >> 32);
        (*number, text) = (number.checked_mul(100_000_000)?.checked_add(all as i64)?, rest);
    }
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        (*number, text) = (number.checked_mul(10)?.checked_add((digit - b'0').into())?, rest);
    }
    Some(text)
}
