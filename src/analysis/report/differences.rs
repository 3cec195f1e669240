//! Two texts or sets, each with what the other lacks marked.
//!
//! A word counts as shared if it is in a short run of words that the other text has anywhere. So a passage that has only
//! moved is not marked, just as it hardly changes the similarity.

use std::collections::HashSet;
use std::ops::Range;

use maud::{Markup, html};

use crate::types::{Document, Item, Normaliser};

/// The bytes of a run of words, in a short text and in any other.
const RUN_BYTES: (usize, usize) = (4, 14);
const SHORT_TEXT: usize = 300;
/// A longer word, such as a gene or a sentence without spaces, is compared by its characters.
const LONGEST_WORD: usize = 40;
/// The bytes that are shown at each end of a long passage that is shared, and of one that is not.
const SHOWN_ENDS: (usize, usize) = (70, 200);
/// The bytes that are shown of one text.
const MOST_SHOWN: usize = 12_000;

/// The bytes of a text that are compared. Its runs take a hundred times as many.
const MOST_COMPARED: usize = 1 << 20;

/// Both, side by side.
pub fn compared(documents: [&Document; 2]) -> [Markup; 2] {
    let texts = documents.map(spelled).map(|text| text[..text.floor_char_boundary(MOST_COMPARED)].to_owned());
    let are_sets = documents.iter().any(|document| matches!(document, Document::Set(_)));
    let is_short = texts.iter().any(|text| text.len() < SHORT_TEXT);
    let words = texts.each_ref().map(|text| if are_sets { lines(text) } else { words(text) });
    let runs = [0, 1].map(|side| match (are_sets, is_short) {
        (true, _) => {
            words[side].iter().enumerate().map(|(at, word)| (at..at + 1, texts[side][word.clone()].into())).collect()
        }
        (_, true) => runs(&texts[side], &words[side], RUN_BYTES.0),
        _ => runs(&texts[side], &words[side], RUN_BYTES.1),
    });
    [0, 1].map(|side| {
        let others: HashSet<&Vec<u8>> = runs[1 - side].iter().map(|(_, run)| run).collect();
        let mut is_shared = vec![false; words[side].len()];
        runs[side]
            .iter()
            .filter(|(_, run)| others.contains(run))
            .for_each(|(own, _)| is_shared[own.clone()].fill(true));
        render(&texts[side], &words[side], &is_shared)
    })
}

/// A set has one item a line.
pub fn spelled(document: &Document) -> String {
    let spell = |item: &Item| match item {
        Item::Int(number) => number.to_string(),
        Item::Text(text) => format!("{text:?}"),
    };
    match document {
        Document::Text(text) => text.trim().to_owned(),
        Document::Set(items) => {
            let items: std::collections::BTreeSet<&Item> = items.iter().collect();
            items.into_iter().map(spell).collect::<Vec<_>>().join("\n")
        }
    }
}

fn place_in(text: &str, piece: &str) -> Range<usize> {
    let start = piece.as_ptr().addr() - text.as_ptr().addr();
    start..start + piece.len()
}

fn lines(text: &str) -> Vec<Range<usize>> {
    text.lines().map(|line| place_in(text, line)).collect()
}

fn words(text: &str) -> Vec<Range<usize>> {
    // Chinese, Japanese and Korean start here.
    let is_cut = |word: &str| word.len() > LONGEST_WORD || word.chars().any(|letter| letter >= '\u{2e80}');
    let pieces = text.split_whitespace().flat_map(|word| {
        let is_cut = is_cut(word);
        word.split_inclusive(move |_| is_cut)
    });
    pieces.map(|piece| place_in(text, piece)).collect()
}

/// From each word on, and up to each word, the fewest that have `bytes`; in normal form.
fn runs(text: &str, words: &[Range<usize>], bytes: usize) -> Vec<(Range<usize>, Vec<u8>)> {
    let needed = |words: &mut dyn Iterator<Item = &Range<usize>>| {
        let before = words.scan(0, |sum, word| Some(std::mem::replace(sum, *sum + word.len())));
        before.take_while(|&sum| sum < bytes).count()
    };
    let around =
        |at: usize| [at..at + needed(&mut words[at..].iter()), at + 1 - needed(&mut words[..=at].iter().rev())..at + 1];
    let mut normaliser = Normaliser::default();
    let spell = |run: Range<usize>| {
        (run.clone(), normaliser.normalise(&text[words[run.start].start..words[run.end - 1].end]).to_vec())
    };
    (0..words.len()).flat_map(around).map(spell).collect()
}

fn render(text: &str, words: &[Range<usize>], is_shared: &[bool]) -> Markup {
    let (mut pieces, mut first, mut end, mut shown) = (Vec::new(), 0, 0, 0);
    for passage in is_shared.chunk_by(|a, b| a == b) {
        if shown > MOST_SHOWN {
            pieces.push(left_out(&text[end..], "more"));
            break;
        }
        let own = words[first].start..words[first + passage.len() - 1].end;
        let (between, own_text) = (&text[end..own.start], &text[own.clone()]);
        let ends = if passage[0] { SHOWN_ENDS.0 } else { SHOWN_ENDS.1 };
        let shortened = match own_text.len() > 3 * ends {
            false => html! { (own_text) },
            true => {
                let (head, tail) = (cut_near(own_text, ends), cut_near(own_text, own_text.len() - ends));
                let gap = left_out(&own_text[head..tail], if passage[0] { "alike" } else { "more" });
                html! { (own_text[..head]) (gap) (own_text[tail..]) }
            }
        };
        pieces.push(html! { (between) @if passage[0] { (shortened) } @else { mark { (shortened) } } });
        (first, end, shown) = (first + passage.len(), own.end, shown + own_text.len().min(3 * ends));
    }
    html! { @for piece in pieces { (piece) } }
}

/// A place at or just before `at` that is between words, or else between characters.
fn cut_near(text: &str, at: usize) -> usize {
    let at = text.floor_char_boundary(at);
    text[..at].rfind(char::is_whitespace).filter(|space| at - space < LONGEST_WORD).unwrap_or(at)
}

fn left_out(text: &str, what: &str) -> Markup {
    html! { span.gap { "… " (text.chars().count()) " characters " (what) " …" } }
}
