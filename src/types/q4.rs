//! Four bits a value.
//!
//! A row is cut into blocks of 32 values. Each block has a step, which makes its largest value about −128 steps, and one
//! of sixteen sets of levels, in steps. Each value is stored as the number of its nearest level. So an outlier costs only its
//! own block, and little there. Nothing is learned from other rows, so a row is the same in every part that it passes through.

/// Adding and subtracting this rounds a small float to an integer, and vectorises where a cast does not.
pub(super) const ROUNDER: f32 = 12_582_912.0;

pub const BLOCK_VALUES: usize = 32;
/// Sixteen bytes of half bytes, then a head of two.
pub const BLOCK_BYTES: usize = 18;
pub type Block = [u8; BLOCK_BYTES];

/// The bits of a float32 that a step keeps: its sign, its exponent, and three more.
const STEP_BITS: u32 = 0xfff0_0000;
/// The greatest step of which 128 are finite.
const LARGEST_STEP: f32 = f32::from_bits((f32::MAX / 128.0).to_bits() & STEP_BITS);

/// Fitted by Lloyd's method to random blocks: nine sets for bell curves, three for an outlier among small values, three for
/// values of one sign, and one for values far from zero. Each starts at −128, and holds 0.
const LEVELS: [[i8; 16]; 16] = [
    [-128, -104, -87, -69, -54, -39, -26, -13, 0, 13, 28, 43, 59, 76, 97, 121],
    [-128, -112, -93, -75, -59, -44, -30, -15, 0, 17, 34, 49, 66, 83, 102, 121],
    [-128, -110, -86, -68, -53, -39, -26, -13, 0, 13, 26, 39, 54, 71, 90, 114],
    [-128, -97, -78, -62, -47, -34, -21, -10, 0, 13, 26, 39, 52, 67, 86, 110],
    [-128, -103, -82, -65, -50, -37, -24, -11, 0, 11, 22, 35, 48, 63, 80, 101],
    [-128, -102, -79, -62, -47, -34, -22, -11, 0, 11, 22, 33, 46, 59, 74, 92],
    [-128, -90, -72, -57, -44, -32, -21, -11, 0, 9, 18, 29, 40, 51, 64, 83],
    [-128, -67, -52, -41, -30, -21, -14, -7, 0, 7, 14, 21, 30, 39, 52, 69],
    [-128, -95, -78, -63, -50, -38, -27, -18, -9, 0, 9, 18, 29, 40, 53, 68],
    [-128, -39, -28, -21, -16, -11, -6, -3, 0, 3, 6, 11, 16, 21, 28, 37],
    [-128, -20, -15, -12, -9, -6, -3, -1, 0, 1, 4, 7, 10, 13, 16, 21],
    [-128, -9, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 9],
    [-128, -116, -103, -92, -83, -74, -65, -56, -49, -42, -35, -28, -21, -14, -7, 0],
    [-128, -109, -93, -80, -69, -58, -49, -42, -35, -28, -21, -16, -11, -6, -3, 0],
    [-128, -121, -112, -105, -96, -87, -79, -70, -63, -54, -45, -36, -27, -18, -9, 0],
    [-128, -121, -116, -111, -108, -105, -102, -99, -96, -93, -89, -84, -79, -73, -65, 0],
];

/// For each whole number of steps, as a byte, and each set of levels: the nearest level's number, and the squared error.
static NEAREST: ([[u8; 16]; 256], [[u16; 16]; 256]) = {
    let (mut numbers, mut errors, mut at) = ([[0; 16]; 256], [[u16::MAX; 16]; 256], 0);
    while at < 256 * 16 * 16 {
        let (steps, set, number) = (at / 256, at / 16 % 16, at % 16);
        let gap = (steps as i8).abs_diff(LEVELS[set][number]) as u16;
        if gap * gap < errors[steps][set] {
            (numbers[steps][set], errors[steps][set]) = (number as u8, gap * gap);
        }
        at += 1;
    }
    (numbers, errors)
};

/// A block's step and its levels. Their products are exact.
#[inline(always)]
pub fn step_and_levels(block: &Block) -> (f32, &'static [i8; 16]) {
    let head = u16::from_le_bytes([block[16], block[17]]);
    (f32::from_bits(u32::from(head) << 16 & STEP_BITS), &LEVELS[usize::from(head & 15)])
}

/// The `index`th value of a block. Adding zero turns −0.0 into 0.0.
#[inline(always)]
pub fn value(block: &Block, index: usize) -> f32 {
    let (step, levels) = step_and_levels(block);
    f32::from(levels[usize::from(block[index % 16] >> (index / 16 * 4) & 15)]) * step + 0.0
}

pub fn decode(block: &Block) -> [f32; BLOCK_VALUES] {
    let (step, levels) = step_and_levels(block);
    let levels = levels.map(|level| f32::from(level) * step + 0.0);
    std::array::from_fn(|i| levels[usize::from(block[i % 16] >> (i / 16 * 4) & 15)])
}

/// Rounds up to 32 finite values, by the set of levels that errs least.
///
/// Decoded values come back unchanged: their largest is exactly −128 steps and no other is as large with the other sign, so
/// they get the same step, and then some set has no error.
pub fn encode(given: &[f32]) -> Block {
    let mut values = [0.0f32; BLOCK_VALUES];
    values[..given.len()].copy_from_slice(given);
    let magnitude = values.iter().fold(0, |most, value| value.abs().to_bits().max(most));
    let largest = values.iter().position(|value| value.abs().to_bits() == magnitude).unwrap_or(0);
    let step = f32::from_bits(((values[largest] / -128.0).to_bits() + (1 << 19)) & STEP_BITS);
    let step = step.clamp(-LARGEST_STEP, LARGEST_STEP);
    if step == 0.0 {
        return [0; BLOCK_BYTES];
    }
    let mut steps = values.map(|value| ((value / step).clamp(-128.0, 127.0) + ROUNDER).to_bits() as u8);
    steps[largest] = i8::MIN.cast_unsigned();
    let errors = steps.iter().fold([0u16; 16], |sums, &steps| {
        std::array::from_fn(|set| sums[set].saturating_add(NEAREST.1[usize::from(steps)][set]))
    });
    let set = (0..16).min_by_key(|&set| errors[set]).unwrap_or(0);
    let number = |index: usize| NEAREST.0[usize::from(steps[index])][set];
    let head = ((step.to_bits() >> 16) as u16 | set as u16).to_le_bytes();
    std::array::from_fn(|i| if i < 16 { number(i) | number(i + 16) << 4 } else { head[i - 16] })
}
