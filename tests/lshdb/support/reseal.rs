//! Repairs the checksums of an altered index, so that the alteration reaches the code behind them.
//!
//! It needs only `crc32fast` and `blake3`, and takes any bytes, so that a fuzz target can include it by its path.

use std::ops::Range;

const ENVELOPE: usize = 64;
const ENTRY: usize = 32;
const BLOCK: usize = 4096;

/// Makes the size, every checksum and the digest agree with the content. What cannot be located is left alone.
pub fn reseal(file: &mut [u8]) {
    let Some(footer) = file.len().checked_sub(ENVELOPE).filter(|&footer| footer >= ENVELOPE) else { return };
    if let Some(directory) = directory(file) {
        let mut free = ENVELOPE;
        for entry in directory.clone().step_by(ENTRY) {
            let (start, bytes) = (number(&file[entry + 8..entry + 16]), number(&file[entry + 16..entry + 24]));
            // Skipping segments that overlap keeps the work linear in the file's size.
            if start >= free
                && let Some((root, end)) = seal_tree(&mut file[..directory.start], start..start.saturating_add(bytes))
            {
                file[entry + 24..entry + 28].copy_from_slice(&root);
                free = end;
            }
        }
        let directory_sum = sum(&file[directory]);
        file[footer + 4..footer + 8].copy_from_slice(&directory_sum);
    }
    let digest = blake3::hash(&file[ENVELOPE..footer]);
    file[16..24].copy_from_slice(&((footer + ENVELOPE) as u64).to_le_bytes());
    file[24..56].copy_from_slice(digest.as_bytes());
    file[footer + 8..footer + 40].copy_from_slice(digest.as_bytes());
    for start in [0, footer] {
        let (content, own_sum) = file[start..start + ENVELOPE].split_at_mut(ENVELOPE - 4);
        own_sum.copy_from_slice(&sum(content));
    }
}

/// Where the footer says that the directory lies, if it can lie there.
pub fn directory(file: &[u8]) -> Option<Range<usize>> {
    let footer = file.len().checked_sub(ENVELOPE)?;
    let start = footer.checked_sub(number(&file[footer..footer + 4]) * ENTRY)?;
    (start >= ENVELOPE).then_some(start..footer)
}

/// Writes each level of checksums after the one below it. Returns the root, and where the last level ends.
fn seal_tree(file: &mut [u8], mut level: Range<usize>) -> Option<([u8; 4], usize)> {
    while file.get(level.clone())?.len() > BLOCK {
        let sums: Vec<u8> = file[level.clone()].chunks(BLOCK).flat_map(sum).collect();
        level = level.end..level.end + sums.len();
        file.get_mut(level.clone())?.copy_from_slice(&sums);
    }
    Some((sum(&file[level.clone()]), level.end))
}

fn sum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}

fn number(little_endian: &[u8]) -> usize {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}
