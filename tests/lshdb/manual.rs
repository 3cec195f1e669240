//! The manual's Rust examples, word for word.

use lshdb::{Batch, BuildOptions, Builder, Column, DedupOptions, Deduper, Document, Filter, Id, Index, Metric};
use lshdb::{Query, Result, Rows, SaveOptions, Store};

use crate::support::{Data, Folder, numbers, text_ids, unheard};

#[test]
fn building_and_searching() -> Result<()> {
    let (folder, values, ids) = (Folder::new(), Data::gaussian(20, 384, 1).values, text_ids(20));
    let (path, vector) = (folder.path("products.lsh"), values[..384].to_vec());

    let mut builder = Builder::create(&path, 384, &BuildOptions::new(Metric::Cosine))?;
    builder.add_with_ids(Rows::new(&values, 384)?, &ids)?;
    builder.finish()?;

    let index = Index::open(&path)?;
    let found = index.search(&vector, &Query::nearest(10).recall(0.99))?;

    assert_eq!(found.ids[0], ids[0]);
    Ok(())
}

#[test]
fn filters() -> Result<()> {
    let (folder, rows) = (Folder::new(), Rows::new(&[0.0, 1.0], 1)?);
    let mut builder = Builder::create(folder.path("a.lsh"), 1, &BuildOptions::new(Metric::L2))?;

    builder.add(Batch::from(rows).payloads(&[Column::new("lang", ["en", "de"])]))?;
    let query = Query::nearest(10).filter(Filter::sql("lang = ?", &["en".into()])?).select(["lang"]);

    builder.finish()?;
    assert_eq!(numbers(&Index::open(folder.path("a.lsh"))?.search(&[1.0], &query)?), [0]);
    Ok(())
}

#[cfg(feature = "export")]
#[test]
fn reading() -> Result<()> {
    let (folder, data, mut more) = (Folder::new(), Data::gaussian(20, 4, 1), Vec::new());
    let ids: Vec<Id> = (0..20).map(|row| format!("sku-{row}").into()).collect();
    let mut builder = Builder::create(folder.path("a.lsh"), 4, &BuildOptions::new(Metric::L2))?;
    builder.add(Batch::from(data.rows()).ids(&ids).payloads(&[Column::new("lang", (0..20).map(|row| row / 2))]))?;
    builder.finish()?;
    let index = Index::open(folder.path("a.lsh"))?;

    let query = Query::nearest(5).group_by("lang", 2);
    let page = index.search_id(&"sku-17".into(), &query)?;
    if let Some(cursor) = page.cursor() {
        more = index.search_id(&"sku-17".into(), &query.after(cursor))?.ids;
    }
    let graph = index.neighbors(&Query::nearest(3))?.collect::<Result<Vec<_>>>()?;
    let batches = index.scan(None, &"lang".into())?.batches()?; // an Arrow RecordBatchReader

    let mut others = [page.ids, more].concat();
    others.sort();
    others.dedup();
    assert!(others.len() == 19 && !others.contains(&ids[17]));
    assert_eq!(
        (&graph[17].0, &graph[17].1.ids),
        (&ids[17], &index.search(data.row(17), &Query::nearest(4))?.ids[1..].to_vec())
    );
    assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 20);
    Ok(())
}

#[test]
fn a_store() -> Result<()> {
    let folder = Folder::new();
    let path = folder.path("live");

    let store = Store::create(&path, 2, &BuildOptions::new(Metric::L2))?;
    store.append(Rows::new(&[0.0, 0.0, 3.0, 4.0], 2)?)?; // rows 0 and 1

    let mut changes = store.transaction();
    changes.delete(&[0.into()]);
    changes.upsert(Batch::from(Rows::new(&[1.0, 1.0], 2)?).ids(&[1.into()]))?;
    store.commit(changes)?;

    let found = store.index()?.search(&[0.0, 0.0], &Query::nearest(10))?;
    store.close()?;

    assert_eq!((found.ids, found.distances), (vec![Id::Int(1)], vec![2f32.sqrt()]));
    Ok(())
}

#[test]
fn near_duplicates() -> Result<()> {
    let documents = ["the same text", "another", "The same text"].map(Document::from);

    let mut deduper = Deduper::new(0, &DedupOptions::new(Metric::Jaccard, Metric::Jaccard.radius_for(0.8)?))?;
    deduper.add(&documents[..])?; // any number of batches
    let duplicates = deduper.finish(None)?;
    let kept = (0..duplicates.rows()).filter(|&row| duplicates.duplicate_of(row).is_none());

    assert!(kept.eq([0, 1]));
    Ok(())
}

#[test]
fn pieces() -> Result<()> {
    let (folder, data, progress) = (Folder::new(), Data::gaussian(20, 384, 1), unheard);
    let (params, path, sample) = (folder.path("params"), folder.path("all"), data.rows());

    let mut options = BuildOptions::new(Metric::Cosine);
    let mut trainer = Builder::create(&params, 384, &options)?;
    trainer.add(sample)?;
    trainer.train(Some(1_000_000))?;
    options.params = Some(Index::open(&params)?.params()?); // for the builder of each piece

    let pieces = [folder.index("piece", &data, &options)];

    let built = Index::merge(&pieces, &path, &SaveOptions::default(), progress)?;

    assert_eq!((built.rows, built.hashed), (20, false));
    Ok(())
}
