//! Making a new index of the rows of others: pack, unpack and merge.

use std::path::Path;

use super::builder::add_reporting;
use super::target::Target;
use crate::build::{Blueprint, Built, Finish, History, Params, PartBuilder};
use crate::index::Index;
use crate::reader::Member;
use crate::types::{Error, Progress, Reporter, Result, Rows, Stage, Workers, add_columns, ensure};

/// How to write an index whose rows come from another.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct SaveOptions {
    /// Whether to replace an index that is already there.
    pub force: bool,
    /// Whether to train and hash again, even where what is there could be copied.
    pub retrain: bool,
    /// The threads to use; 0 is one a core.
    pub threads: usize,
    /// As [`BuildOptions::memory`](crate::BuildOptions::memory).
    pub memory: Option<usize>,
}

impl Index {
    /// Writes this snapshot as one file, to ship or to back up. A store may be written to meanwhile. With a URL as the
    /// path, this publishes it.
    pub fn pack(
        &self,
        path: impl AsRef<Path>,
        options: &SaveOptions,
        progress: impl Progress + 'static,
    ) -> Result<Built> {
        self.save(path.as_ref(), false, options, &Reporter::new(progress))
    }

    /// Writes this snapshot as a new store.
    pub fn unpack(
        &self,
        path: impl AsRef<Path>,
        options: &SaveOptions,
        progress: impl Progress + 'static,
    ) -> Result<Built> {
        self.save(path.as_ref(), true, options, &Reporter::new(progress))
    }

    pub(super) fn save(
        &self,
        path: &Path,
        is_store: bool,
        options: &SaveOptions,
        progress: &Reporter,
    ) -> Result<Built> {
        Target::check_apart(&*self.0.root, path, self.path())?;
        let target = Target::claim(&*self.0.root, path, is_store, options.force)?;
        let (blueprint, history) = (self.blueprint()?, self.history()?);
        let (room, workers) = (target.room(options.memory)?, Workers::new(options.threads, usize::MAX)?);
        // One trained part with nothing deleted is already what is wanted.
        if let [only] = &self.0.members[..]
            && only.mask.is_none()
            && !only.part().manifest.is_flat
            && !options.retrain
            && History::of(only.part())? == history
        {
            return target.publish(blueprint, progress, |mut writer| {
                for (done, segment) in only.opened.file.segments.iter().enumerate() {
                    progress.report(Stage::Writing, done, only.opened.file.segments.len())?;
                    writer.copy(segment)?;
                }
                Ok(Built::new(&only.part().manifest, false, writer.seal(only.opened.file.header.version())?))
            });
        }
        let mut part = PartBuilder::new(&blueprint, &history, room)?;
        self.records(|records| add_reporting(&mut part, &records, self.len(), progress))?;
        let queries = self.0.store.as_ref().map(|store| store.queries()).transpose()?.flatten();
        let finish = Finish::Indexed(queries.as_deref().map(|values| Rows::new(values, blueprint.dim)).transpose()?);
        target.publish(blueprint, progress, |writer| part.write(writer, finish, &workers, progress))
    }

    /// Writes the rows of several indexes, in order, as one file.
    ///
    /// If they have the same [`Params`], and the rows have not outgrown those, nothing is hashed again. Otherwise the
    /// file is trained afresh, by the first one's recipe. A clash of ids, metric, dimension or metadata is an error.
    pub fn merge(
        indexes: &[Index],
        path: impl AsRef<Path>,
        options: &SaveOptions,
        progress: impl Progress + 'static,
    ) -> Result<Built> {
        let (path, progress, (blueprint, history)) = (path.as_ref(), Reporter::new(progress), agreed(indexes)?);
        indexes.iter().try_for_each(|index| Target::check_apart(&*index.0.root, path, index.path()))?;
        let workers = Workers::new(options.threads, usize::MAX)?;
        let target = Target::claim(&*indexes[0].0.root, path, false, options.force)?;
        let mut part = PartBuilder::new(&blueprint, &history, target.room(options.memory)?)?;
        let total = indexes.iter().map(Index::len).sum();
        indexes
            .iter()
            .try_for_each(|index| index.records(|records| add_reporting(&mut part, &records, total, &progress)))?;

        let members = indexes.iter().flat_map(|index| &index.0.members).filter(|member| member.rows() > 0);
        let members: Vec<Member> = members.cloned().collect();
        let params = shared_params(&members)?.filter(|params| !options.retrain && !params.are_outgrown_by(total));
        let finish = params.as_ref().map_or(Finish::Indexed(None), |params| Finish::Given(params, &members));
        let blueprint = Blueprint { recipe: params.as_ref().map_or(blueprint.recipe, Params::recipe), ..blueprint };
        let built = target.publish(blueprint, &progress, |writer| part.write(writer, finish, &workers, &progress));
        built.map_err(|error| blame(error, indexes))
    }
}

/// What all of `indexes` have in common.
fn agreed(indexes: &[Index]) -> Result<(Blueprint, History)> {
    let [first, ..] = indexes else { return Err(Error::Input("there are no indexes to merge".to_owned())) };
    let facts = |index: &Index| {
        let recipe = index.recipe();
        let stored = recipe.store_as.map_or("nothing".to_owned(), |smaller| smaller.to_string());
        [
            ("metric", recipe.metric.to_string()),
            ("dimension", index.dim().to_string()),
            ("shingle", recipe.shingle().to_string()),
            ("rounding", stored),
        ]
    };
    let (mut blueprint, mut history) = (first.blueprint()?, History::default());
    for index in indexes {
        let (name, own) = (index.path().display(), index.history()?);
        for ((what, expected), (_, found)) in facts(first).into_iter().zip(facts(index)) {
            ensure!(
                found == expected,
                "the {what} of {name} is {found}, but that of {} is {expected}",
                first.path().display()
            );
        }
        for (key, found) in index.meta()? {
            let expected = blueprint.meta.entry(key.clone()).or_insert_with(|| found.clone());
            ensure!(found == *expected, "the metadata {key:?} of {name} is {found:?}, but before it was {expected:?}");
        }
        history.text_ids = history.text_ids.or(own.text_ids);
        let fits = own.text_ids.is_none() || own.text_ids == history.text_ids;
        ensure!(fits, "ids must be all integers or all strings, but those of {name} are of the other kind");
        history.next_id = history.next_id.max(own.next_id);
        add_columns(&mut history.columns, own.columns.iter())?;
    }
    blueprint.check().map(|()| (blueprint, history))
}

fn shared_params(members: &[Member]) -> Result<Option<Params>> {
    let Some(first) = members.first().map(|first| Params::of(&first.opened.reader)).transpose()? else {
        return Ok(None);
    };
    for member in members {
        // Read apart, so that a thousand pieces do not each keep their copy.
        let own = Params::of(&member.opened.strict()?)?;
        if member.part().manifest.is_flat || (own.shape, &own.parameters) != (first.shape, &first.parameters) {
            return Ok(None);
        }
    }
    Ok(Some(first))
}

/// Names the indexes whose ids clash.
fn blame(error: Error, indexes: &[Index]) -> Error {
    let Error::SameId { rows, id } = error else { return error };
    let [a, b] = rows.map(|mut row| {
        let holder =
            indexes.iter().find(|index| row.checked_sub(index.len() as u64).inspect(|&rest| row = rest).is_none());
        holder.map_or(Path::new(""), Index::path).display()
    });
    Error::Input(format!(
        "{a} and {b} both have the id {}; give each piece its own ids, or its own first id",
        id.quoted()
    ))
}
