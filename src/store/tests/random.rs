//! Seeded runs of random operations, compared with the model after each.

use std::ops::ControlFlow;
use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::driver::{Driver, Op, PATH, POLICY, open};
use super::image::Image;
use super::model::{Change, Model, Row};
use crate::store::policy::{Lane, Policy};
use crate::{BuildOptions, Id, Index, Metric, Query, Recipe};

struct Dice {
    rng: ChaCha8Rng,
    has_text_ids: bool,
    has_bits: bool,
}

impl Dice {
    fn id(&self, number: u64) -> Id {
        if self.has_text_ids { format!("0{number}").into() } else { number.into() }
    }

    /// Half are ids that the index has, so that writes meet rows which are being merged.
    fn ids(&mut self, model: &Model, count: usize) -> Vec<Id> {
        let mut one = || match model.rows.get(self.rng.random_range(0..=2 * model.rows.len())) {
            Some((id, _)) => id.clone(),
            None => {
                let number = self.rng.random_range(0..400);
                self.id(number)
            }
        };
        (0..count).map(|_| one()).collect()
    }

    fn change(&mut self, model: &Model) -> Change {
        let count = [0, 1, 1, 2, 3, 5, 14, 30][self.rng.random_range(0..8)];
        let mut rows: Vec<Row> = (0..count).map(|_| Row::new(self.rng.random())).collect();
        if self.has_bits {
            rows.iter_mut().flat_map(|row| &mut row.values).for_each(|value| *value %= 256.0);
        }
        match self.rng.random_range(0..40) {
            0 => Change::Delete(model.rows.iter().map(|(id, _)| id.clone()).collect()),
            1..12 => Change::Delete(self.ids(model, count)),
            12..18 => Change::Upsert(rows, self.ids(model, count)),
            18..22 => {
                // Few ids, so that the updates of one transaction meet each other.
                let held = model.rows.iter().rev().take(6).map(|(id, _)| id.clone()).collect::<Vec<_>>();
                let mut one = || held.get(self.rng.random_range(0..held.len().max(1))).cloned();
                let ids = (0..count).map(|_| one()).collect::<Option<_>>().unwrap_or_else(|| self.ids(model, count));
                rows.first_mut().into_iter().for_each(|row| _ = row.payload.insert("count".into(), 7.into()));
                Change::Update(rows, ids)
            }
            22..26 => Change::Append(rows, Some(self.ids(model, count))),
            26..34 if !self.has_text_ids => Change::Append(rows, None),
            _ => {
                let first = self.rng.random_range(0..1 << 60);
                Change::Append(rows, Some((first..).take(count).map(|number| self.id(number)).collect()))
            }
        }
    }

    fn ops(&mut self, model: &Model) -> Vec<Op> {
        let lane = if self.rng.random() { Lane::Light } else { Lane::Heavy };
        match self.rng.random_range(0..40) {
            0 => vec![Op::Compact],
            1 => vec![Op::Close, Op::Open],
            2..12 => vec![Op::BeginMerge(lane)],
            12..20 => vec![Op::EndMerge(lane)],
            roll => vec![Op::Commit((0..[1, 1, 2, 4][roll % 4]).map(|_| self.change(model)).collect())],
        }
    }
}

fn compare(index: &Index, model: &Model, dice: &mut Dice) {
    assert_eq!(Model::of(index).unwrap(), *model);
    assert!(model.rows.is_empty() || index.has_text_ids() == dice.has_text_ids);
    for id in dice.ids(model, 4) {
        let payload = index.payload(&id, &index.columns().unwrap()).unwrap();
        let payload = payload.map(|cells| cells.into_iter().filter(|(_, value)| !value.is_null()).collect());
        assert_eq!(payload.as_ref(), model.get(&id).map(|row| &row.payload));
    }

    let (query, k) = (Row::new(11 * dice.rng.random_range(0..1000) + 2), dice.rng.random_range(1..40));
    let distance = |row: &Row| row.distance(index.metric(), &query);
    let mut least: Vec<f64> = model.rows.iter().filter_map(|(_, row)| distance(row)).collect();
    least.sort_by(f64::total_cmp);
    let found = match index.holds_documents() {
        true => index.search_document(&query.document(), &Query::nearest(k).exact()),
        false => index.search(&query.values, &Query::nearest(k).exact()),
    };
    let found = found.unwrap();
    assert_eq!(found.ids.len(), least.len().min(k));
    for (rank, (id, &given)) in found.ids.iter().zip(&found.distances).enumerate() {
        let is_given = |exact: f64| (exact - f64::from(given)).abs() <= 1e-5 * exact.abs().max(1.0);
        assert!(is_given(least[rank]) && is_given(distance(model.get(id).unwrap()).unwrap()), "{found:?}");
        assert!(!found.ids[..rank].contains(id), "{found:?}");
    }
}

/// Packs the index, and carries on with what is made of the packed file.
fn pack_and_unpack(driver: &mut Driver, dice: &mut Dice) {
    let unheard = |_, _, _| ControlFlow::Continue(());
    driver.store().pack("/packed", true).unwrap();
    driver.run(&Op::Close).unwrap();
    let packed = open(&driver.disk, "/packed").unwrap();
    compare(&packed, driver.model(), dice);
    let save = if driver.options.store { Index::unpack } else { Index::pack };
    save(&packed, Path::new(PATH), &crate::SaveOptions { force: true, threads: 1, ..Default::default() }, unheard)
        .unwrap();
    driver.run(&Op::Open).unwrap();
}

/// Returns the number of commits that were made in the middle of a merge.
fn agrees(options: &BuildOptions, policy: Policy, seed: u64, rounds: usize) -> usize {
    println!("{} under {}, seed {seed}", options.recipe.family, options.recipe.metric);
    let mut dice = Dice {
        rng: ChaCha8Rng::seed_from_u64(seed),
        has_text_ids: seed % 2 == 1,
        has_bits: options.recipe.metric == Metric::Hamming,
    };
    let (mut driver, mut amid_merges) = (Driver::new(Image::default(), options, None), 0);
    driver.policy = policy;
    let start = if options.store && seed % 4 < 2 { vec![Op::Create] } else { vec![Op::Build(Vec::new()), Op::Open] };
    start.iter().for_each(|op| driver.run(op).unwrap());
    let mut reader = open(&driver.disk, PATH).unwrap();
    for round in 1..=rounds {
        let before = driver.model().clone();
        for op in dice.ops(&before) {
            amid_merges += usize::from(matches!(op, Op::Commit(_)) && !driver.merges.is_empty());
            driver.run(&op).unwrap();
        }
        if round % 45 == 0 {
            pack_and_unpack(&mut driver, &mut dice);
        }
        compare(&driver.store().index().unwrap(), driver.model(), &mut dice);
        assert_eq!(Model::of(&reader).unwrap(), before, "a snapshot has changed");
        assert!(reader.refresh().unwrap() || before == *driver.model());
        compare(&reader, driver.model(), &mut dice);
    }
    amid_merges
}

fn every_recipe(is_store: bool) -> impl Iterator<Item = (u64, BuildOptions)> {
    let options = move |recipe: Recipe| BuildOptions { store: is_store, recipe, ..BuildOptions::new(recipe.metric) };
    (0..).zip(crate::kinds::quick_recipes().map(options))
}

#[test]
fn a_store_of_any_family_agrees_with_a_plain_list() {
    for (number, options) in every_recipe(true) {
        let amid_merges: usize = (0..4).map(|run| agrees(&options, POLICY, 10 * number + run, 150)).sum();
        assert!(amid_merges >= 20, "only {amid_merges} commits met a merge");
    }
}

#[test]
fn a_file_of_any_family_agrees_with_a_plain_list() {
    for (number, options) in every_recipe(false) {
        agrees(&options, POLICY, 100 + number, 50);
    }
}

#[test]
fn a_store_that_merges_in_the_background_agrees_with_a_plain_list() {
    for (number, options) in every_recipe(true) {
        agrees(&options, Policy { is_automatic: true, most_parts: 3, ..POLICY }, 200 + number, 150);
    }
}
