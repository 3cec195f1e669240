//! The folders of Hugging Face's `datasets`. Beside the rows they hold what `map`, `filter` and `shuffle` have cached.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Component, Path, PathBuf};

use serde_json::Value as Json;

use super::entries::name_of;
use crate::io::input::in_file;
use crate::types::Result;

const INFO: &str = "dataset_info.json";
/// A file of such a name may as well be someone's rows, and large.
const MOST_BYTES: u64 = 16 << 20;

fn json(path: &Path) -> Option<Json> {
    serde_json::from_reader(BufReader::new(File::open(path).ok()?.take(MOST_BYTES))).ok()
}

/// The splits of a saved `DatasetDict`, or the files of a saved `Dataset`, if the folder is either.
pub fn contents(folder: &Path) -> Result<Option<Vec<PathBuf>>> {
    let [splits, state] = ["dataset_dict.json", "state.json"].map(|name| json(&folder.join(name)).unwrap_or_default());
    let names: Vec<&Json> = match (splits["splits"].as_array(), state["_data_files"].as_array()) {
        (Some(splits), _) => splits.iter().collect(),
        (_, Some(files)) => files.iter().map(|file| &file["filename"]).collect(),
        _ => return Ok(None),
    };
    if state["_indices_data_files"].as_array().is_some_and(|files| !files.is_empty()) {
        let problem = "this Hugging Face dataset was saved with indices that select its rows; \
                       load it, call flatten_indices(), and save it again";
        return Err(in_file(folder, problem));
    }
    let path = |name: &Json| {
        let is_inside = |name: &&Path| name.components().all(|part| matches!(part, Component::Normal(_)));
        let path = name.as_str().map(Path::new).filter(is_inside).map(|name| folder.join(name));
        let missing = || in_file(folder, format!("this Hugging Face dataset lists {name}, which is not in it"));
        path.filter(|path| path.exists()).ok_or_else(missing)
    };
    names.into_iter().map(path).collect::<Result<_>>().map(Some)
}

/// Whether a file is a description or a cached result, in a folder that has no list of its files.
pub fn is_by_product(path: &Path) -> bool {
    let name = name_of(path);
    let hash = name.strip_prefix("cache-").filter(|rest| rest.ends_with(".arrow")).and_then(|rest| rest.get(..16));
    [INFO, "dataset_infos.json"].contains(&name)
        || hash.is_some_and(|hash| hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
