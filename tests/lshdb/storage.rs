//! Rows, ids and metadata come back exactly as they were given.

use lshdb::{Builder, Element, Id, Index, Query, Rows};

use crate::support::truth::Truth;
use crate::support::{Data, Folder, build, every_recipe, l2, numbers};

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

#[test]
fn rows_are_stored_in_the_narrowest_type_that_gives_them_back_bit_for_bit() {
    let cases: [(&[f32], Element); 13] = [
        (&[0.0, 255.0], Element::U8),
        (&[-128.0, 127.0], Element::I8),
        (&[200.0, -1.0], Element::F16),
        (&[-1.0, 200.0], Element::F16),
        (&[1.0, 256.0], Element::F16),
        (&[1.0, -0.0], Element::F16),
        (&[0.5, 65504.0, 5.9604645e-8], Element::F16),
        (&[255.0, 65536.0], Element::Bf16),
        (&[257.0, 65536.0], Element::F32),
        (&[65536.0, 257.0], Element::F32),
        (&[1.0, 0.1], Element::F32),
        (&[1.0, 1e-45], Element::F32),
        (&[f32::MAX, f32::MIN, f32::MIN_POSITIVE], Element::F32),
    ];
    let folder = Folder::new();
    for (values, element) in cases {
        // A batch for each value, as the type must be right for all batches together.
        let mut builder = Builder::create(folder.path("a.lsh"), 19, &l2()).unwrap();
        values.iter().for_each(|&value| builder.add(Rows::new(&[value; 19], 19).unwrap()).unwrap());
        assert_eq!(builder.finish().unwrap().stored_as, element, "{values:?}");
        let index = Index::open(folder.path("a.lsh")).unwrap();
        for (&value, id) in values.iter().zip(0..) {
            assert_eq!(bits(&index.get(&Id::Int(id)).unwrap().unwrap()), bits(&[value; 19]));
        }
    }
}

#[test]
fn every_stored_type_is_searched_and_read_back_correctly() {
    type Round = fn(f32) -> f32;
    let roundings: [(Element, Round); 5] = [
        (Element::U8, |v| f32::from((v * 30.0 + 128.0) as u8)),
        (Element::I8, |v| f32::from((v * 30.0) as i8)),
        (Element::F16, |v| half::f16::from_f32(v).to_f32()),
        (Element::Bf16, |v| half::bf16::from_f32(v * 1e6).to_f32()),
        (Element::F32, |v| v),
    ];
    let folder = Folder::new();
    for (options, (element, round)) in every_recipe().iter().flat_map(|options| roundings.map(|r| (options, r))) {
        let (data, queries) = Data::clustered(305, 41, 1).map(|_, _, value| round(value)).hold_out(5);
        let index = folder.index("a.lsh", &data, options);
        assert_eq!(index.info().unwrap().stored_as, element);
        for (row, id) in data.rows().iter().zip(0..) {
            assert_eq!(bits(&index.get(&Id::Int(id)).unwrap().unwrap()), bits(row));
        }
        let answers = index.search_batch(queries.rows(), &Query::nearest(5).exact()).unwrap();
        assert_eq!(Truth::new(options.recipe.metric, &data, &queries, 5).recall(&answers, 5), 1.0, "{element}");
    }
}

#[test]
fn ids_come_back_exactly_and_each_leads_to_its_row() {
    let longest = "x".repeat(lshdb::limits::MAX_ID_BYTES);
    let texts = ["007", "7", " a ", "say \"hi\"", "two\nlines", "<script>", "\0", "é", "e\u{301}", "🦀", &longest];
    let integers = [u64::MAX, 0, (1 << 53) + 1, 1 << 53, 1 << 32, 7];
    let folder = Folder::new();
    for ids in [texts.map(Id::from).to_vec(), integers.map(Id::Int).to_vec()] {
        let data = Data::gaussian(ids.len(), 4, 1);
        build(&folder.path("a.lsh"), &data, Some(&ids), &l2()).unwrap();
        let index = Index::open(folder.path("a.lsh")).unwrap();
        for (id, row) in ids.iter().zip(data.rows().iter()) {
            assert_eq!(index.search(row, &Query::nearest(1)).unwrap().ids[0], *id);
            assert_eq!(index.get(id).unwrap().as_deref(), Some(row));
        }
        assert_eq!(index.next_id(), ids.iter().filter_map(Id::as_int).max().map_or(0, |last| last.saturating_add(1)));
        for absent in [Id::Int(8), Id::from("07"), Id::from("0"), Id::from("")] {
            assert_eq!(index.get(&absent).unwrap(), None);
        }
    }
}

#[test]
fn rows_without_ids_are_numbered_from_the_first_id_up_to_the_largest() {
    let (folder, mut options) = (Folder::new(), l2());
    options.first_id = u64::MAX - 2;
    let index = folder.index("a.lsh", &Data::of(&[[1.0], [2.0], [3.0]]), &options);
    assert_eq!(numbers(&index.search(&[9.0], &Query::nearest(3)).unwrap()), [u64::MAX, u64::MAX - 1, u64::MAX - 2]);
    assert_eq!((index.get(&Id::Int(u64::MAX)).unwrap(), index.get(&Id::Int(0)).unwrap()), (Some(vec![3.0]), None));
}

#[test]
fn info_agrees_with_the_options_the_build_and_the_file() {
    let (folder, data) = (Folder::new(), Data::clustered(500, 9, 1));
    for mut options in every_recipe() {
        options.meta = [("model", "a=b\n\"é\""), ("empty", "")].map(|(key, value)| (key.into(), value.into())).into();
        (options.recipe.seed, options.recipe.tables, options.recipe.key_bits) = (42, Some(1), Some(1));
        let built = build(&folder.path("a.lsh"), &data, None, &options).unwrap();
        let (info, bytes) = (Index::open(folder.path("a.lsh")).unwrap().info().unwrap(), folder.read("a.lsh"));
        assert_eq!((info.rows, info.dim, info.seed, info.tables, info.key_bits), (500, 9, 42, 1, 1));
        assert_eq!((info.family, info.metric, info.meta), (options.recipe.family, options.recipe.metric, options.meta));
        assert_eq!((info.bytes, built.bytes, info.digest), (bytes.len() as u64, bytes.len() as u64, built.digest));
        assert_eq!(info.digest.to_string(), blake3::hash(&bytes[64..bytes.len() - 64]).to_hex().as_str());
        assert!((500 / info.buckets.per_table..=500).contains(&info.buckets.largest), "{:?}", info.buckets);
    }
}
