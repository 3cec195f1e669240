//! Which kind serves each family, and the checks that span them.

use super::interface::Kind;
use super::shared::{Join, Recentring, Sketcher};
use super::{hamming, ivf, lsh, minhash};
use crate::format::{Planes, Recipe, SphereOptions};
use crate::types::{Family, Metric, Result, RowKind, Rows, ensure};

pub fn of(family: Family) -> &'static dyn Kind {
    match family {
        Family::Voronoi => &ivf::Ivf,
        Family::Hyperplane | Family::Sphere | Family::Pstable => &lsh::Lsh,
        Family::Minhash => &minhash::Minhash,
        Family::Majority => &hamming::Hamming,
    }
}

/// Random hashes for a join. Centroids promise no probability of a collision, so vectors are not hashed by those.
pub fn sketcher(join: &Join) -> Sketcher {
    match join.metric.row_kind() {
        RowKind::Vectors => lsh::join::sketcher(join),
        RowKind::Documents => minhash::join::sketcher(join),
        RowKind::Bits => hamming::join::sketcher(join),
    }
}

/// How a join takes the rows of a crowd apart.
pub fn recentring(join: &Join) -> Recentring {
    match join.metric.row_kind() {
        RowKind::Vectors => lsh::join::recentring(join),
        RowKind::Documents => minhash::join::recentring(join),
        RowKind::Bits => hamming::join::recentring(join),
    }
}

/// Each family with its defaults, and the other settings that are worth comparing with those.
pub fn variants() -> impl Iterator<Item = (Family, Option<Planes>)> {
    Family::ALL.iter().map(|&family| (family, None)).chain([(Family::Hyperplane, Some(Planes::RotatedPca))])
}

/// For tests of what must hold in every family: a recipe of each that is quick to train.
#[cfg(test)]
pub fn quick_recipes() -> impl Iterator<Item = Recipe> {
    let voronoi = [Metric::L2, Metric::Cosine, Metric::Ip].map(|metric| (Family::Voronoi, metric));
    let others = [(Family::Hyperplane, Metric::Cosine), (Family::Sphere, Metric::L2), (Family::Pstable, Metric::L2)];
    let unlike_vectors = [(Family::Minhash, Metric::Jaccard), (Family::Majority, Metric::Hamming)];
    voronoi.into_iter().chain(others).chain(unlike_vectors).map(|(family, metric)| {
        let rounds = if family == Family::Sphere { 2 } else { SphereOptions::default().rounds };
        Recipe { family, spheres: SphereOptions { rounds, ..SphereOptions::default() }, ..Recipe::new(metric) }
    })
}

/// Refuses what cannot be built, before any row is read.
pub fn check(recipe: &Recipe, dim: usize) -> Result<()> {
    let Recipe { metric, family, .. } = *recipe;
    let (hashed, given) = (of(family).row_kind(), metric.row_kind());
    if hashed != given {
        return Err(super::cannot_serve(recipe, format_args!("it hashes {}, not {}", hashed.name(), given.name())));
    }
    let settings = [
        ("planes are", Family::Hyperplane, recipe.planes.is_some()),
        ("a band width is", Family::Pstable, recipe.band_width.is_some()),
        ("shingles are", Family::Minhash, recipe.shingle.is_some()),
        ("a threshold is", Family::Minhash, recipe.threshold.is_some()),
        ("the options of spheres are", Family::Sphere, recipe.spheres != SphereOptions::default()),
    ];
    for (what, owner, is_set) in settings {
        ensure!(!is_set || family == owner, "{what} for the {owner} family, not {family}");
    }
    ensure!(recipe.store_as.is_none() || given == RowKind::Vectors, "only vectors can be stored as a smaller type");
    if given != RowKind::Documents {
        Rows::new(&[], dim)?;
    }
    of(family).check(recipe, dim)
}

/// Refuses a radius that no join can serve.
pub fn check_join(metric: Metric, radius: f32) -> Result<()> {
    let least = minhash::LEAST_THRESHOLD;
    ensure!(metric != Metric::Ip, "an inner product does not say how alike two rows are; use cosine or l2");
    ensure!(radius >= 0.0 && radius.is_finite(), "the radius is a distance, so it cannot be {radius}");
    ensure!(metric != Metric::Cosine || radius <= 1.0, "near-duplicates have a cosine of at least 0");
    let is_served = metric != Metric::Jaccard || radius <= (1.0 - least) as f32;
    ensure!(is_served, "near-duplicates have a Jaccard similarity of at least {least}");
    Ok(())
}
