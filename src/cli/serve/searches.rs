//! The work behind `/search` and `/neighbors`. `openapi.json` describes their bodies.

use lshdb::{Explanation, Found, Id, Index, Query, Records, Route};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::answers::{JSON_LINES, Writer};
use super::failure::{Failure, Result};
use super::json::{self, Condition, Ids, Raw, at_most, field, list, parse, to_bytes, unwritable};
use super::limits::Limits;
use super::numbers::lift_vector;
use super::service::Service;
use super::streams::Stream;

/// A misspelt `where` must not be a search without a filter, so unknown fields are refused.
#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct Search {
    vector: Option<Raw>,
    text: Option<Raw>,
    set: Option<Raw>,
    id: Option<Raw>,
    vectors: Option<Raw>,
    texts: Option<Raw>,
    sets: Option<Raw>,
    ids: Option<Raw>,
    k: Option<usize>,
    radius: Option<f32>,
    threshold: Option<f64>,
    recall: Option<f64>,
    exact: Option<bool>,
    route: Option<Route>,
    r#where: Option<Raw>,
    params: Option<Raw>,
    among: Option<Raw>,
    select: Option<Raw>,
    tagged: Option<bool>,
    explain: Option<bool>,
    include_self: Option<bool>,
    group_by: Option<String>,
    group_size: Option<usize>,
    diversity: Option<f64>,
    candidates: Option<usize>,
    after: Option<Raw>,
}

/// What a search is by.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Vector,
    Document,
    Id,
}

struct Subjects {
    form: Form,
    json: Box<str>,
    is_list: bool,
}

/// A request with one query, which may be answered together with others.
pub struct Lone {
    subject: Subjects,
    options: Search,
}

#[derive(Serialize)]
struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    query_id: Option<Json>,
    ids: Vec<Json>,
    distances: Vec<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payloads: Option<Vec<Box<RawValue>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<Box<RawValue>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    explain: Option<Explanation>,
}

/// A request's options, tied to a snapshot.
struct Prepared {
    index: Index,
    query: Query,
    columns: Option<Vec<String>>,
    /// For a radius without `k`, the count at which results are cut off.
    cut: Option<usize>,
}

impl Search {
    /// Takes out whatever the search is by, and leaves its options.
    fn take_subjects(&mut self) -> Vec<Subjects> {
        let Search { vector, text, set, id, vectors, texts, sets, ids, .. } = self;
        let forms = [Form::Vector, Form::Document, Form::Document, Form::Id];
        let fields = [vector, text, set, id, vectors, texts, sets, ids].into_iter().enumerate();
        fields
            .filter_map(|(at, json)| {
                Some(Subjects { form: forms[at % 4], json: json.take()?.into(), is_list: at >= 4 })
            })
            .collect()
    }

    fn parse(body: &[u8]) -> Result<(Subjects, Search)> {
        let lifted = lift_vector(body).and_then(|(vector, rest)| Some((vector, parse::<Search>(&rest).ok()?)));
        // An error must count its place in the body as that was sent.
        let (vector, mut options) = match lifted {
            Some((vector, options)) => (Some(vector), options),
            None => (None, parse(body)?),
        };
        let refusal = |_| Failure::bad_request("give one of vector, text, set, id, vectors, texts, sets and ids");
        let [subjects] = options.take_subjects().try_into().map_err(refusal)?;
        Ok((Subjects { json: vector.map_or(subjects.json, Box::from), ..subjects }, options))
    }

    /// For a request with this many `queries`.
    fn prepare(&self, index: &Index, queries: usize, limits: &Limits) -> Result<Prepared> {
        let mut query = Query::default().threads(1);
        (query.k, query.radius, query.threshold, query.recall) = (self.k, self.radius, self.threshold, self.recall);
        (query.exact, query.explain) = (self.exact == Some(true), self.explain == Some(true));
        (query.group_by, query.group_size) = (self.group_by.clone(), self.group_size);
        (query.diversity, query.candidates) = (self.diversity, self.candidates);
        (query.include_self, query.route) = (self.include_self == Some(true), self.route);
        if let Some(after) = self.after.as_deref() {
            let cursors = if json::is_list(after) { list("after", after)? } else { vec![after] };
            query.after =
                cursors.into_iter().map(|it| Ok(field::<&str>("a cursor", it)?.parse()?)).collect::<Result<_>>()?;
        }

        let size = self.group_size.unwrap_or(1).max(1);
        let room = (limits.max_k.min(limits.max_results / queries.max(1)) / size).max(1);
        let cut = query.most_results().is_none().then_some(room);
        let k = self.k.or(cut).unwrap_or(Query::DEFAULT_K.min(limits.max_k));
        at_most("the number of queries", queries, limits.max_queries)?;
        at_most("k", k, limits.max_k)?;
        at_most("k times the group size", k.saturating_mul(size), limits.max_k)?;
        at_most("k times the number of queries", (k * size).saturating_mul(queries), limits.max_results)?;
        // One more shows whether any was cut off.
        query.k = Some(k + usize::from(cut.is_some()));
        if query.diversity.is_some() {
            let candidates = self.candidates.or(query.most_candidates().map(|it| it.min(limits.max_k).max(k)));
            (query.k, query.candidates) = (query.k.filter(|_| cut.is_none()), candidates);
            at_most("the number of candidates", candidates.unwrap_or(0), limits.max_k)?;
            at_most("candidates times the number of queries", candidates.unwrap_or(0) * queries, limits.max_results)?;
        }
        let (r#where, params, among) = (self.r#where.as_deref(), self.params.as_deref(), self.among.as_deref());
        query.filter = Condition { r#where, params, among }.filter(Ids::of(index))?;
        let select = self.select.as_deref().map(json::selection).transpose()?;
        let columns = select.map(|select| index.selected_columns(&select)).transpose()?;
        Ok(Prepared { index: index.clone(), query, columns, cut })
    }
}

impl Prepared {
    fn search(&self, form: Form, subjects: &[&str]) -> Result<Vec<Found>> {
        let (Prepared { index, query, .. }, mut rows) = (self, Records::new(self.index.dim()));
        match form {
            Form::Id => {
                let ids =
                    subjects.iter().map(|id| Ids::of(index).one(parse(id.as_bytes())?)).collect::<Result<Vec<_>>>()?;
                return Ok(index.search_ids(&ids, query)?);
            }
            Form::Vector => {
                subjects.iter().try_for_each(|it| json::push_vector(it, index.metric().row_kind(), &mut rows))?
            }
            Form::Document if subjects.is_empty() => {}
            Form::Document => {
                (rows.dim, rows.documents) =
                    (0, subjects.iter().map(|it| json::document(parse(it.as_bytes())?)).collect::<Result<_>>()?);
            }
        }
        Ok(match (form, subjects.len()) {
            (Form::Vector, 1) => vec![index.search(&rows.values, query)?],
            _ => index.search_batch(rows.batch()?.content(), query)?,
        })
    }

    /// An answer among the neighbours of all rows has the id of its `row`, and no cursor.
    fn answer(&self, mut found: Found, row: Option<&Id>, writer: &mut Writer) -> Result<Answer> {
        let truncated = self.cut.map(|most| found.truncate(most));
        let groups = found.groups.as_ref().map(|all| all.iter().map(|it| writer.counted(writer.value(it))).collect());
        let select = |columns| {
            self.index.each_payload(&found.ids, columns).map(|it| writer.counted(writer.object(it?))).collect()
        };
        Ok(Answer {
            payloads: self.columns.as_deref().map(select).transpose()?,
            query_id: row.map(|id| writer.id(id)),
            groups: groups.transpose()?,
            ids: found.ids.iter().map(|id| writer.id(id)).collect(),
            cursor: found.cursor().filter(|_| row.is_none()).map(|cursor| cursor.to_string()),
            explain: found.explanation(),
            distances: found.distances,
            truncated,
        })
    }
}

impl Lone {
    /// `None` if the request has a list of queries.
    pub fn parse(body: &[u8]) -> Result<Option<Box<Self>>> {
        let (subject, options) = Search::parse(body)?;
        Ok((!subject.is_list).then(|| Box::new(Lone { subject, options })))
    }

    /// A cursor is for one query.
    pub fn goes_with(&self, other: &Lone) -> bool {
        self.subject.form == other.subject.form && self.options.after.is_none() && self.options == other.options
    }
}

/// Searches for requests that go with each other as one batch, which gives each the answer that it would get alone. The answers are
/// written as they are taken, so that only one is held at a time.
pub fn answer_together<'a>(service: &'a Service, requests: &[&Lone]) -> Box<dyn Iterator<Item = Result<Vec<u8>>> + 'a> {
    let Some(Lone { subject, options }) = requests.first() else { return Box::new(std::iter::empty()) };
    let prepared = match service.index().and_then(|index| options.prepare(&index, 1, &service.limits)) {
        Ok(prepared) => prepared,
        Err(failure) => return Box::new(std::iter::repeat_n(Err(failure), requests.len())),
    };
    let subjects: Vec<&str> = requests.iter().map(|request| &*request.subject.json).collect();
    let all: Vec<Result<Found>> = match prepared.search(subject.form, &subjects) {
        Ok(all) => all.into_iter().map(Ok).collect(),
        Err(failure) if failure.is_interruption() || subjects.len() == 1 => vec![Err(failure); subjects.len()],
        // One client's mistake must not be the others'.
        Err(_) => subjects.chunks(1).map(|one| Ok(prepared.search(subject.form, one)?.remove(0))).collect(),
    };
    service.metrics.batches.inc_by(all.iter().any(Result::is_ok).into());
    let tagged = options.tagged;
    Box::new(all.into_iter().map(move |found| {
        let answer = prepared.answer(found?, None, &mut Writer::new(service, &prepared.index, tagged))?;
        service.metrics.queries.inc();
        to_bytes(&answer)
    }))
}

pub fn answer(service: &Service, index: &Index, body: &[u8]) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Answers {
        results: Vec<Answer>,
    }
    let (Subjects { form, json, is_list }, options) = Search::parse(body)?;
    let subjects = match is_list {
        true => parse::<Vec<&RawValue>>(json.as_bytes())?.into_iter().map(RawValue::get).collect(),
        false => vec![&*json],
    };
    let prepared = options.prepare(index, subjects.len(), &service.limits)?;
    let mut writer = Writer::new(service, index, options.tagged);
    let results = prepared.search(form, &subjects)?.into_iter().map(|found| prepared.answer(found, None, &mut writer));
    let results = results.collect::<Result<Vec<_>>>()?;
    service.metrics.batches.inc();
    service.metrics.queries.inc_by(results.len() as u64);
    if is_list { to_bytes(&Answers { results }) } else { to_bytes(&results.first()) }
}

pub fn neighbors(service: &Service, index: &Index, body: &[u8]) -> Result<Stream> {
    const CHUNK_BYTES: usize = 256 << 10;
    let mut options: Search = parse(body)?;
    if !options.take_subjects().is_empty() {
        return Err(Failure::bad_request("every row is a query here, so give no vector, text, set or id"));
    }
    let (prepared, mut writer) =
        (options.prepare(index, 1, &service.limits)?, Writer::new(service, index, options.tagged));
    let (mut neighbors, answered) = (index.neighbors(&prepared.query)?, service.metrics.queries.clone());
    let mut chunk = move || {
        let mut lines = Vec::new();
        while lines.len() < CHUNK_BYTES {
            let Some((id, found)) = neighbors.next().transpose()? else { break };
            writer.spent = 0;
            serde_json::to_writer(&mut lines, &prepared.answer(found, Some(&id), &mut writer)?).map_err(unwritable)?;
            lines.push(b'\n');
            answered.inc();
        }
        Ok(Some(lines).filter(|lines| !lines.is_empty()))
    };
    Ok(Stream::new(JSON_LINES, std::iter::from_fn(move || chunk().transpose())))
}
