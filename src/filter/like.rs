//! The patterns of `LIKE` and `ILIKE`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::types::{Error, Result};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pattern {
    /// What lies between the `%`s. There is at least one.
    pieces: Vec<Piece>,
    ignores_case: bool,
}

/// Runs of literal text, each after a number of `_`s.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Piece(Vec<(usize, String)>);

/// One character for one, as in DuckDB, so that a `_` takes the same in either case.
fn lowercase(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

impl Piece {
    fn new() -> Self {
        Piece(vec![(0, String::new())])
    }

    /// Appends a character, or with `None` a `_`.
    fn push(&mut self, character: Option<char>) {
        match (self.0.last_mut(), character) {
            (Some((_, literal)), Some(character)) => literal.push(character),
            (Some((skipped, literal)), None) if literal.is_empty() => *skipped += 1,
            _ => self.0.push((1, String::new())),
        }
    }

    fn characters(&self) -> impl Iterator<Item = Option<char>> {
        self.0
            .iter()
            .flat_map(|(skipped, literal)| std::iter::repeat_n(None, *skipped).chain(literal.chars().map(Some)))
    }

    /// The rest of a text that starts with it.
    fn strip<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.0.iter().try_fold(text, |text, (skipped, literal)| {
            let mut rest = text.chars();
            (0..*skipped).try_for_each(|_| rest.next().map(drop))?;
            rest.as_str().strip_prefix(&**literal)
        })
    }

    /// What follows its first occurrence.
    fn find<'a>(&self, text: &'a str) -> Option<&'a str> {
        match &self.0[..] {
            [(0, literal)] => text.split_once(&**literal).map(|(_, rest)| rest),
            _ => text.char_indices().find_map(|(at, _)| self.strip(&text[at..])),
        }
    }

    fn ends(&self, text: &str) -> bool {
        let mut start = text.chars();
        let is_long_enough = self.characters().all(|_| start.next_back().is_some());
        is_long_enough && self.strip(&text[start.as_str().len()..]).is_some()
    }
}

impl Pattern {
    pub fn new(pattern: &str, escape: Option<char>, ignores_case: bool) -> Result<Self> {
        let (mut pieces, mut piece, mut characters) = (Vec::new(), Piece::new(), pattern.chars());
        let literal = |character| Some(if ignores_case { lowercase(character) } else { character });
        while let Some(character) = characters.next() {
            match character {
                _ if Some(character) == escape => {
                    let dangling = || Error::Input("a LIKE pattern cannot end with its escape character".into());
                    piece.push(literal(characters.next().ok_or_else(dangling)?));
                }
                '%' if !pieces.is_empty() && piece.characters().next().is_none() => {}
                '%' => pieces.push(std::mem::replace(&mut piece, Piece::new())),
                '_' => piece.push(None),
                _ => piece.push(literal(character)),
            }
        }
        pieces.push(piece);
        Ok(Pattern { pieces, ignores_case })
    }

    pub fn starting_with(prefix: &str) -> Self {
        Pattern { pieces: vec![Piece(vec![(0, prefix.to_owned())]), Piece::new()], ignores_case: false }
    }

    pub fn matches(&self, text: &str) -> bool {
        let text: Cow<str> = match self.ignores_case {
            false => text.into(),
            true if text.is_ascii() => text.to_ascii_lowercase().into(),
            true => text.chars().map(lowercase).collect(),
        };
        match &self.pieces[..] {
            [first, middle @ .., last] => {
                let rest = first.strip(&text).and_then(|rest| middle.iter().try_fold(rest, |rest, it| it.find(rest)));
                rest.is_some_and(|rest| last.ends(rest))
            }
            only => only.iter().all(|only| only.strip(&text) == Some("")),
        }
    }

    /// The bytes that every match starts with.
    pub fn prefix(&self) -> &[u8] {
        match &self.pieces[0].0[0] {
            (0, literal) if !self.ignores_case => literal.as_bytes(),
            _ => &[],
        }
    }

    /// Whether every text that starts with its prefix matches.
    pub fn is_prefix(&self) -> bool {
        self.ends_openly() && self.pieces[0].0 == [(0, String::from_utf8_lossy(self.prefix()).into_owned())]
    }

    /// Whether it is one piece and a `%`.
    fn ends_openly(&self) -> bool {
        matches!(&self.pieces[..], [_, last] if last.characters().next().is_none())
    }

    /// Whether a match may start with anything.
    pub fn is_unanchored(&self) -> bool {
        self.pieces[0].characters().all(|character| character.is_none()) && !self.is_prefix()
    }

    /// If the start of a text settles whether it matches: the bytes of that start, and whether it does.
    pub fn settled_by(&self, text: &str) -> Option<(usize, bool)> {
        let mut rest = text.chars();
        for wanted in self.pieces[0].characters() {
            let found = rest.next().map(|found| if self.ignores_case { lowercase(found) } else { found })?;
            if wanted.is_some_and(|wanted| wanted != found) {
                return Some((text.len() - rest.as_str().len(), false));
            }
        }
        self.ends_openly().then(|| (text.len() - rest.as_str().len(), true))
    }
}
