//! Sizes for a threshold and a recall, from a family's formula alone.

use serde::Serialize;

use crate::kinds::probability::{band_probability, candidate_probability};
use crate::limits::{MAX_KEY_BITS, MAX_TABLES};
use crate::types::ensure;
use crate::{Angle, Error, Family, Info, Planes, Query, Result};

/// Datar et al. found bands this many radii wide to be near the best.
const RADII_IN_A_BAND: f64 = 4.0;
const CURVE_STEPS: u32 = 20;

/// What to plan for. Give a threshold or a radius, or else both `key_bits` and `tables`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PlanOptions {
    /// By default `pstable` if there is a radius or a band width, and otherwise `hyperplane`.
    pub family: Option<Family>,
    /// For `hyperplane` and `minhash`: the least cosine or Jaccard similarity of a pair that must be found.
    pub threshold: Option<f64>,
    /// For `pstable`: the greatest distance of a pair that must be found.
    pub radius: Option<f64>,
    /// For `pstable`. The default is four radii.
    pub band_width: Option<f64>,
    /// The similarity or distance of the pairs that should not be found. The default is twice the radius, twice the
    /// angle up to a right angle, or half the Jaccard threshold.
    pub far: Option<f64>,
    /// The odds wanted for a pair at the threshold.
    pub recall: f64,
    /// Hash values in a key, if they are not to be chosen.
    pub key_bits: Option<usize>,
    /// Tables, if they are not to be chosen.
    pub tables: Option<usize>,
    /// The rows that the index will hold.
    pub rows: u64,
}

impl Default for PlanOptions {
    fn default() -> Self {
        PlanOptions {
            family: None,
            threshold: None,
            radius: None,
            band_width: None,
            far: None,
            recall: Query::DEFAULT_RECALL,
            key_bits: None,
            tables: None,
            rows: 1_000_000,
        }
    }
}

/// Sizes, and the odds that they give when a query probes only its own bucket in each table.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The family planned for.
    pub family: Family,
    /// What [`Odds::at`] is: `"cosine"`, `"jaccard"` or `"distance"`.
    pub measure: &'static str,
    /// Hash values in a key.
    pub key_bits: usize,
    /// Hash tables.
    pub tables: usize,
    /// For `pstable`, the width of a band.
    pub band_width: Option<f64>,
    /// A pair at the threshold or radius, if there is one.
    pub near: Option<Odds>,
    /// A pair that should not be found.
    pub far: Option<Odds>,
    /// The rows planned for.
    pub rows: u64,
    /// A query's candidates, if every row is as far as [`Plan::far`].
    pub expected_candidates: Option<f64>,
    /// The S-curve, from near to far.
    pub curve: Vec<Odds>,
}

/// The odds that a pair of rows collides.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Odds {
    /// The pair's similarity or distance.
    pub at: f64,
    /// That one hash value is the same for both.
    pub one_value: f64,
    /// That one table's key is.
    pub one_table: f64,
    /// That any table's key is.
    pub candidate: f64,
}

/// The odds that one hash value agrees, for the families whose odds are known in advance.
#[derive(Debug, Clone, Copy)]
pub enum Formula {
    /// Random planes through the origin.
    Hyperplane,
    Minhash,
    Pstable {
        band_width: f64,
    },
}

impl Formula {
    pub fn of(info: &Info) -> Option<Self> {
        let planes = (info.planes == Some(Planes::Random)).then_some(Formula::Hyperplane);
        let bands = info.band_width.map(|band_width| Formula::Pstable { band_width });
        planes.or(bands).or((info.family == Family::Minhash).then_some(Formula::Minhash))
    }

    /// The odds that one hash value is the same for two rows at this distance, by the family's metric.
    pub fn one_value(self, distance: f64) -> f64 {
        match self {
            Formula::Hyperplane => Angle::from_cosine(1.0 - distance).odds_of_agreeing(),
            Formula::Pstable { band_width } => band_probability(band_width / distance),
            Formula::Minhash => 1.0 - distance,
        }
    }
}

/// One family's reading of the options. Pairs are placed in the measure that its users speak in.
struct Problem {
    formula: Formula,
    measure: &'static str,
    band_width: Option<f64>,
    near: Option<f64>,
    far: Option<f64>,
    /// The ends of the curve.
    span: (f64, f64),
}

impl Problem {
    /// For a similarity that runs from `least` to 1.
    fn by_similarity(
        options: &PlanOptions,
        formula: Formula,
        (measure, least): (&'static str, f64),
        usual_far: fn(f64) -> f64,
    ) -> Result<Self> {
        ensure!(
            options.radius.is_none() && options.band_width.is_none(),
            "this plan takes a {measure} threshold; a radius and a band width are for pstable"
        );
        let (near, far) = (options.threshold, options.far.or(options.threshold.map(usual_far)));
        if let Some(near) = near {
            ensure!(near > least && near < 1.0, "a {measure} threshold must be above {least} and below 1, not {near}");
        }
        if let Some(far) = far {
            let near = near.unwrap_or(1.0);
            ensure!((least..near).contains(&far), "far must be a similarity from {least} to below {near}, not {far}");
        }
        Ok(Problem { formula, measure, band_width: None, near, far, span: (1.0, least) })
    }

    fn pstable(options: &PlanOptions) -> Result<Self> {
        ensure!(
            options.threshold.is_none(),
            "a plan for pstable takes a radius; a threshold is for hyperplane and minhash"
        );
        let near = options.radius;
        for (what, length) in [("the radius", near), ("the band width", options.band_width), ("far", options.far)] {
            let length = length.unwrap_or(1.0);
            ensure!(length > 0.0 && length <= f32::MAX.into(), "{what} must be above 0 and finite, not {length:?}");
        }
        let Some(band_width) = options.band_width.or(near.map(|near| RADII_IN_A_BAND * near)) else {
            return Err(Error::Input("a plan for pstable needs a radius or a band width".to_owned()));
        };
        let far = options.far.or(near.map(|near| 2.0 * near));
        if let Some((near, far)) = near.zip(far) {
            ensure!(far > near, "far must be a distance above the radius, {near}, not {far}");
        }
        let (formula, span) = (Formula::Pstable { band_width }, (0.0, far.map_or(band_width, |far| 2.0 * far)));
        Ok(Problem { formula, measure: "distance", band_width: Some(band_width), near, far, span })
    }

    fn odds(&self, at: f64, (key_bits, tables): (usize, usize)) -> Odds {
        let distance = if matches!(self.formula, Formula::Pstable { .. }) { at } else { 1.0 - at };
        let one_value = self.formula.one_value(distance);
        let [one_table, candidate] = [1, tables].map(|tables| candidate_probability(one_value, key_bits, tables));
        Odds { at, one_value, one_table, candidate }
    }

    /// The key bits and tables that reach the recall with the least work. A hash value and a candidate each cost
    /// one pass over a vector.
    fn sizes(&self, options: &PlanOptions) -> Result<(usize, usize)> {
        let PlanOptions { key_bits, tables, recall, rows, .. } = *options;
        if let Some(given) = key_bits.zip(tables) {
            return Ok(given);
        }
        let Some((near, far)) = self.near.zip(self.far) else {
            return Err(Error::Input("a plan needs a threshold or a radius, or both key bits and tables".to_owned()));
        };
        let choices = |given: Option<usize>, most| given.map_or(1..=most, |given| given..=given);
        let fewest_tables = |key_bits| {
            let mut sizes = choices(tables, MAX_TABLES).map(move |tables| (key_bits, tables));
            sizes.find(|&sizes| self.odds(near, sizes).candidate >= recall)
        };
        let work = |&sizes: &(usize, usize)| (sizes.0 * sizes.1) as f64 + rows as f64 * self.odds(far, sizes).candidate;
        let best = choices(key_bits, MAX_KEY_BITS).filter_map(fewest_tables).min_by(|a, b| work(a).total_cmp(&work(b)));
        best.ok_or_else(|| {
            let (key_bits, tables) = (key_bits.unwrap_or(1), tables.unwrap_or(MAX_TABLES));
            let most = self.odds(near, (key_bits, tables)).candidate;
            Error::Input(format!(
                "recall {recall} is out of reach: {tables} tables of {key_bits} key bits give {most:.4}; \
                 ask for less, or allow more tables or fewer key bits"
            ))
        })
    }
}

/// Chooses key bits and tables for a threshold and a recall, or gives the odds of those that are given.
pub fn plan(options: &PlanOptions) -> Result<Plan> {
    let PlanOptions { recall, rows, .. } = *options;
    ensure!(recall > 0.0 && recall < 1.0, "the recall of a plan must be above 0 and below 1, not {recall}");
    for (what, size, most) in [("key bits", options.key_bits, MAX_KEY_BITS), ("tables", options.tables, MAX_TABLES)] {
        let size = size.unwrap_or(1);
        ensure!((1..=most).contains(&size), "a plan takes 1 to {most} {what}, not {size}");
    }
    let implied = if options.radius.or(options.band_width).is_some() { Family::Pstable } else { Family::Hyperplane };
    let family = options.family.unwrap_or(implied);
    let twice_the_angle = |near: f64| if near > 0.0 { (2.0 * near * near - 1.0).max(0.0) } else { -1.0 };
    let problem = match family {
        Family::Hyperplane => Problem::by_similarity(options, Formula::Hyperplane, ("cosine", -1.0), twice_the_angle)?,
        Family::Pstable => Problem::pstable(options)?,
        Family::Minhash => Problem::by_similarity(options, Formula::Minhash, ("jaccard", 0.0), |near| near / 2.0)?,
        _ => {
            return Err(Error::Input(format!(
                "the {family} family is trained on the data, so no formula gives its odds; \
                 build an index, and measure them with eval"
            )));
        }
    };
    let (sizes, (first, last)) = (problem.sizes(options)?, problem.span);
    let odds = |at| problem.odds(at, sizes);
    let step = |step| (first * f64::from(CURVE_STEPS - step) + last * f64::from(step)) / f64::from(CURVE_STEPS);
    let far = problem.far.map(odds);
    Ok(Plan {
        family,
        measure: problem.measure,
        key_bits: sizes.0,
        tables: sizes.1,
        band_width: problem.band_width,
        near: problem.near.map(odds),
        far,
        rows,
        expected_candidates: far.map(|far| rows as f64 * far.candidate),
        curve: (0..=CURVE_STEPS).map(step).map(odds).collect(),
    })
}
