//! Where the centres start.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::draw;
use super::radii::quantile;
use crate::format::Centres;
use crate::kinds::shared::{Trainer, kmeans};
use crate::types::{Reporter, Result, Rows};

/// Data with fewer distinct rows than centres cannot keep them all apart.
const MOST_DRAWS: usize = 16;

/// `count` centres for a cloud that is not empty.
pub fn start(trainer: &Trainer, cloud: Rows, count: usize, rng: &mut impl rand::Rng) -> Result<Vec<f32>> {
    let (kernel, options, width) = (trainer.kernel, trainer.recipe.spheres, cloud.dim());
    // Without the furthest thousandth on either side, so that no outlier sets the range.
    let range = |column: usize| {
        let mut values: Vec<f32> = cloud.iter().map(|point| point[column]).collect();
        (quantile(&mut values, 0.001), quantile(&mut values, 0.999))
    };
    let ranges: Vec<(f32, f32)> = (0..width).map(range).collect();
    let mut clusters = Vec::new();
    if options.centres == Centres::Kmeans {
        // Shuffled, so that each group of spheres finds other clusters.
        let mut sample: Vec<&[f32]> = cloud.iter().collect();
        sample.shuffle(rng);
        let quiet = Trainer { sample: &sample, progress: &Reporter::default(), ..*trainer };
        clusters = kmeans::centres(&quiet, count, width, |point, out| point.clone_into(out))?;
    }

    let mut squares: Vec<f32> = cloud.iter().map(|point| kernel.dot(point, point)).collect();
    let typical_square = *squares.select_nth_unstable_by(cloud.len() / 2, f32::total_cmp).1;
    let least_square = typical_square * (options.separation * options.separation) as f32;
    let (mut centres, mut clusters) = (Vec::new(), clusters.chunks(width));
    for _ in 0..count {
        let mut cluster = clusters.next();
        for tries in 1..=MOST_DRAWS {
            let centre = match (cluster.take(), options.centres) {
                (Some(cluster), _) => cluster.to_vec(),
                (None, Centres::Uniform) => {
                    ranges.iter().map(|&(low, high)| low + (high - low) * rng.random::<f32>()).collect()
                }
                (None, _) => draw(cloud, rng).to_vec(),
            };
            if tries == MOST_DRAWS
                || centres.chunks(width).all(|other| kernel.squared_gap(other, &centre) >= least_square)
            {
                centres.extend(centre);
                break;
            }
        }
    }
    Ok(centres)
}
