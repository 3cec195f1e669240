//! What the targets do with an index that opened. Any error or answer will do.

use std::ops::ControlFlow;

use lshdb::{Batch, Document, Filter, Id, Index, Query, Records, Route, Rows, SaveOptions, Stage};

pub fn unheard(_: Stage, _: u64, _: u64) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

pub fn saving() -> SaveOptions {
    let mut options = SaveOptions::default();
    (options.force, options.threads) = (true, 1);
    options
}

/// Writing is slow, so one input in sixteen goes on to it.
pub fn is_chosen(input: &[u8]) -> bool {
    crc32fast::hash(input).is_multiple_of(16)
}

pub fn two_rows(dim: usize) -> Records {
    let values: Vec<f32> = (0..2 * dim).map(|i| (i * i % 251) as f32 - 100.0).collect();
    let texts = ["Straße ＡB 東京 w-90 w-80 w-70 w-60 w-50", "w0"].map(Document::from);
    Rows::new(&values, dim).map_or(Batch::from(&texts[..]), Batch::from).into()
}

pub fn read(index: &Index) {
    let (queries, ids) = (two_rows(index.dim()), [Id::Int(1003), Id::from("003-é")]);
    let Ok(queries) = queries.batch().map(|batch| batch.content()) else { return };
    let filter = Filter::sql("lang = 'en'", &[]).unwrap();
    let any = || Filter::column("any");
    for other in [any().between(0, 1000), any().ilike("a%") | !any().has(1), any().field("a").is_null()] {
        let _ = (index.count(Some(&other)), index.facets("any", Some(&other), None), index.ids_where(&other));
    }
    for &route in Route::ALL {
        let nearest = Query::nearest(5).route(route).threads(1);
        let filtered = nearest.clone().filter(filter.clone()).select(["any"]);
        for query in [nearest, filtered, Query::within(0.5).route(route).threads(1)] {
            let _ = index.search_batch(queries, &query);
        }
    }
    ids.iter().for_each(|id| _ = (index.get(id), index.get_document(id)));
    let _ = (index.hash(queries), index.records(|_| Ok(())));
}
