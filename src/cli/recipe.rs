//! The options that say how to hash.

use lshdb::{Centres, Family, Metric, Planes, Recipe, Shingle, SphereOptions, StoreAs};

use crate::cli::one_of;

#[derive(clap::Args)]
#[command(next_help_heading = "Hashing (sizes follow from the data unless they are given)")]
pub struct RecipeArguments {
    /// How rows are sorted into buckets [default: voronoi for vectors, minhash for texts and sets]
    #[arg(long, value_parser = one_of(Family::ALL, Family::name))]
    family: Option<Family>,
    /// Hash tables
    #[arg(long, value_name = "L")]
    tables: Option<usize>,
    /// Hash values in a bucket key
    #[arg(long, value_name = "K")]
    key_bits: Option<usize>,
    /// Bits in the code that filters candidates
    #[arg(long, value_name = "BITS")]
    code_bits: Option<usize>,
    /// Seeds every random choice
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// For hyperplane [default: random under cosine, centred under l2]
    #[arg(long, value_parser = one_of(Planes::ALL, Planes::name))]
    planes: Option<Planes>,
    /// For pstable: the width of a band, in the units of the rows
    #[arg(long, value_name = "W")]
    band_width: Option<f64>,
    /// For texts: char:N+, char:N or word:N [default: char:5+]
    #[arg(long)]
    shingle: Option<Shingle>,
    /// For texts and sets: the least Jaccard similarity that searches will be quick for [default: 0.7]
    #[arg(long, value_name = "SIMILARITY")]
    threshold: Option<f64>,
    /// Round vectors to a smaller type. Without it, nothing is lost
    #[arg(long, value_name = "TYPE", value_parser = one_of(StoreAs::ALL, StoreAs::name))]
    store_as: Option<StoreAs>,
    #[command(flatten)]
    spheres: SphereArguments,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The sphere family")]
struct SphereArguments {
    /// For hashing only, scale every column to the same deviation
    #[arg(long)]
    standardise: bool,
    /// For hashing only, keep at most this many principal axes; 0 keeps the rows whole
    #[arg(long, value_name = "DIMENSIONS", default_value_t = SphereOptions::default().reduce)]
    reduce: usize,
    /// For hashing only, scale every principal axis to the same deviation
    #[arg(long)]
    whiten: bool,
    /// Where the centres start
    #[arg(long, default_value_t = SphereOptions::default().centres, value_parser = one_of(Centres::ALL, Centres::name))]
    centres: Centres,
    /// The least distance between starting centres, as a share of the typical distance from the mean
    #[arg(long, value_name = "SHARE", default_value_t = SphereOptions::default().separation)]
    separation: f64,
    /// The most rounds of overlap training
    #[arg(long, value_name = "N", default_value_t = SphereOptions::default().rounds)]
    rounds: usize,
    /// The share of the rows that each sphere holds
    #[arg(long, default_value_t = SphereOptions::default().share)]
    share: f64,
    /// A query this near to a radius, as a share of it, may be probed on the other side too
    #[arg(long, value_name = "SHARE", default_value_t = SphereOptions::default().margin)]
    margin: f64,
    /// Take two bits from three radii about each centre
    #[arg(long)]
    shells: bool,
}

impl RecipeArguments {
    pub fn recipe(&self, metric: Metric) -> Recipe {
        let mut recipe = Recipe::new(metric);
        (recipe.family, recipe.seed) = (self.family.unwrap_or(recipe.family), self.seed);
        (recipe.tables, recipe.key_bits, recipe.code_bits) = (self.tables, self.key_bits, self.code_bits);
        (recipe.planes, recipe.band_width) = (self.planes, self.band_width);
        (recipe.shingle, recipe.threshold, recipe.store_as) = (self.shingle, self.threshold, self.store_as);
        let (spheres, asked) = (&mut recipe.spheres, &self.spheres);
        (spheres.standardise, spheres.reduce, spheres.whiten) = (asked.standardise, asked.reduce, asked.whiten);
        (spheres.centres, spheres.separation, spheres.rounds) = (asked.centres, asked.separation, asked.rounds);
        (spheres.share, spheres.margin, spheres.shells) = (asked.share, asked.margin, asked.shells);
        recipe
    }
}
