//! The order of payload values.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::Value;

/// A decimal's sign, the place of its first digit, and its digits without zeros at either end.
fn decimal_parts(text: &str) -> Option<(i8, i64, String)> {
    let (number, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = number.trim_start_matches(['+', '-']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = format!("{whole}{fraction}");
    let digits = digits.trim_start_matches('0');
    if digits.is_empty() {
        return Some((0, 0, String::new()));
    }
    let place = power.parse::<i64>().ok()?.checked_add(digits.len() as i64 - fraction.len() as i64)?;
    Some((if number.starts_with('-') { -1 } else { 1 }, place, digits.trim_end_matches('0').to_owned()))
}

fn compare_decimals(a: &str, b: &str) -> Option<Ordering> {
    let (a, b) = (decimal_parts(a)?, decimal_parts(b)?);
    Some(if a.0 < 0 && b.0 < 0 { b.cmp(&a) } else { a.cmp(&b) })
}

impl Value {
    /// The float64 nearest to a number.
    pub(crate) fn as_float(&self) -> Option<f64> {
        match self {
            Value::Int(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            Value::Decimal(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    /// The order of two values, or `None` if they are of kinds that have none. Numbers compare with numbers, and dates
    /// and timestamps with each other and with texts that spell one; a time without a zone is taken as UTC.
    pub fn compare(&self, other: &Value) -> Option<Ordering> {
        use Value::*;
        match (self, other) {
            (Bool(a), Bool(b)) => Some(a.cmp(b)),
            (Int(a), Int(b)) => Some(a.cmp(b)),
            // Rounding the integer may make them look equal.
            (Int(a), Float(b)) => Some((*a as f64).partial_cmp(b)?.then(a.cmp(&(*b as i128)))),
            (Float(_), Int(_)) => other.compare(self).map(Ordering::reverse),
            (Float(_), _) | (_, Float(_)) => self.as_float()?.partial_cmp(&other.as_float()?),
            (Int(_) | Decimal(_), Int(_) | Decimal(_)) => match self.as_float()?.partial_cmp(&other.as_float()?)? {
                Ordering::Equal => compare_decimals(&self.to_string(), &other.to_string()),
                order => Some(order),
            },
            (Text(a), Text(b)) | (Json(a), Json(b)) => Some(a.cmp(b)),
            (Bytes(a), Bytes(b)) => Some(a.cmp(b)),
            (Timestamp { nanos: a, .. }, Timestamp { nanos: b, .. }) => Some(a.cmp(b)),
            _ => self.as_moment()?.compare(&other.as_moment()?),
        }
    }

    /// Makes a column fit to rank rows by, as [`Deduper::finish`](crate::Deduper::finish) does.
    ///
    /// If most values are numbers or texts that spell one, they become their ranks as numbers, and the stray others
    /// null. So too for times. Any other column stays as it is.
    pub fn ranks(values: Vec<Value>) -> Vec<Value> {
        let number = |value: &Value| match value {
            Value::Text(text) => {
                let text = text.trim();
                let float = || text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float);
                text.parse().map(Value::Int).ok().or_else(float)
            }
            _ => value.as_float().filter(|number| !number.is_nan()).map(|_| value.clone()),
        };
        let is_known = |value: &&Value| !value.is_null() && !matches!(value, Value::Text(text) if is_missing(text));
        for read in [number, Value::as_moment] {
            let mut keys: Vec<(Value, usize)> =
                values.iter().enumerate().filter_map(|(row, value)| Some((read(value)?, row))).collect();
            // A word that stands for a missing value is one stray, however often it comes.
            let mut strays = HashSet::new();
            let mut others = values.iter().filter(is_known).filter(|value| read(value).is_none());
            if !keys.is_empty() && others.all(|value| !strays.insert(value.to_string()) || strays.len() <= keys.len()) {
                // Floats among decimals have no total order of their own, since a float equals all that round to it.
                let is_float = |key: &Value| matches!(key, Value::Float(_));
                let order = |(a, _): &(Value, usize), (b, _): &(Value, usize)| {
                    let nearest = a.as_float().partial_cmp(&b.as_float()).unwrap_or(Ordering::Equal);
                    nearest.then_with(|| is_float(a).cmp(&is_float(b)).then(a.compare(b).unwrap_or(Ordering::Equal)))
                };
                keys.sort_by(order);
                let mut ranks = vec![Value::Null; values.len()];
                for (equals, rank) in keys.chunk_by(|a, b| a.0.compare(&b.0) == Some(Ordering::Equal)).zip(0..) {
                    equals.iter().for_each(|&(_, row)| ranks[row] = Value::Int(rank));
                }
                return ranks;
            }
        }
        values
    }
}

/// Whether the text is empty, or what R, SQL, Python and spreadsheets write for a missing value.
pub(crate) fn is_missing(text: &str) -> bool {
    const MARKS: [&str; 10] = ["", "NA", "N/A", "#N/A", "NaN", "NaT", "NULL", "None", "\\N", "<NA>"];
    MARKS.iter().any(|mark| text.trim().eq_ignore_ascii_case(mark))
}
