//! A vector's hashes, laid open: for diagnosis, and for checking a port to another language.

use std::ops::Range;

use serde::Serialize;

use super::Index;
use crate::hash::{Encoder, Hashed, Minhash, Parameters, Posting, Shape, Shingler, Tables};
use crate::search::Part;
use crate::types::{Content, Document, Family, Result, Rows};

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

impl Index {
    /// Hashes each of some [`Rows`] or documents, as the builder would.
    pub fn hash<'a>(&self, rows: impl Into<Content<'a>>) -> Result<Vec<Hashes>> {
        let rows = rows.into();
        hash(self.hashing_part(rows)?, rows)
    }
}

pub(super) fn hash(part: &Part, rows: Content) -> Result<Vec<Hashes>> {
    match (rows, part.parameters()?) {
        (Content::Vectors(vectors), _) => of_vectors(part, vectors),
        (Content::Documents(documents), Parameters::Minhash(minhash)) => Ok(of_documents(part, minhash, documents)),
        _ => Ok(Vec::new()),
    }
}

fn of_documents(part: &Part, minhash: &Minhash, documents: &[Document]) -> Vec<Hashes> {
    let (shape, mut shingler) = (part.manifest.shape, Shingler::new(part.manifest.recipe.shingle()));
    let (mut items, mut hashed) = (Vec::new(), Hashed::default());
    let of_document = |document| {
        shingler.items(document, &mut items);
        minhash.hash(part.kernel, shape, &items, &mut hashed);
        let keys = hashed.keys.iter().zip(hashed.signature.chunks(shape.key_bits)).map(|(&key, band)| Key {
            measures: Vec::new(),
            values: band.iter().map(|&value| value.into()).collect(),
            bytes: key.to_le_bytes().into(),
            bucket: shape.bucket_of(key),
        });
        Hashes {
            keys: keys.collect(),
            codes: vec![Code { measures: Vec::new(), bytes: hashed.code[..shape.code_bits.div_ceil(8)].to_vec() }],
        }
    };
    documents.iter().map(of_document).collect()
}

fn of_vectors(part: &Part, vectors: Rows) -> Result<Vec<Hashes>> {
    /// Rows whose intermediate results are held at once.
    const PIECE: usize = 64;
    let (shape, mut all) = (part.manifest.shape, Vec::with_capacity(vectors.len()));
    let pieces = vectors.values().chunks(PIECE * vectors.dim()).map(|piece| piece.chunks(vectors.dim()));
    match part.parameters()? {
        Parameters::Tables(tables) => {
            for rows in pieces {
                let keep = |hashed: &Hashed| all.push(of_tables(part.manifest.family(), tables, shape, hashed));
                tables.hash(part.kernel, shape, rows, &mut Hashed::default(), keep);
            }
        }
        Parameters::Minhash(_) => {}
        Parameters::Voronoi(voronoi) => {
            let encoder = Encoder::new(part.kernel, part.manifest.metric(), voronoi);
            for rows in pieces {
                let mut filed = Vec::new();
                encoder.file(rows, shape.tables, |bucket, posting| filed.push(of_cell(bucket, posting)));
                let rows = filed.chunks(shape.tables).map(|tables| tables.iter().cloned().unzip());
                all.extend(rows.map(|(keys, codes)| Hashes { keys, codes }));
            }
        }
    }
    Ok(all)
}

fn of_tables(family: Family, tables: &Tables, shape: Shape, hashed: &Hashed) -> Hashes {
    let measures = |functions: Range<usize>| hashed.values[functions].to_vec();
    let key_bytes = if family == Family::Pstable { 8 } else { shape.key_bits.div_ceil(8) };
    let keys = hashed.keys.iter().enumerate().map(|(table, &key)| Key {
        measures: measures(shape.key_functions(table)),
        values: tables.key_values(shape, hashed, table),
        bytes: key.to_le_bytes()[..key_bytes].to_vec(),
        bucket: shape.bucket_of(key),
    });
    let code =
        Code { measures: measures(0..shape.code_bits), bytes: hashed.code[..shape.code_bits.div_ceil(8)].to_vec() };
    Hashes { keys: keys.collect(), codes: vec![code] }
}

fn of_cell(bucket: u32, posting: &Posting) -> (Key, Code) {
    let key =
        Key { measures: vec![posting.spread], values: vec![bucket.into()], bytes: bucket.to_le_bytes().into(), bucket };
    (key, Code { measures: posting.residual.clone(), bytes: posting.code.clone() })
}
