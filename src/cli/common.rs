//! The options of every command, and parsers that several share.

use std::str::FromStr;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use lshdb::{Error, Meta, Select};

#[derive(Args, Clone)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// Threads to use [default: one a core]
    #[arg(long, global = true, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub threads: usize,
    /// Memory to build, merge or deduplicate within, such as 512M or 8G; the rest waits on the disk [default: 1G]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    pub memory: Option<usize>,
    /// Write JSON Lines even on a terminal
    #[arg(long, global = true)]
    pub json: bool,
    /// Show opens, builds, commits, merges, refreshes and downloads on standard error; twice, also each search's plan
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

/// Parses one of the library's named choices, and lists them in the help.
pub fn one_of<T>(all: &'static [T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = Error> + Copy + Send + Sync,
{
    PossibleValuesParser::new(all.iter().map(|&choice| name(choice))).try_map(|word| word.parse())
}

pub fn size(text: &str) -> Result<usize, &'static str> {
    parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .map(|bytes| bytes as usize)
        .map_err(|_| "expected a size such as 512M or 8G")
}

/// What the words of `--select` ask for, if there are any.
pub fn selection(words: &[String]) -> Option<Select> {
    match words {
        [] => None,
        [word] => Some(word.as_str().into()),
        names => Some(Select::Named(names.to_vec())),
    }
}

pub fn key_value(pair: &str) -> Result<(String, String), &'static str> {
    let (key, value) = pair.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Keeping the last of two values for a key would silently drop a note, or a check.
pub fn to_meta(pairs: &[(String, String)]) -> Result<Meta, Error> {
    let meta: Meta = pairs.iter().cloned().collect();
    match pairs.iter().find(|&(key, value)| meta.get(key) != Some(value)) {
        Some((key, _)) => Err(Error::Input(format!("the key {key:?} is given twice, with different values"))),
        None => Ok(meta),
    }
}
