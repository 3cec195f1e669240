//! The keys of a column index: a field's path, a class of values, and a value, as bytes that sort as the values do.

use crate::types::{Value, starts_with_year};

/// A text or a byte string is cut to this many bytes, so a key of this length stands for all that start with it.
pub const CUT_BYTES: usize = 128;
/// A field whose path takes more bytes than this is in no index.
const MOST_PATH_BYTES: usize = 255;

/// It ends the path to the items of a list.
pub const ITEM: u8 = 0xe0;
/// It comes before each name in a path.
const NAME: u8 = 0xf0;
const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// Values that any one constant either can or cannot be compared with. A key stores the class's place in this list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Null,
    Bool,
    Int,
    Float,
    Decimal,
    Date,
    Timestamp,
    /// A text that spells a time.
    TimeText,
    /// Any other that starts with a year.
    YearText,
    Text,
    Bytes,
    /// A list whose items have keys of their own.
    List,
    /// Any other list. Of this class and the next two, a key holds no value.
    LongList,
    Record,
    /// What is too long or too odd for its own class.
    Other,
}

impl Class {
    pub fn of_byte(byte: u8) -> Option<Class> {
        use Class::*;
        let scalars = [Null, Bool, Int, Float, Decimal, Date, Timestamp, TimeText, YearText, Text, Bytes];
        scalars.into_iter().chain([List, LongList, Record, Other]).nth(byte.into())
    }

    /// A value that compares with the same constants as any of the class.
    pub fn example(self) -> Option<Value> {
        Some(match self {
            Class::Null => Value::Null,
            Class::Bool => Value::Bool(false),
            Class::Int | Class::Float | Class::Decimal => Value::Int(0),
            Class::Date | Class::Timestamp => Value::Date(0),
            Class::TimeText => "1970-01-01".into(),
            Class::YearText => "1970".into(),
            Class::Text => Value::Text(String::new()),
            Class::Bytes => Value::Bytes(Vec::new()),
            Class::List | Class::LongList => Value::Json("[]".into()),
            Class::Record => Value::Json("{}".into()),
            Class::Other => return None,
        })
    }
}

/// Appends a name to a path. Returns false, and appends nothing, if the path would be too long.
pub fn push_name(name: &str, path: &mut Vec<u8>) -> bool {
    let fits = path.len() + 2 + name.len() <= MOST_PATH_BYTES;
    if fits {
        path.extend([NAME, name.len() as u8]);
        path.extend(name.as_bytes());
    }
    fits
}

/// The length of the names that a key or a path starts with.
fn names_len(key: &[u8]) -> usize {
    let mut len = 0;
    while let Some(&[NAME, name]) = key.get(len..len + 2) {
        len += 2 + usize::from(name);
    }
    len
}

/// Whether a key or a path is that of the items of lists.
pub fn is_items(key: &[u8]) -> bool {
    key.get(names_len(key)) == Some(&ITEM)
}

/// The path that a key starts with.
pub fn path_of(key: &[u8]) -> &[u8] {
    &key[..names_len(key) + usize::from(is_items(key))]
}

fn push_int(number: i128, key: &mut Vec<u8>) {
    let len = (128 - (if number < 0 { !number } else { number }).leading_zeros()).div_ceil(8) as u8;
    key.push(if number < 0 { 0x7f - len } else { 0x80 + len });
    key.extend(&number.to_be_bytes()[16 - usize::from(len)..]);
}

fn take_int(bytes: &mut &[u8]) -> Option<i128> {
    let first = *bytes.split_off_first()?;
    let (len, sign) = if first < 0x80 { (0x7f - first, -1) } else { (first - 0x80, 0) };
    Some(bytes.split_off(..usize::from(len))?.iter().fold(sign, |number, &byte| number << 8 | i128::from(byte)))
}

fn push_float(number: f64, key: &mut Vec<u8>) {
    key.extend((if number.is_sign_negative() { !number.to_bits() } else { number.to_bits() | 1 << 63 }).to_be_bytes());
}

fn take_float(bytes: &mut &[u8]) -> Option<f64> {
    let bits = u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?);
    Some(f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits }))
}

fn push_time(nanos: i128, key: &mut Vec<u8>) {
    push_int(nanos.div_euclid(NANOS_PER_SECOND), key);
    push_int(nanos.rem_euclid(NANOS_PER_SECOND), key);
}

fn take_time(bytes: &mut &[u8]) -> Option<i128> {
    Some(take_int(bytes)?.wrapping_mul(NANOS_PER_SECOND).wrapping_add(take_int(bytes)?))
}

/// The start of a text or a byte string that a key holds.
pub fn cut(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(CUT_BYTES)]
}

/// Appends a value's class and bytes to a path. A list is taken as a long one.
pub fn push_value(value: &Value, key: &mut Vec<u8>) {
    let at = key.len();
    key.push(0);
    let mut whole = |class, bytes: &[u8]| {
        key.extend(cut(bytes));
        class
    };
    let class = match value {
        _ if value.is_null() => Class::Null,
        Value::Bool(truth) => whole(Class::Bool, &[u8::from(*truth)]),
        Value::Bytes(bytes) => whole(Class::Bytes, bytes),
        Value::Text(text) if !starts_with_year(text) => whole(Class::Text, text.as_bytes()),
        Value::Text(text) => match value.as_nanos() {
            None => whole(Class::YearText, text.as_bytes()),
            Some(_) if text.len() >= CUT_BYTES => Class::Other,
            Some(nanos) => {
                push_time(nanos, key);
                key.extend(text.as_bytes());
                Class::TimeText
            }
        },
        Value::Int(number) => {
            push_int(*number, key);
            Class::Int
        }
        Value::Float(number) => {
            push_float(*number, key);
            Class::Float
        }
        Value::Decimal(digits) => match value.as_float().filter(|it| !it.is_nan() && digits.len() < CUT_BYTES) {
            Some(nearest) => {
                push_float(nearest, key);
                key.extend(digits.as_bytes());
                Class::Decimal
            }
            None => Class::Other,
        },
        Value::Date(days) => {
            push_int((*days).into(), key);
            Class::Date
        }
        Value::Timestamp { nanos, is_utc } => {
            push_time(*nanos, key);
            key.push(u8::from(*is_utc));
            Class::Timestamp
        }
        _ if value.is_list() => Class::LongList,
        _ => Class::Record,
    };
    key[at] = class as u8;
}

/// A key without its path.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub class: Class,
    pub bytes: &'a [u8],
}

impl<'a> Key<'a> {
    /// The value, if the key holds all of it.
    pub fn value(self) -> Option<Value> {
        let (mut bytes, text) = (self.bytes, || str::from_utf8(self.text()).ok().map(str::to_owned));
        Some(match self.class {
            Class::Null => Value::Null,
            Class::Bool => Value::Bool(bytes == [1]),
            Class::Int => Value::Int(take_int(&mut bytes)?),
            Class::Float => Value::Float(take_float(&mut bytes)?),
            Class::Decimal => Value::Decimal(str::from_utf8(bytes.get(8..)?).ok()?.to_owned()),
            Class::Date => Value::Date(take_int(&mut bytes)? as i32),
            Class::Timestamp => Value::Timestamp { nanos: take_time(&mut bytes)?, is_utc: bytes == [1] },
            Class::Text | Class::YearText | Class::Bytes if self.is_cut() => return None,
            Class::Text | Class::YearText | Class::TimeText => Value::Text(text()?),
            Class::Bytes => Value::Bytes(bytes.to_vec()),
            Class::List | Class::LongList | Class::Record | Class::Other => return None,
        })
    }

    pub fn is_cut(self) -> bool {
        self.text().len() >= CUT_BYTES
    }

    /// Of a text or a byte string, what there is of its bytes.
    pub fn text(self) -> &'a [u8] {
        let mut bytes = self.bytes;
        if self.class == Class::TimeText {
            take_time(&mut bytes);
        }
        bytes
    }

    /// Of a number, the nearest float64.
    pub fn number(mut self) -> Option<f64> {
        if self.class == Class::Int {
            take_int(&mut self.bytes).map(|it| it as f64)
        } else {
            take_float(&mut self.bytes)
        }
    }

    /// Of a time, its nanoseconds since 1970.
    pub fn nanos(mut self) -> Option<i128> {
        if self.class == Class::Date { self.value()?.as_nanos() } else { take_time(&mut self.bytes) }
    }
}
