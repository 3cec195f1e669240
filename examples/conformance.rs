//! Writes the conformance vectors: `cargo run --example conformance -- format-spec/conformance`

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use lshdb::{BuildOptions, Builder, Document, Family, Hashes, Index, Item, Metric, Rows, Shingle};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// One whole group of a lane sum, and a remainder.
const DIM: usize = 19;
const ROWS: usize = 24;

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name the directory to write to")?);
    let indexes = [
        ("voronoi", Family::Voronoi, Metric::L2),
        ("hyperplane", Family::Hyperplane, Metric::Cosine),
        ("sphere", Family::Sphere, Metric::L2),
        ("sphere-shells", Family::Sphere, Metric::Cosine),
        ("pstable", Family::Pstable, Metric::L2),
    ];
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for (name, family, metric) in indexes {
        let mut options = BuildOptions::new(metric);
        let recipe = &mut options.recipe;
        (recipe.family, recipe.tables, options.force) = (family, Some(2), true);
        (recipe.key_bits, recipe.code_bits) =
            if family == Family::Voronoi { (Some(2), None) } else { (Some(10), Some(12)) };
        if name == "sphere-shells" {
            (recipe.spheres.shells, recipe.spheres.reduce, recipe.spheres.whiten) = (true, 8, true);
        }
        let rows: Vec<f32> = (0..ROWS * DIM).map(|_| rng.random_range(-20i8..=40).into()).collect();
        let path = folder.join(name).with_extension("lsh");
        let mut builder = Builder::create(&path, DIM, &options)?;
        builder.add(Rows::new(&rows, DIM)?)?;
        builder.finish()?;
        write_cases(&path, &mut rng)?;
    }
    write_majority(&folder.join("majority.lsh"))?;
    write_minhash(&folder.join("minhash.lsh"), Shingle::Char(3))?;
    write_minhash(&folder.join("minhash-words.lsh"), Shingle::Word(2))
}

fn write_majority(path: &Path) -> Result<()> {
    let (mut options, mut rng) = (BuildOptions::new(Metric::Hamming), ChaCha8Rng::seed_from_u64(0));
    (options.recipe.key_bits, options.force) = (Some(2), true);
    let rows: Vec<f32> = (0..ROWS * DIM).map(|_| rng.random::<u8>().into()).collect();
    let mut builder = Builder::create(path, DIM, &options)?;
    builder.add(Rows::new(&rows, DIM)?)?;
    builder.finish()?;
    let index = Index::open(path)?;
    let inputs = [("plain", &rows[..DIM]), ("zero", &[0.0; DIM]), ("ones", &[255.0; DIM])];
    write_json(path, &inputs.iter().map(|(name, row)| case(&index, name, None, row)).collect::<Result<Vec<_>>>()?)
}

fn write_minhash(path: &Path, shingle: Shingle) -> Result<()> {
    let texts = [
        ("plain", "the quick brown fox"),
        ("case and spaces", "  The QUICK\t\r\n brown\u{3000}fox "),
        ("normal form", "Stra\u{df}e cafe\u{301} \u{fb01}n \u{ff21}\u{1f0}"),
        ("no spaces", "東京都に行きます"),
        ("short", "Hi"),
    ];
    let mut inputs = Vec::from(texts.map(|(name, text)| (json!({"name": name, "text": text}), Document::from(text))));
    let numbers = [7, -1, 1 << 40];
    inputs.push((json!({"name": "integers", "set": numbers}), Document::Set(numbers.map(Item::Int).into())));
    let words = ["7", "Fox", ""];
    inputs.push((
        json!({"name": "strings", "set": words}),
        Document::Set(words.map(|word| Item::Text(word.into())).into()),
    ));
    let (mut cases, documents): (Vec<Value>, Vec<Document>) = inputs.into_iter().unzip();

    let mut options = BuildOptions::new(Metric::Jaccard);
    let recipe = &mut options.recipe;
    (recipe.tables, recipe.key_bits, recipe.code_bits) = (Some(2), Some(4), Some(12));
    (recipe.shingle, options.force) = (Some(shingle), true);
    let mut builder = Builder::create(path, 0, &options)?;
    builder.add(&documents[..])?;
    builder.finish()?;
    for (case, hashes) in cases.iter_mut().zip(Index::open(path)?.hash(&documents[..])?) {
        (case["keys"], case["codes"]) = (json!(hashes.keys), json!(hashes.codes));
    }
    write_json(path, &cases)
}

fn write_json(path: &Path, cases: &[Value]) -> Result<()> {
    let lines: Vec<String> = cases.iter().map(Value::to_string).collect();
    Ok(fs::write(path.with_extension("json"), format!("[\n{}\n]\n", lines.join(",\n")))?)
}

fn write_cases(path: &Path, rng: &mut impl rand::Rng) -> Result<()> {
    let index = Index::open(path)?;
    let mut draw = || -> Vec<f32> { (0..DIM).map(|_| rng.random_range(-20.0..40.0)).collect() };
    let plain = draw();
    let scaled = |factor: f32| plain.iter().map(|value| value * factor).collect();
    let mut vectors = vec![("plain", plain.clone()), ("tiny", scaled(1e-30)), ("huge", scaled(1e30))];
    if index.metric() != Metric::Cosine {
        vectors.extend([("zero", vec![0.0; DIM]), ("negative zero", vec![-0.0; DIM])]);
    }
    let mut cases = Vec::new();
    for (name, vector) in vectors {
        cases.push(case(&index, name, None, &vector)?);
    }
    let file = fs::read(path)?;
    let mut attempts = (0..10_000).map(|attempt| boundary(&index, &file, attempt % 12, draw(), draw()).transpose());
    cases.extend(attempts.find_map(|found| found).ok_or("no vector lies exactly on a boundary")??);
    write_json(path, &cases)
}

fn hash(index: &Index, vector: &[f32]) -> Result<Hashes> {
    Ok(index.hash(Rows::new(vector, DIM)?)?.remove(0))
}

fn case(index: &Index, name: &str, bit: Option<usize>, vector: &[f32]) -> Result<Value> {
    let exact = |values: &[f32]| values.iter().map(|value| format!("{:08x}", value.to_bits())).collect::<Vec<_>>();
    let Hashes { keys, codes, .. } = hash(index, vector)?;
    let keys = keys.iter().map(|key| {
        json!({"measures": exact(&key.measures), "values": key.values, "bytes": hex::encode(&key.bytes), "bucket": key.bucket})
    });
    let codes = codes.iter().map(|code| json!({"measures": exact(&code.measures), "bytes": hex::encode(&code.bytes)}));
    Ok(
        json!({"name": name, "bit": bit, "vector": exact(vector), "keys": Value::from_iter(keys), "codes": Value::from_iter(codes)}),
    )
}

/// Closes in on where `holds` stops being true, until no float lies between the two vectors.
fn bisect(mut yes: Vec<f32>, mut no: Vec<f32>, holds: impl Fn(&[f32]) -> Result<bool>) -> Result<[Vec<f32>; 2]> {
    loop {
        let middle: Vec<f32> = yes.iter().zip(&no).map(|(a, &b)| a.midpoint(b)).collect();
        if middle == yes || middle == no {
            return Ok([yes, no]);
        }
        let end = if holds(&middle)? { &mut yes } else { &mut no };
        *end = middle;
    }
}

/// Vectors on the boundary of one bit of the code and on either side, if the line from `one` to `zero` has them.
fn boundary(index: &Index, file: &[u8], bit: usize, one: Vec<f32>, zero: Vec<f32>) -> Result<Option<[Value; 3]>> {
    let read = |vector: &[f32]| -> Result<(bool, f32)> {
        let code = hash(index, vector)?.codes.remove(0);
        Ok((code.bytes[bit / 8] >> (bit % 8) & 1 == 1, code.measures[bit]))
    };
    if !read(&one)?.0 || read(&zero)?.0 {
        return Ok(None);
    }
    let [on, outside] = bisect(one.clone(), zero, |vector| Ok(read(vector)?.0))?;
    let (edge, beyond) = (read(&on)?.1, read(&outside)?.1);
    let is_exact = match index.recipe().family {
        // The file holds each radius as it is.
        Family::Sphere => beyond == edge.next_up() && file.windows(4).any(|bytes| bytes == edge.to_le_bytes()),
        Family::Pstable => beyond == edge.next_down(),
        _ => edge == 0.0,
    };
    let [inside, _] =
        bisect(one, on.clone(), |vector| read(vector).map(|(is_set, measure)| is_set && measure != edge))?;
    let case = |name, vector| case(index, name, Some(bit), vector);
    Ok(is_exact.then_some([
        case("just inside", &inside)?,
        case("on the boundary", &on)?,
        case("just outside", &outside)?,
    ]))
}
