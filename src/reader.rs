//! A part with the index of its kind, and with the rows that one snapshot sees of it.

use std::sync::Arc;

use crate::format::{self, Calibration};
use crate::kinds::{self, Demand, Kind, Model, Plan, Postings, Task};
use crate::part::{Copier, Lazy, Mask, Part};
use crate::scoring::{Nearest, exact};
use crate::storage::{Sealed, Segment, Source, rounds};
use crate::types::{Id, Position, Records, Reporter, Result, Route};

pub struct Reader {
    pub kind: &'static dyn Kind,
    pub postings: Postings,
    pub parameters: Arc<Segment>,
    model: Lazy<Box<dyn Model>>,
    calibration: Lazy<Calibration>,
    routing: Lazy<()>,
}

impl Reader {
    pub fn new(source: &Arc<Source>, segments: &[Arc<Segment>]) -> Result<Self> {
        let part = Arc::new(Part::new(source, segments)?);
        let (manifest, kind) = (&part.manifest, kinds::of(part.manifest.recipe.family));
        let need = |segment| part.segments.need(segment, 0, |_| true);
        let Some(layout) = kinds::check(&manifest.recipe, manifest.dim).ok().and_then(|()| kind.layout(manifest))
        else {
            return Err(need(format::SegmentKind::Manifest)?.invalid(0, "not a valid record"));
        };
        let parameters = need(format::SegmentKind::Parameters)?;
        let postings = Postings::new(part, layout)?;
        Ok(Reader { kind, parameters, postings, model: Lazy::new(), calibration: Lazy::new(), routing: Lazy::new() })
    }

    #[inline]
    pub fn model(&self) -> Result<&dyn Model> {
        let Reader { kind, postings: Postings { part, .. }, parameters, .. } = self;
        let load = || {
            let model = kind.load(part.kernel, &part.manifest, &parameters.copy(0..parameters.len())?);
            model.ok_or_else(|| parameters.invalid(0, "not a valid record"))
        };
        self.model.get(load).map(|model| &**model)
    }

    fn calibration(&self) -> Result<&Calibration> {
        let stored = || self.postings.part.segments.find(format::SegmentKind::Calibration, 0);
        self.calibration
            .get(|| stored().map_or(Ok(Calibration::default()), |stored| stored.record(Calibration::is_sane)))
    }

    fn request_routing(&self) {
        use format::SegmentKind::{Calibration, Columns, FirstRows, Parameters, Spreads};
        let small = [Parameters, Calibration, FirstRows, Spreads, Columns]
            .map(|kind| self.postings.part.segments.find(kind, 0));
        small.iter().flatten().for_each(|segment| segment.request(0..segment.len()));
        self.postings.request_starts();
    }

    /// Reads all that any search needs before it knows its buckets, which from a server takes one round at most.
    pub fn load_routing(&self) -> Result<()> {
        let load = || {
            self.request_routing();
            self.model().and_then(|_| self.calibration()).and_then(|_| self.postings.spreads()).map(drop)
        };
        self.routing.get(load).copied()
    }

    pub fn plan(&self, demand: Demand) -> Result<Plan> {
        Ok(self.kind.plan(&self.postings.part.manifest, self.calibration()?, demand))
    }

    /// Fills each of `searches` by `plan`. The results are those of searching one at a time.
    pub fn search(&self, plan: Plan, searches: &mut [Nearest]) -> Result<()> {
        let calibration = self.calibration()?;
        let paging = &self.postings.part.segments.source.paging;
        let searched = paging.watch(searches.len(), || self.search_with(calibration, plan, searches));
        let mask = searches.first().and_then(Nearest::mask);
        if rounds::has_missed() {
            mask.iter().for_each(|mask| mask.set().request());
            self.request_routing();
        }
        searched.and_then(|()| mask.map_or(Ok(()), Mask::check))
    }

    pub fn search_with(&self, calibration: &Calibration, plan: Plan, searches: &mut [Nearest]) -> Result<()> {
        searches.iter_mut().for_each(|nearest| nearest.work.route = plan.route);
        if plan.route == Route::Exact {
            return exact::scan(&self.postings.part, searches);
        }
        // Buckets can hold too few rows, and a query can lie too far out for any estimate. Neither may cost results.
        let route = match plan.route {
            Route::Links => Route::Buckets,
            Route::Buckets => Route::Codes,
            _ => Route::Exact,
        };
        let slower = Plan { route, ..plan };
        self.model()?.search(Task { postings: &self.postings, calibration, plan }, searches)?.into_iter().try_for_each(
            |number| {
                searches[number].restart();
                self.search_with(calibration, slower, &mut searches[number..=number])
            },
        )
    }
}

/// A file, and what its segments mean.
pub struct Opened {
    pub file: Sealed,
    pub part: Arc<Part>,
    pub reader: Reader,
}

impl Opened {
    pub fn new(file: Sealed) -> Result<Arc<Self>> {
        let reader = Reader::new(&file.source, &file.segments)?;
        Ok(Arc::new(Opened { file, part: reader.postings.part.clone(), reader }))
    }

    /// The reader again, but with every read checked on its own copy, so that damage never gets a new checksum.
    pub fn strict(&self) -> Result<Reader> {
        self.strict_holding(0)
    }

    /// The same, with this many more bytes of memory for copies of whole segments.
    pub fn strict_holding(&self, bytes: usize) -> Result<Reader> {
        self.file.check_unchanged()?;
        Reader::new(&self.file.source, &self.file.strict_segments(bytes)?)
    }

    /// Reads every byte afresh, and checks it.
    pub fn verify(&self, progress: &Reporter) -> Result<()> {
        self.file.verify(progress)?;
        self.reader.model()?;
        self.reader.calibration()?;
        self.part.columns()?;
        self.part.meta().map(drop)
    }
}

/// A part as one snapshot sees it.
#[derive(Clone)]
pub struct Member {
    pub opened: Arc<Opened>,
    /// `None` admits every row.
    pub mask: Option<Arc<Mask>>,
}

impl Member {
    pub fn whole(opened: Arc<Opened>) -> Self {
        Member { opened, mask: None }
    }

    #[inline]
    pub fn part(&self) -> &Part {
        &self.opened.part
    }

    pub fn rows(&self) -> usize {
        self.mask.as_ref().map_or(self.part().manifest.rows, |mask| mask.rows())
    }

    /// The rows that a search can return.
    pub fn hashed_rows(&self) -> usize {
        self.mask.as_ref().map_or(self.part().manifest.hashed_rows(), |mask| mask.hashed_rows())
    }

    /// The same, but an estimate where a mask has only a bound.
    pub fn expected_rows(&self) -> usize {
        self.mask.as_ref().map_or(self.part().manifest.hashed_rows(), |mask| mask.expected_rows())
    }

    /// The rows that a search could return if it had no filter.
    pub fn unfiltered_rows(&self) -> usize {
        let filtering = self.mask.as_ref().and_then(|mask| mask.filtering);
        filtering.map_or_else(|| self.hashed_rows(), |filtering| filtering.rows_before)
    }

    pub fn admits(&self, position: Position) -> bool {
        self.mask.as_ref().is_none_or(|mask| mask.admits(position))
    }

    pub fn position_of(&self, id: &Id) -> Result<Option<Position>> {
        Ok(self.part().position_of(id)?.filter(|&position| self.admits(position)))
    }

    /// Hands `take` the rows in the order in which they came, each checked as it is copied.
    pub fn records(&self, mut take: impl FnMut(Records) -> Result<()>) -> Result<()> {
        /// The rows whose positions are held at once.
        const WINDOW: usize = 4 << 20;
        let part = self.opened.strict()?.postings.part;
        let (names, rows) = (part.columns()?, part.manifest.rows);
        let columns = Vec::from_iter(0..names.len());
        let at_once = (Copier::BATCH_BYTES / part.manifest.row_bytes().max(256)).max(1);
        for start in (0..rows).step_by(WINDOW) {
            let mut positions = part.positions_of(start..rows.min(start + WINDOW))?;
            positions.retain(|&position| self.admits(position));
            for some in positions.chunks(at_once) {
                let mut copier = Copier::new(&part, names);
                part.segments.source.paging.watch(some.len(), || {
                    part.request_rows(some.iter().copied());
                    some.iter().enumerate().try_for_each(|(row, &position)| {
                        part.fetch_ahead(some, row, &columns, true)?;
                        copier.copy(position, part.id(position)?)?;
                        if copier.is_full() { take(copier.take()) } else { Ok(()) }
                    })
                })?;
                Some(copier.take()).filter(|rest| !rest.is_empty()).map_or(Ok(()), &mut take)?;
            }
        }
        Ok(())
    }
}
