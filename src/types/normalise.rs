//! A text in NFKC, case-folded, with single spaces between its words.
//!
//! Unicode's tables take about 100 ns a character, so few characters go through them. ASCII is mapped a vector at a
//! time, and what any other character becomes by itself is remembered.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use caseless::Caseless;
use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// The bytes that one mask speaks for.
pub const BLOCK: usize = 64;

/// Keeps its buffers from one text to the next.
#[derive(Default)]
pub struct Normaliser {
    folded: Vec<u8>,
    squeezed: Vec<u8>,
}

impl Normaliser {
    /// The normal form, in UTF-8.
    pub fn normalise(&mut self, text: &str) -> &[u8] {
        self.folded.clear();
        fold(text, &mut self.folded);
        // The spaces fill the last block, and one more that a copy may run into.
        self.folded.resize(self.folded.len().next_multiple_of(BLOCK) + BLOCK, b' ');
        if self.squeezed.len() < self.folded.len() {
            self.squeezed.resize(self.folded.len(), 0);
        }
        let len = squeeze(&self.folded, &mut self.squeezed);
        self.squeezed[..len].strip_suffix(b" ").unwrap_or(&self.squeezed[..len])
    }
}

/// Folding can undo the normal form, as it does for "ǰ", so that is taken twice.
pub fn folded(text: &str) -> impl Iterator<Item = char> {
    text.nfkc().default_case_fold().nfkc().map(|letter| if letter.is_whitespace() { ' ' } else { letter })
}

/// A bit for each space. The comparisons vectorise, and a multiplication gathers eight of them.
#[inline(always)]
pub fn spaces(block: &[u8; BLOCK]) -> u64 {
    let flags: [u8; BLOCK] = std::array::from_fn(|at| u8::from(block[at] == b' '));
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().enumerate().fold(0, |mask, (at, eight)| mask | gather(eight) << (8 * at))
}

/// Copies all but the last block of `text`, without the spaces that lead it or follow another. Returns the length.
fn squeeze(text: &[u8], out: &mut [u8]) -> usize {
    let (mut len, mut space_before) = (0, 1);
    for (number, block) in text[..text.len() - BLOCK].as_chunks().0.iter().enumerate() {
        let spaces = spaces(block);
        let kept = !(spaces & (spaces << 1 | space_before));
        space_before = spaces >> (BLOCK - 1);
        let (mut firsts, mut lasts) = (kept & !(kept << 1), kept & !(kept >> 1));
        while firsts != 0 {
            let (first, last) = (firsts.trailing_zeros() as usize, lasts.trailing_zeros() as usize);
            // A copy of a fixed size needs no branch. The next one overwrites what is too much.
            out[len..][..BLOCK].copy_from_slice(&text[number * BLOCK + first..][..BLOCK]);
            len += last + 1 - first;
            (firsts, lasts) = (firsts & (firsts - 1), lasts & (lasts - 1));
        }
    }
    len
}

/// Appends [`folded`] in UTF-8.
fn fold(mut text: &str, out: &mut Vec<u8>) {
    let fold_ascii = |byte: &u8| if byte.wrapping_sub(b'\t') < 5 { b' ' } else { byte.to_ascii_lowercase() };
    while !text.is_empty() {
        let bytes = text.as_bytes();
        let is_ascii = |some: &&[u8; 32]| some.iter().fold(0, |all, byte| all | byte).is_ascii();
        let whole = 32 * bytes.as_chunks().0.iter().take_while(is_ascii).count();
        let ascii = whole + bytes[whole..].iter().take_while(|byte| byte.is_ascii()).count();
        // A mark may follow the last ASCII letter, and be joined to it.
        let plain = if ascii == bytes.len() { ascii } else { ascii.saturating_sub(1) };
        out.extend(bytes[..plain].iter().map(fold_ascii));
        let end = ascii + bytes[ascii..].iter().take_while(|byte| !byte.is_ascii()).count();
        fold_letters(&text[plain..end], out);
        text = &text[end..];
    }
}

fn fold_letters(text: &str, out: &mut Vec<u8>) {
    let mut push = |letter: char| out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
    let mut letters = text.char_indices().map(|(at, letter)| (at, Fate::of(letter))).peekable();
    while let Some((start, fate)) = letters.next() {
        let mut is_alone = true;
        while letters.next_if(|(_, next)| *next == Fate::JOINS).is_some() {
            is_alone = false;
        }
        match char::from_u32(fate.0).filter(|_| is_alone) {
            Some(letter) => push(letter),
            None => folded(&text[start..letters.peek().map_or(text.len(), |next| next.0)]).for_each(&mut push),
        }
    }
}

/// The one character that a character becomes unless the next joins it, or else one of two numbers that are none.
#[derive(Clone, Copy, PartialEq)]
struct Fate(u32);

impl Fate {
    /// It may be joined to the character before it, or change places with it.
    const JOINS: Fate = Fate(u32::MAX);
    /// It becomes several.
    const EXPANDS: Fate = Fate(u32::MAX - 1);

    #[inline]
    fn of(letter: char) -> Fate {
        /// For the first two planes; 0 until one is met. Threads that race store the same number.
        static KNOWN: [AtomicU32; 1 << 17] = [const { AtomicU32::new(0) }; 1 << 17];
        let Some(known) = KNOWN.get(letter as usize) else { return Fate::work_out(letter) };
        if known.load(Relaxed) == 0 {
            known.store(Fate::work_out(letter).0, Relaxed);
        }
        Fate(known.load(Relaxed))
    }

    #[cold]
    fn work_out(letter: char) -> Fate {
        let joins = |first: char| {
            canonical_combining_class(first) != 0 || is_nfc_quick([first].into_iter()) == IsNormalized::Maybe
        };
        let alone = || [letter].into_iter();
        if alone().nfkd().take(1).chain(alone().nfkc().default_case_fold().nfkd().take(1)).any(joins) {
            return Fate::JOINS;
        }
        let mut bytes = [0; 4];
        let mut result = folded(letter.encode_utf8(&mut bytes));
        match (result.next(), result.next()) {
            (Some(only), None) => Fate(only.into()),
            _ => Fate::EXPANDS,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn assert_as_defined(normaliser: &mut Normaliser, text: &str) {
        let whole: String = text.nfkc().default_case_fold().nfkc().collect();
        let expected = whole.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(String::from_utf8_lossy(normaliser.normalise(text)), expected, "{text:?}");
    }

    #[test]
    fn the_shortcuts_change_no_text() {
        let (mut normaliser, mut rng) = (Normaliser::default(), rand_chacha::ChaCha8Rng::seed_from_u64(1));
        let is_plain = |letter: char| letter.nfkd().eq([letter]) && Fate::of(letter) == Fate(letter.into());
        let unusual: Vec<char> =
            ('\0'..'\u{3400}').chain('\u{f900}'..'\u{11c00}').filter(|&it| !is_plain(it)).collect();
        let joining: Vec<char> = unusual.iter().copied().filter(|&it| Fate::of(it) == Fate::JOINS).collect();
        let usual: Vec<char> = "aAjJsz<=  \t\n\u{b}\u{1f}\0αΩ가각ᄀカｶெේ中😀\u{20000}\u{2f800}".chars().collect();
        let marks: Vec<char> =
            "\u{301}\u{307}\u{30c}\u{323}\u{338}\u{345}\u{1161}\u{11a8}\u{ff9e}\u{bbe}".chars().collect();
        for &letter in &unusual {
            assert_as_defined(&mut normaliser, &format!("{letter}a{letter}\u{301}"));
        }
        for _ in 0..1000 {
            let mut text = String::new();
            for _ in 0..rng.random_range(0..12) {
                let letters = [&unusual, &joining, &usual, &usual, &marks].choose(&mut rng).copied().unwrap_or(&usual);
                let letter = letters.choose(&mut rng).copied().unwrap_or_default();
                text.extend(std::iter::repeat_n(letter, if letter.is_ascii() { rng.random_range(1..70) } else { 1 }));
            }
            assert_as_defined(&mut normaliser, &text);
        }
    }
}
