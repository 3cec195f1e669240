//! How the kernels take panels and points: in tiles, whose sums stay in registers.

/// Values that one multiply-add instruction takes from each vector.
pub(super) const QUAD: usize = 4;

/// The bytes of all panels, and the numbers of those to score, unless that is all of them.
#[derive(Clone, Copy)]
pub(super) struct Chosen<'a>(pub &'a [u8], pub Option<&'a [u32]>);

impl<'a> Chosen<'a> {
    /// How many there are, if each has so many lines.
    #[inline(always)]
    pub fn count(self, lines: usize) -> usize {
        self.1.map_or(self.0.len() / 64 / lines, <[u32]>::len)
    }

    #[inline(always)]
    pub fn lines(self, at: usize, lines: usize) -> &'a [[u8; 64]] {
        &self.0.as_chunks().0[self.1.map_or(at, |numbers| numbers[at] as usize) * lines..][..lines]
    }
}

/// Covers all points and panels with tiles, each small enough for its sums to stay in registers.
/// `$tile` takes a [`Tile`], and returns the dot products by point and panel. A panel has `$steps` lines.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! tiled_dots {
    ($tile:ident, $many:literal by $few:literal, $panels:ident, $points:ident, $steps:expr, $out:ident) => {{
        let points = $points.as_bytes().as_chunks().0;
        let (out, steps) = ($out.as_chunks_mut::<LANES>().0, $steps);
        let (panel_count, point_count) = ($panels.count(steps), points.len() / steps);
        macro_rules! cover {
            ($point_range:expr, $P:literal, $panel_range:expr, $N:literal) => {
                for panel in $panel_range.step_by($N) {
                    let panels = std::array::from_fn(|i| $panels.lines(panel + i, steps));
                    for point in $point_range.step_by($P) {
                        let points = std::array::from_fn(|i| &points[(point + i) * steps..][..steps]);
                        let dots = $tile::<$P, $N>((points, panels));
                        for (i, dots) in dots.iter().enumerate() {
                            out[(point + i) * panel_count + panel..][..$N].copy_from_slice(dots);
                        }
                    }
                }
            };
        }
        let (grouped, paired, wide) = (point_count / $many * $many, panel_count / $few * $few, panel_count / 4 * 4);
        cover!((0..grouped), $many, (0..paired), $few);
        cover!((0..grouped), $many, (paired..panel_count), 1);
        cover!((grouped..point_count), 1, (0..wide), 4);
        cover!((grouped..point_count), 1, (wide..panel_count), 1);
    }};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) use tiled_dots;

/// A tile's panels as lines and its points as the values for each line, all of one length, so that its loop needs no bounds checks.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) type Tile<'a, const POINTS: usize, const PANELS: usize, const VALUES: usize = QUAD> =
    ([&'a [[u8; VALUES]]; POINTS], [&'a [[u8; 64]]; PANELS]);
