//! The engine against the published conformance vectors.

use std::fs;
use std::path::{Path, PathBuf};

use lshdb::{Document, Family, Index, Item, Rows, Value as Payload};
use serde_json::{Value, json};

fn indexes() -> Vec<(PathBuf, Index, Vec<Value>)> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("format-spec/conformance")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("lsh".as_ref()));
    let load = |path: PathBuf| {
        let cases = serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap();
        (path.clone(), Index::open(path).unwrap(), cases)
    };
    let indexes: Vec<_> = paths.map(load).collect();
    for &family in Family::ALL {
        assert!(indexes.iter().any(|(_, index, _)| index.recipe().family == family), "{family} has no vectors");
    }
    indexes
}

fn floats(words: &Value) -> Vec<f32> {
    let float = |word: &Value| f32::from_bits(u32::from_str_radix(word.as_str().unwrap(), 16).unwrap());
    words.as_array().unwrap().iter().map(float).collect()
}

fn document(case: &Value) -> Document {
    let item = |item: &Value| match item.clone().into() {
        Payload::Int(number) => Item::Int(number),
        text => Item::Text(text.to_string()),
    };
    case["text"]
        .as_str()
        .map_or_else(|| Document::Set(case["set"].as_array().unwrap().iter().map(item).collect()), Document::from)
}

#[test]
fn every_input_hashes_to_the_published_bits() {
    for (path, index, cases) in indexes() {
        index.verify().unwrap();
        for case in cases {
            let hashed = match index.dim() {
                0 => index.hash(&[document(&case)][..]),
                dim => index.hash(Rows::new(&floats(&case["vector"]), dim).unwrap()),
            };
            let mut hashed = serde_json::to_value(&hashed.unwrap()[0]).unwrap();
            for part in hashed.as_object_mut().unwrap().values_mut().flat_map(|parts| parts.as_array_mut().unwrap()) {
                for measure in part["measures"].as_array_mut().unwrap() {
                    *measure = format!("{:08x}", (measure.as_f64().unwrap() as f32).to_bits()).into();
                }
            }
            assert_eq!(hashed, json!({"keys": case["keys"], "codes": case["codes"]}), "{path:?}: {}", case["name"]);
        }
    }
}

#[test]
fn the_published_ties_are_exact_and_follow_the_rule() {
    for (path, index, cases) in
        indexes().into_iter().filter(|(_, index, _)| index.metric().row_kind() == lshdb::RowKind::Vectors)
    {
        let [inside, on, outside] = ["just inside", "on the boundary", "just outside"].map(|name| {
            let case = cases.iter().find(|case| case["name"] == name).unwrap();
            let (bit, code) = (case["bit"].as_u64().unwrap() as usize, &case["codes"][0]);
            let bytes = hex::decode(code["bytes"].as_str().unwrap()).unwrap();
            assert_eq!(bytes[bit / 8] >> (bit % 8) & 1 == 0, name == "just outside", "{path:?}: {name}");
            floats(&code["measures"])[bit]
        });
        assert!((inside - outside).abs() < 1e-5 && (inside - on) * (outside - on) < 0.0, "{path:?}");
        match index.recipe().family {
            Family::Sphere => assert!(fs::read(&path).unwrap().windows(4).any(|radius| radius == on.to_le_bytes())),
            Family::Pstable => assert_eq!(outside, on.next_down()),
            _ => assert_eq!(on, 0.0, "{path:?}"),
        }
    }
}
