//! Times as people and programs spell them.

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};

use super::Value;

pub(super) const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub(super) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// Whether the text starts with four digits, as every time that is understood does, and `2024-05` too.
pub(crate) fn starts_with_year(text: &str) -> bool {
    let text = text.trim_start();
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    digits.as_bytes().first_chunk::<4>().is_some_and(|year| year.iter().all(u8::is_ascii_digit))
}

/// The fields of the first format that the text starts with, and the rest of the text.
fn fields<'a>(text: &'a str, formats: &[&str]) -> Option<(Parsed, &'a str)> {
    formats.iter().find_map(|format| {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
        Some((parsed, rest))
    })
}

/// Seconds east of UTC.
fn offset(zone: &str) -> Option<i32> {
    let is_utc = |name: &str| ["UTC", "GMT"].iter().any(|utc| name.trim_start().eq_ignore_ascii_case(utc));
    if is_utc(zone) {
        return Some(0);
    }
    fields(zone, &["%#z"]).filter(|(_, rest)| rest.is_empty() || is_utc(rest))?.0.offset()
}

/// The timestamp that a text spells, with the year first. Any other order is ambiguous.
pub(crate) fn parse_time(text: &str) -> Option<Value> {
    if !starts_with_year(text) {
        return None;
    }
    let text = text.trim();
    // Eight digits alone may be any number.
    let is_compact = text.as_bytes().get(8) == Some(&b'T') && text.bytes().take(8).all(|byte| byte.is_ascii_digit());
    let (date, rest) = fields(text, if is_compact { &["%Y%m%d"] } else { &["%Y-%m-%d", "%Y/%m/%d"] })?;
    let date = date.to_naive_date().ok()?;
    if rest.is_empty() {
        return Value::Date(date.to_epoch_days()).as_moment();
    }
    let clock = rest.strip_prefix(['T', 't', ' ']).filter(|clock| clock.len() < 64)?.replacen(',', ".", 1);
    let formats: &[&str] = match (is_compact, rest.starts_with(' ')) {
        (true, _) => &["%H%M%S%.f", "%H%M"],
        (false, true) => &["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"],
        (false, false) => &["%H:%M:%S%.f", "%H:%M", "%H"],
    };
    let (mut clock, zone) = fields(&clock, formats)?;
    clock.set_minute(clock.minute().unwrap_or(0).into()).ok()?;
    let time = date.and_time(clock.to_naive_time().ok()?).and_utc();
    let offset = if zone.is_empty() { None } else { Some(offset(zone)?) };
    let seconds = i128::from(time.timestamp()) - i128::from(offset.unwrap_or(0));
    Some(Value::Timestamp {
        nanos: seconds * NANOS_PER_SECOND + i128::from(time.timestamp_subsec_nanos()),
        is_utc: offset.is_some(),
    })
}

impl Value {
    /// The nanoseconds since 1970 of [`Value::as_moment`].
    pub(crate) fn as_nanos(&self) -> Option<i128> {
        if let Value::Timestamp { nanos, .. } = self.as_moment()? { Some(nanos) } else { None }
    }

    /// A date or a timestamp as a timestamp; so too a text that spells one, as in `2024-05-01 12:00:00Z`.
    pub(crate) fn as_moment(&self) -> Option<Value> {
        match self {
            Value::Timestamp { .. } => Some(self.clone()),
            Value::Date(days) => Some(Value::Timestamp { nanos: i128::from(*days) * NANOS_PER_DAY, is_utc: false }),
            Value::Text(text) => parse_time(text),
            _ => None,
        }
    }
}
