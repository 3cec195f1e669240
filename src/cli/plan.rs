//! `lshdb plan`

use lshdb::analysis::{PlanOptions, plan};
use lshdb::{Family, Result};

use crate::cli::output::Output;
use crate::cli::{Common, one_of};

#[derive(clap::Args)]
pub struct Arguments {
    /// For hyperplane and minhash: the least cosine or Jaccard similarity of a pair that must be found
    #[arg(long, value_name = "SIMILARITY", allow_negative_numbers = true)]
    threshold: Option<f64>,
    /// For pstable: the greatest distance of a pair that must be found
    #[arg(long, value_name = "DISTANCE", allow_negative_numbers = true)]
    radius: Option<f64>,
    /// The odds wanted for such a pair
    #[arg(long, default_value_t = PlanOptions::default().recall)]
    recall: f64,
    /// The similarity or distance of pairs that should not be found [default: about twice as far]
    #[arg(long, allow_negative_numbers = true)]
    far: Option<f64>,
    /// The rows that the index will hold
    #[arg(long, value_name = "N", default_value_t = PlanOptions::default().rows)]
    rows: u64,
    /// [default: pstable with --radius or --band-width, otherwise hyperplane]
    #[arg(long, value_parser = one_of(Family::ALL, Family::name))]
    family: Option<Family>,
    /// Hash values in a key [default: chosen]
    #[arg(long, value_name = "K")]
    key_bits: Option<usize>,
    /// Hash tables [default: chosen]
    #[arg(long, value_name = "L")]
    tables: Option<usize>,
    /// For pstable [default: four radii]
    #[arg(long, value_name = "W")]
    band_width: Option<f64>,
}

pub fn run(asked: Arguments, common: &Common) -> Result<()> {
    let Arguments { threshold, radius, recall, far, rows, family, key_bits, tables, band_width } = asked;
    let plan = plan(&PlanOptions { threshold, radius, recall, far, rows, family, key_bits, tables, band_width })?;
    Output::new(common).analysis(&plan, plan.tables(), &[])
}
