//! A vector's hashes, laid open: for diagnosis, and for checking a port to another language.

use serde::Serialize;

/// What an index makes of one vector.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hashes {
    /// Its key in each table.
    pub keys: Vec<Key>,
    /// The code that all tables share. `voronoi` has one for each table instead.
    pub codes: Vec<Code>,
}

/// A vector's key in one table.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Key {
    /// What each hash function measured: a dot product with a normal, or a distance to a centre.
    pub measures: Vec<f32>,
    /// What each made of that: a bit, the number of a band, a least hash, or for `voronoi` the number of the centre.
    pub values: Vec<i64>,
    /// The values joined into one key.
    #[serde(serialize_with = "as_hex")]
    pub bytes: Vec<u8>,
    /// The list of postings that holds the key.
    pub bucket: u32,
}

/// A vector's code.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Code {
    /// For each bit, a dot product with a normal, or a distance to a centre.
    pub measures: Vec<f32>,
    /// Bit `i` is in byte `i / 8`, at place `i % 8` from the lowest.
    #[serde(serialize_with = "as_hex")]
    pub bytes: Vec<u8>,
}

fn as_hex<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&hex::encode(bytes))
}
