//! `lshdb salvage`

use std::time::Instant;

use indicatif::HumanCount;
use lshdb::{Id, Lost, Result, without_secrets};

use crate::cli::Common;
use crate::cli::output::{JsonIds, Output, note};
use crate::cli::signals::Interruptible;
use crate::cli::source::check_paths;
use crate::cli::write::{Destination, SaveArguments};

pub fn run(arguments: SaveArguments, common: &Common) -> Result<()> {
    let (started, SaveArguments { index, destination }) = (Instant::now(), arguments);
    let Destination { output: path, .. } = &destination;
    check_paths([&index].into_iter(), path)?;
    let salvaged = lshdb::salvage(&index, path, &destination.options(common), Interruptible::install())?;

    let (rescued, lost) = (HumanCount(salvaged.built.rows as u64), HumanCount(salvaged.lost.len() as u64));
    note(format_args!(
        "{}: {rescued} rows rescued, {lost} lost; {:.1} s",
        without_secrets(path),
        started.elapsed().as_secs_f64()
    ));
    salvaged.notes.iter().for_each(|text| note(format_args!("warning: {text}")));
    let mut output = Output::new(common);
    if output.is_json {
        let ids = JsonIds::among(&salvaged.lost.iter().filter_map(|lost| lost.id.clone()).collect::<Vec<_>>());
        for Lost { id, row, part, .. } in &salvaged.lost {
            output.json(&serde_json::json!({ "id": id.as_ref().map(|id| ids.value(id)), "row": row, "part": part }))?;
        }
    } else if !salvaged.lost.is_empty() {
        let cells = |Lost { id, row, part, .. }: &Lost| {
            let cells = [id.as_ref().map(Id::to_string), row.map(|row| row.to_string()), part.clone()];
            cells.map(Option::unwrap_or_default).into()
        };
        output.table(&["lost id", ">row", "part"], salvaged.lost.iter().map(cells))?;
    }
    output.flush()
}
