//! The current files of a Delta Lake table. Its folder also holds those that were deleted, replaced or never committed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

use super::entries::{entries, name_of};
use super::partition::Pair;
use crate::io::input::columnar::Parquet;
use crate::io::input::guard::guarded;
use crate::io::input::{in_file, unreadable};
use crate::io::table::payload_columns;
use crate::types::{Result, ensure};

const LOG: &str = "_delta_log";
/// What a checkpoint is read for.
const ACTIONS: [&str; 6] = ["add.path", "add.partitionValues", "add.deletionVector", "metaData", "protocol", "sidecar"];
/// Those that change no row, or whose use is looked for.
const KNOWN_FEATURES: [&str; 7] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
];

pub fn is_table(folder: &Path) -> bool {
    folder.join(LOG).is_dir()
}

/// What the actions so far have left.
#[derive(Default)]
struct Snapshot {
    files: BTreeMap<String, Added>,
    metadata: Json,
    protocol: Json,
    has_sidecars: bool,
}

struct Added {
    partition: Json,
    has_deletion_vector: bool,
}

impl Snapshot {
    /// The actions of a commit have no order, and a file that is both removed and added stays.
    fn apply(&mut self, actions: impl Iterator<Item = Result<Json>>) -> Result<()> {
        let mut added = Vec::new();
        let path = |action: &Json| Some(percent_decode_str(action["path"].as_str()?).decode_utf8_lossy().into_owned());
        for action in actions {
            let action = action?;
            if let Some(path) = path(&action["remove"]) {
                self.files.remove(&path);
            }
            let add = &action["add"];
            let file = Added {
                partition: add["partitionValues"].clone(),
                has_deletion_vector: !add["deletionVector"].is_null(),
            };
            added.extend(path(add).map(|path| (path, file)));
            for (name, last) in [("metaData", &mut self.metadata), ("protocol", &mut self.protocol)] {
                if action[name].is_object() {
                    *last = action[name].clone();
                }
            }
            self.has_sidecars |= action["sidecar"].is_object();
        }
        self.files.extend(added);
        Ok(())
    }

    fn read_commit(&mut self, file: File) -> Result<()> {
        let actions = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter();
        self.apply(actions.map(|action| action.map_err(unreadable)))
    }

    fn read_checkpoint(&mut self, file: File) -> Result<()> {
        let file = Parquet::open(file)?;
        let mask = parquet::arrow::ProjectionMask::columns(file.metadata.file_metadata().schema_descr(), ACTIONS);
        for batch in file.batches_of(mask)? {
            for column in payload_columns(&batch?)? {
                self.apply(column.values.iter().map(|value| Ok(serde_json::json!({ &column.name: value.to_json() }))))?;
            }
        }
        Ok(())
    }

    /// What keeps the files from being the rows as they stand.
    fn obstacle(&self) -> Option<String> {
        let mut features = self.protocol["readerFeatures"].as_array().into_iter().flatten().filter_map(Json::as_str);
        let mapping = self.metadata["configuration"]["delta.columnMapping.mode"].as_str();
        let is_outside = |path: &String| {
            path.contains(":/") || Path::new(path).components().any(|part| !matches!(part, Component::Normal(_)))
        };
        let found = [
            (self.has_sidecars, "a checkpoint with sidecars"),
            (self.protocol["minReaderVersion"].as_u64().is_none_or(|version| version > 3), "an unknown protocol"),
            (mapping.is_some_and(|mode| mode != "none"), "column mapping"),
            (self.files.values().any(|file| file.has_deletion_vector), "deletion vectors"),
            (self.files.keys().any(is_outside), "files outside its folder"),
        ];
        let unknown = features.find(|name| !KNOWN_FEATURES.contains(name)).map(|name| format!("the feature {name:?}"));
        found.into_iter().find(|(is_used, _)| *is_used).map(|(_, what)| what.to_owned()).or(unknown)
    }
}

/// The last whole checkpoint, if there is one, and every commit after it.
fn replay(table: &Path) -> Result<Snapshot> {
    let (mut commits, mut parts) = (BTreeMap::new(), BTreeMap::<(u64, usize), Vec<PathBuf>>::new());
    let mut latest = 0;
    for path in entries(&table.join(LOG))? {
        let name: Vec<&str> = name_of(&path).split('.').collect();
        let Ok(version) = name[0].parse::<u64>() else { continue };
        latest = latest.max(version);
        match name[1..] {
            ["json"] => _ = commits.insert(version, path.clone()),
            ["checkpoint", "parquet"] => parts.entry((version, 1)).or_default().push(path.clone()),
            ["checkpoint", _, count, "parquet"] => {
                parts.entry((version, count.parse().unwrap_or(0))).or_default().push(path.clone());
            }
            _ => {}
        }
    }
    // The commits alone are the plainer record, as long as they are all there.
    let has_all = commits.len() as u64 > latest;
    let checkpoint = parts.into_iter().rfind(|((_, count), paths)| !has_all && paths.len() == *count);
    let (next, checkpoint) =
        checkpoint.map_or((0, Vec::new()), |((version, _), paths)| (version.saturating_add(1), paths));
    let mut snapshot = Snapshot::default();
    for path in checkpoint {
        guarded(&path, || snapshot.read_checkpoint(File::open(&path).map_err(unreadable)?))?;
    }
    for version in next..=latest {
        let missing = || in_file(table, format!("the log of this Delta table lacks version {version}; {EXPORT_FIRST}"));
        let path = commits.get(&version).ok_or_else(missing)?;
        guarded(path, || snapshot.read_commit(File::open(path).map_err(unreadable)?))?;
    }
    Ok(snapshot)
}

/// In the order of their names, each with its partition.
pub fn files(table: &Path) -> Result<Vec<(PathBuf, Vec<Pair>)>> {
    let snapshot = replay(table)?;
    if let Some(obstacle) = snapshot.obstacle() {
        let problem = format!("this Delta table uses {obstacle}, so its files do not give its rows; {EXPORT_FIRST}");
        return Err(in_file(table, problem));
    }
    let schema: Json =
        serde_json::from_str(snapshot.metadata["schemaString"].as_str().unwrap_or("")).unwrap_or_default();
    ensure!(schema.is_object(), "{}: the log of this Delta table has no schema", table.display());
    let fields = schema["fields"].as_array().into_iter().flatten();
    let texts: Vec<&Json> = fields.filter(|field| field["type"] == "string").map(|field| &field["name"]).collect();
    let keys: Vec<&Json> = snapshot.metadata["partitionColumns"].as_array().into_iter().flatten().collect();
    let pair = |key: &Json, file: &Added| {
        let (is_text, key) = (texts.contains(&key), key.as_str()?);
        let value = file.partition[key].as_str().filter(|value| !value.is_empty());
        Some(Pair { key: key.to_owned(), value: value.map(str::to_owned), is_text })
    };
    let files = snapshot.files.iter();
    Ok(files.map(|(path, file)| (table.join(path), keys.iter().filter_map(|key| pair(key, file)).collect())).collect())
}

pub const EXPORT_FIRST: &str = "write them to Parquet with its own tools, or give Python an Arrow stream of them";
