use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const LINE: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(64))]
struct Line([u8; LINE]);

/// Bytes in whole cache lines, so that no vector load straddles two.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lines(Vec<Line>);

impl Lines {
    /// At least `bytes` bytes of this value.
    pub fn filled(value: u8, bytes: usize) -> Self {
        Lines(vec![Line([value; LINE]); bytes.div_ceil(LINE)])
    }

    /// Makes it at least `bytes` long, in whole lines.
    pub fn resize(&mut self, bytes: usize) {
        self.0.resize(bytes.div_ceil(LINE), Line([0; LINE]));
    }
}

impl Deref for Lines {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl DerefMut for Lines {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0.as_mut_bytes()
    }
}

impl Serialize for Lines {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for Lines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match <&[u8]>::deserialize(deserializer)?.as_chunks() {
            (lines, []) => Ok(Lines(lines.iter().copied().map(Line).collect())),
            _ => Err(serde::de::Error::custom("not whole lines")),
        }
    }
}
