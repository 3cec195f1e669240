//! Which files of a folder hold its rows.

mod delta;
mod entries;
mod hugging_face;
pub mod partition;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use self::delta::EXPORT_FIRST;
use self::entries::{entries, name_of};
use self::partition::Pair;
use super::{Format, ReadOptions, in_file};
use crate::io::table::choice::listed;
use crate::types::{IoContext, Result, Value, check_is_local, ensure};

/// A file of rows.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DataFile {
    /// Where it is.
    pub path: PathBuf,
    /// The columns that folders such as `lang=en` give to all its rows. Every file of a listing has the same ones.
    pub partition: Vec<(String, Value)>,
    /// Where its rows belong in a copy of the input.
    pub(super) relative: PathBuf,
}

/// The files that hold the rows of some files and folders, in the order in which they are read.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Those that hold rows.
    pub files: Vec<DataFile>,
    /// Those that are not read, by their names.
    pub passed_over: Vec<PathBuf>,
}

impl Listing {
    /// Lists folders with their subfolders. If the options give a format, files of other formats are passed over.
    pub fn of(paths: &[impl AsRef<Path>], options: &ReadOptions) -> Result<Self> {
        let format = options.format;
        let mut walk = Walk { format, found: Vec::new(), passed_over: Vec::new(), entered: HashSet::new() };
        let mut relatives = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            check_is_local(path)?;
            walk.entered.clear();
            walk.start(path)?;
            let files = &walk.found[relatives.len()..];
            ensure!(!files.is_empty(), "{} holds no file in a format that lshdb reads", path.display());
            let first = &files[0].0;
            if let Some((other, _)) = files.iter().find(|(file, _)| Format::of_name(file) != Format::of_name(first)) {
                let files = listed([first, other].map(|file| file.file_name().unwrap_or_default().to_string_lossy()));
                return Err(in_file(path, format!("it holds files of two formats, {files}; choose one with --format")));
            }
            let folder = Some(path).filter(|_| paths.len() == 1);
            relatives.extend(files.iter().map(|(file, pairs)| relative(file, pairs, folder)));
        }
        let (paths, pairs): (Vec<_>, Vec<_>) = walk.found.into_iter().unzip();
        let files = paths.into_iter().zip(partition::typed(&pairs, &options.text_payloads)).zip(relatives);
        let files = files.map(|((path, partition), relative)| DataFile { path, partition, relative }).collect();
        Ok(Listing { files, passed_over: walk.passed_over })
    }
}

/// A file's path inside the one folder that was named. Otherwise, or if only a log held its partition, its name under
/// folders that give that.
fn relative(file: &Path, pairs: &[Pair], folder: Option<&Path>) -> PathBuf {
    let named = partition::above(file);
    let is_named = pairs.iter().all(|pair| named.iter().any(|own| own.key == pair.key));
    match folder.and_then(|folder| file.strip_prefix(folder).ok()) {
        Some(inside) if is_named || pairs.len() <= inside.iter().filter_map(Pair::parse).count() => inside.to_owned(),
        _ => pairs.iter().map(Pair::folder).collect::<PathBuf>().join(file.file_name().unwrap_or_default()),
    }
}

struct Walk {
    format: Option<Format>,
    found: Vec<(PathBuf, Vec<Pair>)>,
    passed_over: Vec<PathBuf>,
    /// Links may lead to a folder twice.
    entered: HashSet<PathBuf>,
}

impl Walk {
    fn start(&mut self, path: &Path) -> Result<()> {
        let pairs = partition::above(path);
        if path == Path::new("-") || !path.is_dir() {
            self.found.push((path.to_owned(), pairs));
            return Ok(());
        }
        // A partition of a table, or the folder of its data, holds its old files too.
        let whole = path.canonicalize().doing("read", path)?;
        let is_part =
            |folder: &Path| folder.file_name().is_some_and(|name| name == "data" || Pair::parse(name).is_some());
        for table in whole.ancestors().take_while(|folder| is_part(folder)).filter_map(Path::parent) {
            check_is_plain(table)?;
            if delta::is_table(table) {
                for (file, pairs) in delta::files(table)? {
                    self.found.extend(file.strip_prefix(&whole).ok().map(|inside| (path.join(inside), pairs)));
                }
                return Ok(());
            }
        }
        self.enter(path, pairs)
    }

    fn enter(&mut self, folder: &Path, mut pairs: Vec<Pair>) -> Result<()> {
        if !self.entered.insert(folder.canonicalize().doing("read", folder)?) {
            self.passed_over.push(folder.to_owned());
            return Ok(());
        }
        if let Some(pair) = folder.file_name().and_then(Pair::parse) {
            pairs.retain(|outer| outer.key != pair.key);
            pairs.push(pair);
        }
        check_is_plain(folder)?;
        if delta::is_table(folder) {
            let files = delta::files(folder)?.into_iter();
            self.found.extend(files.map(|(file, own)| (file, [pairs.clone(), own].concat())));
            return Ok(());
        }
        let paths = match hugging_face::contents(folder)? {
            Some(paths) => paths,
            None => self.wanted(folder)?,
        };
        for path in paths {
            if path.is_dir() {
                self.enter(&path, pairs.clone())?;
            } else {
                self.found.push((path, pairs.clone()));
            }
        }
        Ok(())
    }

    fn wanted(&mut self, folder: &Path) -> Result<Vec<PathBuf>> {
        // Spark and its kin leave notes with such names.
        let is_note = |path: &PathBuf| match name_of(path).as_bytes() {
            [b'.', ..] => true,
            [b'_', ..] => !(path.is_dir() && name_of(path).contains('=')),
            _ => false,
        };
        let is_wanted = |path: &PathBuf| {
            let is_data = Format::of_name(path).map_or(self.format.is_some() && path.extension().is_none(), |named| {
                self.format.is_none_or(|format| format == named)
            });
            path.is_dir() || (is_data && !hugging_face::is_by_product(path))
        };
        let (wanted, others): (_, Vec<_>) =
            entries(folder)?.into_iter().filter(|path| !is_note(path)).partition(is_wanted);
        self.passed_over.extend(others);
        Ok(wanted)
    }
}

/// Refuses a table whose files include deleted, replaced or uncommitted rows, and whose log lshdb does not read.
fn check_is_plain(folder: &Path) -> Result<()> {
    let has =
        |folder: &Path, is: fn(&str) -> bool| entries(folder).is_ok_and(|all| all.iter().any(|path| is(name_of(path))));
    let kind = if has(&folder.join("metadata"), |name| {
        name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
    }) {
        "an Iceberg table"
    } else if folder.join(".hoodie").is_dir() {
        "a Hudi table"
    } else if has(&folder.join("snapshot"), |name| name.starts_with("snapshot-")) && folder.join("manifest").is_dir() {
        "a Paimon table"
    } else if has(folder, |name| name.starts_with("ducklake-") && name.ends_with(".parquet")) {
        "a DuckLake table"
    } else if folder.join("_spark_metadata").is_dir() {
        "the output of a Spark stream"
    } else {
        return Ok(());
    };
    Err(in_file(folder, format!("it is {kind}, and only its log says which rows are current; {EXPORT_FIRST}")))
}
