//! Which column holds what. The rules are the same for every format.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::iter::successors;

use super::{Columns, Kind, Payloads};
use crate::types::{Error, Result, ensure};

/// What a column's values are, as far as choosing columns goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Integer,
    Float,
    Text,
    Bytes,
    IntegerList,
    FloatList,
    TextList,
    Other,
}

impl Shape {
    /// The shape of a column that has values of both.
    pub fn or(self, other: Shape) -> Shape {
        use Shape::*;
        match (self, other) {
            _ if self == other => self,
            (Integer | Float, Integer | Float) => Float,
            (IntegerList | FloatList, IntegerList | FloatList) => FloatList,
            (IntegerList | TextList, IntegerList | TextList) => TextList,
            // One flawed row should be named as such, not hide its column.
            (IntegerList | FloatList, _) => self,
            (_, FloatList) => other,
            (Text, _) | (_, Text) => Text,
            _ => Other,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Field {
    pub name: String,
    pub shape: Shape,
    /// What an export marked it as: `id`, `vector`, `bits`, `text`, `set` or `payload`.
    pub role: Option<String>,
    /// The column that this is a member of. Its name is then the whole path, as in `data.embedding`.
    pub parent: Option<usize>,
    /// Whether it may hold vectors but as well something else, as lists of decimals and lists of lists do.
    pub is_doubtful: bool,
    /// Whether it labels the rows, as an index of pandas does. Then it is no dimension.
    pub is_label: bool,
}

impl Field {
    pub fn new(name: impl Into<String>, shape: Shape) -> Self {
        Field { name: name.into(), shape, role: None, parent: None, is_doubtful: false, is_label: false }
    }

    /// Whether it is taken for the rows only where no ordinary column could hold them.
    fn is_last_resort(&self) -> bool {
        self.parent.is_some() || self.is_doubtful
    }

    fn has_name_of_vectors(&self) -> bool {
        let own = self.name.rsplit('.').next().filter(|_| self.parent.is_some()).unwrap_or(&self.name);
        ["vector", "embedding"].iter().any(|name| own.eq_ignore_ascii_case(name))
    }

    /// The names that pandas and R give to row numbers.
    fn is_row_number(&self) -> bool {
        let is_made_up = ["Unnamed: ", "__index_level_"].iter().any(|start| self.name.starts_with(start));
        self.role.is_none() && (self.name.is_empty() || is_made_up)
    }
}

/// Where the rows are, by column number.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Holds {
    /// A vector in each cell.
    Vectors(usize),
    /// A bit string in each cell.
    Bits(usize),
    /// One dimension a column.
    Dimensions(Vec<usize>),
    /// A text in each cell.
    Texts(usize),
    /// A set in each cell.
    Sets(usize),
    /// None were asked for.
    Nothing,
}

impl Holds {
    /// The columns involved.
    pub fn columns(&self) -> &[usize] {
        match self {
            Holds::Vectors(column) | Holds::Bits(column) | Holds::Texts(column) | Holds::Sets(column) => {
                std::slice::from_ref(column)
            }
            Holds::Dimensions(columns) => columns,
            Holds::Nothing => &[],
        }
    }

    /// What the rows are.
    pub fn kind(&self) -> Kind {
        match self {
            Holds::Vectors(_) | Holds::Dimensions(_) => Kind::Vectors,
            Holds::Bits(_) => Kind::Bits,
            Holds::Texts(_) | Holds::Sets(_) | Holds::Nothing => Kind::Documents,
        }
    }
}

/// The columns that were taken. It prints as a sentence for the user.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// The names of all columns.
    pub names: Vec<String>,
    /// The column of ids.
    pub id: Option<usize>,
    /// The column or columns of the rows.
    pub holds: Holds,
    /// The payload columns.
    pub payloads: Vec<usize>,
    /// What each member of a nested column is a member of.
    parents: HashMap<usize, usize>,
}

impl Choice {
    pub(crate) fn new(fields: &[Field], asked: &Columns) -> Result<Self> {
        let table = Table(fields, asked);
        let id = match &asked.id {
            _ if asked.without_ids => None,
            Some(name) => Some(table.find(name)?),
            None => table.likely_id(),
        };
        let named = if let Payloads::Named(names) = &asked.payloads { &names[..] } else { &[] };
        let mut payloads: Vec<usize> = named.iter().map(|name| table.find(name)).collect::<Result<_>>()?;
        if let Payloads::Among(names) = &asked.payloads {
            payloads.extend(names.iter().filter_map(|name| fields.iter().position(|field| field.name == *name)));
        }
        let keys = asked.partition_keys.iter().filter(|(_, is_wanted)| *is_wanted);
        payloads.extend(keys.filter_map(|(key, _)| fields.iter().position(|field| field.name == *key)));
        let holds = match (&asked.vector, &asked.text, &asked.set) {
            (None, None, None) if asked.without_rows => Holds::Nothing,
            _ if asked.without_rows => return Err(Error::Input("an update reads no vectors, texts or sets".into())),
            (Some(names), None, None) => table.vector_in(names)?,
            (None, Some(name), None) => Holds::Texts(table.find(name)?),
            (None, None, Some(name)) => Holds::Sets(table.find(name)?),
            (None, None, None) => table.likely_rows(id.or(table.likely_id()), &payloads, asked.kind)?,
            _ => return Err(Error::Input("name a column of vectors, of texts or of sets; only one of them".into())),
        };
        let names = fields.iter().map(|field| field.name.clone()).collect();
        let parents = fields.iter().zip(0..).filter_map(|(field, column)| Some((column, field.parent?))).collect();
        let mut choice = Choice { names, id, holds, payloads: vec![], parents };
        if asked.payloads == Payloads::All {
            payloads = choice.unused().filter(|&column| !fields[column].is_row_number()).collect();
        }
        choice.payloads = payloads;
        choice.check_names().map(|()| choice)
    }

    fn check_names(&self) -> Result<()> {
        let mut counts = HashMap::new();
        self.names.iter().for_each(|name| *counts.entry(name).or_insert(0) += 1);
        for name in self.used().map(|column| &self.names[column]) {
            ensure!(counts[name] == 1, "{} columns are named {name:?}; rename them", counts[name]);
        }
        Ok(())
    }

    /// The columns that are read. One may come twice.
    pub fn used(&self) -> impl Iterator<Item = usize> {
        self.id.iter().chain(self.holds.columns()).chain(&self.payloads).copied()
    }

    /// A nested column counts as one, unless some of it is used. Then its other members count.
    fn unused(&self) -> impl Iterator<Item = usize> {
        let used: HashSet<usize> = self.used().collect();
        let parent = |column: &usize| self.parents.get(column).copied();
        let opened: HashSet<usize> = used.iter().flat_map(|column| successors(parent(column), parent)).collect();
        (0..self.names.len()).filter(move |column| {
            let is_shown = parent(column).is_none_or(|parent| opened.contains(&parent));
            is_shown && !used.contains(column) && !opened.contains(column)
        })
    }

    /// The names of the columns that are not read.
    pub fn left_out(&self) -> Vec<&str> {
        self.unused().map(|column| &*self.names[column]).collect()
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |columns: &[usize]| listed(columns.iter().map(|&column| &self.names[column]));
        let what = match &self.holds {
            Holds::Vectors(_) => "vectors from".to_owned(),
            Holds::Dimensions(columns) => format!("vectors across the {} columns", columns.len()),
            Holds::Bits(_) => "bit strings from".to_owned(),
            Holds::Texts(_) => "texts from".to_owned(),
            Holds::Sets(_) => "sets from".to_owned(),
            Holds::Nothing => "no rows".to_owned(),
        };
        f.write_str(format!("{what} {}", names(self.holds.columns())).trim_end())?;
        self.id.iter().try_for_each(|&id| write!(f, "; ids from {}", names(&[id])))?;
        if self.payloads.is_empty() { Ok(()) } else { write!(f, "; payloads from {}", names(&self.payloads)) }
    }
}

/// Names in quotes, without the middle of a long list.
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |name: &str| format!("{:?}", name.chars().take(60).collect::<String>());
    let mut names: Vec<String> = names.into_iter().map(|name| quote(name.as_ref())).collect();
    if names.len() > 16 {
        names.splice(8..names.len() - 4, ["...".to_owned()]);
    }
    names.join(", ")
}

struct Table<'a>(&'a [Field], &'a Columns);

impl Table<'_> {
    fn refuse(&self, problem: impl fmt::Display) -> Error {
        Error::Input(format!("{problem}. The columns are {}", listed(self.0.iter().map(|field| &field.name))))
    }

    fn only(&self, among: &[usize], is: impl Fn(&Field) -> bool) -> Option<usize> {
        let mut found = among.iter().copied().filter(|&column| is(&self.0[column]));
        found.next().filter(|_| found.next().is_none())
    }

    fn find(&self, name: &str) -> Result<usize> {
        let all: Vec<usize> = (0..self.0.len()).collect();
        let exact = self.0.iter().position(|field| field.name == name);
        let found = exact.or_else(|| self.only(&all, |field| field.name.eq_ignore_ascii_case(name.trim())));
        found.ok_or_else(|| self.refuse(format_args!("there is no column {name:?}")))
    }

    fn with_role(&self, role: &str) -> Option<usize> {
        self.0.iter().position(|field| field.role.as_deref() == Some(role))
    }

    fn likely_id(&self) -> Option<usize> {
        self.with_role("id").or_else(|| self.find("id").ok())
    }

    fn vector_in(&self, names: &str) -> Result<Holds> {
        if let Ok(column) = self.find(names) {
            let is_number = matches!(self.0[column].shape, Shape::Integer | Shape::Float);
            return Ok(match self.1.kind {
                Some(Kind::Bits) => Holds::Bits(column),
                _ if is_number => Holds::Dimensions(vec![column]),
                _ => Holds::Vectors(column),
            });
        }
        let mut columns = Vec::new();
        for part in names.split(',') {
            let (first, last) = part.split_once("..").unwrap_or((part, part));
            let range = self.find(first)?..=self.find(last)?;
            ensure!(!range.is_empty(), "the column {first:?} comes after {last:?}");
            columns.extend(range);
        }
        Ok(Holds::Dimensions(columns))
    }

    fn likely_rows(&self, id: Option<usize>, payloads: &[usize], kind: Option<Kind>) -> Result<Holds> {
        let marked = [
            ("vector", Holds::Vectors as fn(_) -> _),
            ("bits", Holds::Bits),
            ("text", Holds::Texts),
            ("set", Holds::Sets),
        ];
        let mut marked = marked.into_iter().filter_map(|(role, holds)| self.with_role(role).map(holds));
        if let Some(holds) = marked.find(|holds| kind.is_none_or(|kind| kind == holds.kind())) {
            return Ok(holds);
        }
        let all = (0..self.0.len()).filter(|&column| Some(column) != id && !self.0[column].is_row_number());
        let all: Vec<usize> = all.collect();
        let is_label =
            |field: &Field| field.is_label || self.1.partition_keys.iter().any(|(key, _)| *key == field.name);
        let open = all.iter().copied().filter(|column| !payloads.contains(column) && !is_label(&self.0[*column]));
        let (resorts, free): (Vec<usize>, Vec<usize>) = open.partition(|&column| self.0[column].is_last_resort());
        let ordinary: Vec<usize> = all.iter().copied().filter(|&column| self.0[column].parent.is_none()).collect();
        let has = |shape| free.iter().any(|&column| self.0[column].shape == shape);
        // A column may be both the text and a payload, if there is no other.
        let documents = || [&free, &ordinary].into_iter().find_map(|among| self.likely_documents(among));
        let is_list = |field: &Field| matches!(field.shape, Shape::FloatList | Shape::IntegerList);
        let named = self.only(&resorts, |field| is_list(field) && field.has_name_of_vectors());
        let vectors = || {
            let is_named = |&column: &usize| self.0[column].has_name_of_vectors();
            let has_rival = has(Shape::FloatList) || free.iter().any(is_named);
            let other = || self.only(&resorts, is_list).filter(|_| !has_rival && !has(Shape::IntegerList));
            let first = named.filter(|_| !has_rival).map(Holds::Vectors);
            first.or_else(|| self.likely_vectors(&free, &resorts)).or_else(|| other().map(Holds::Vectors))
        };
        let (found, what, options) = match kind {
            Some(Kind::Bits) => (self.likely_bits(&[&free[..], &resorts].concat()), "bit strings", "--vector-column"),
            Some(Kind::Vectors) => (vectors(), "vectors", "--vector-column, as NAME, A,B,C or FIRST..LAST"),
            Some(Kind::Documents) => (documents(), "texts or sets", "--text-column or --set-column"),
            None => {
                let has_vectors = has(Shape::FloatList) || named.is_some() || self.series(&free).is_some();
                // Lists of integers may be vectors as well as sets, and only the metric can tell.
                let is_sure = |field: &Field| field.shape != Shape::IntegerList || field.name == "set";
                let found = documents().filter(|holds| !has_vectors && is_sure(&self.0[holds.columns()[0]]));
                (found.or_else(vectors), "rows", "--vector-column, --text-column or --set-column")
            }
        };
        found.ok_or_else(|| self.refuse(format_args!("it is not clear where the {what} are; say so with {options}")))
    }

    /// Any integer and many a text could be a fingerprint, so those need a name that says so, or to be alone.
    fn likely_bits(&self, free: &[usize]) -> Option<Holds> {
        let is_likely = |field: &Field| {
            let name = field.name.to_ascii_lowercase();
            ["hash", "fingerprint", "bits", "vector", "embedding"].iter().any(|end| name.ends_with(end))
                || matches!(field.shape, Shape::Bytes | Shape::IntegerList)
        };
        let column = self.only(free, is_likely).or_else(|| self.only(free, |_| true));
        column.map(Holds::Bits).or_else(|| self.series(free).map(Holds::Dimensions))
    }

    fn likely_vectors(&self, free: &[usize], resorts: &[usize]) -> Option<Holds> {
        let is_list = |field: &Field| matches!(field.shape, Shape::FloatList | Shape::IntegerList);
        if free.iter().any(|&column| is_list(&self.0[column])) {
            let named = self.only(free, |field| is_list(field) && field.name == "vector");
            let floats = || self.only(free, |field| field.shape == Shape::FloatList);
            return named.or_else(|| self.only(free, is_list)).or_else(floats).map(Holds::Vectors);
        }
        // Among columns of any name, one of whole numbers may be an id or a label, and one of text a dimension with a
        // flaw in it.
        let are_floats =
            !free.is_empty() && resorts.is_empty() && free.iter().all(|&column| self.0[column].shape == Shape::Float);
        let across = self.series(free).or_else(|| are_floats.then(|| free.to_vec())).map(Holds::Dimensions);
        self.only(free, Field::has_name_of_vectors).filter(|_| across.is_none()).map(Holds::Vectors).or(across)
    }

    /// The columns that are numbered under one name, as `x0`, `x1`, `x2` are, if only one such run holds numbers.
    fn series(&self, free: &[usize]) -> Option<Vec<usize>> {
        let mut runs: HashMap<&str, Vec<(u64, usize)>> = HashMap::new();
        for &column in free {
            let name = &self.0[column].name;
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
            if let Ok(number) = name[stem.len()..].parse() {
                runs.entry(stem).or_default().push((number, column));
            }
        }
        let is_number = |&(_, column): &(u64, usize)| matches!(self.0[column].shape, Shape::Integer | Shape::Float);
        let mut runs = runs.into_values().filter(|run| run.len() > 1 && run.iter().any(is_number));
        let mut run = runs.next().filter(|_| runs.next().is_none())?;
        // Some tools sort x10 before x2.
        run.sort_unstable();
        Some(run.into_iter().map(|(_, column)| column).collect())
    }

    fn likely_documents(&self, free: &[usize]) -> Option<Holds> {
        let is_set = |field: &Field| matches!(field.shape, Shape::TextList | Shape::IntegerList) && !field.is_doubtful;
        if let Some(column) = self.only(free, |field| field.name.eq_ignore_ascii_case("text")) {
            return Some(Holds::Texts(column));
        }
        if let Some(column) =
            self.only(free, |field| field.name == "set" && (is_set(field) || field.shape == Shape::Other))
        {
            return Some(Holds::Sets(column));
        }
        let column = self.only(free, |field| field.shape == Shape::Text || is_set(field))?;
        Some(if is_set(&self.0[column]) { Holds::Sets(column) } else { Holds::Texts(column) })
    }
}
