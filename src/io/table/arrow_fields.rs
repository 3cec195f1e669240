//! An Arrow schema as the columns that there are to choose from.

use arrow_schema::{DataType, Schema};

use super::choice::{Field, Shape};
use super::pandas::{self, RangeIndex};
use super::{JSON_TYPE, ROLE_KEY, UNREADABLE_KEY};
use crate::types::{Error, Result};

/// Where a column's values are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// In the batch's column `root`, and there down a path of struct members.
    Stored {
        root: usize,
        members: Vec<usize>,
    },
    RangeIndex,
}

impl Place {
    pub fn stored(&self) -> Option<(usize, &[usize])> {
        if let Place::Stored { root, members } = self { Some((*root, members)) } else { None }
    }
}

/// The table's own columns in their order, then the members of its structs, and then its range index.
pub fn describe(schema: &Schema, range: Option<&RangeIndex>) -> (Vec<Field>, Vec<Place>) {
    let labels = pandas::index_columns(schema);
    let (mut fields, mut places, mut types) = (Vec::new(), Vec::new(), Vec::new());
    for (root, own) in schema.fields().iter().enumerate() {
        let role = own.metadata().get(ROLE_KEY).cloned();
        fields.push(Field { role, is_label: labels.contains(own.name()), ..field(own.name().clone(), own) });
        places.push(Place::Stored { root, members: Vec::new() });
        types.push(own.data_type());
    }
    let mut parent = 0;
    while let Some(&found) = types.get(parent) {
        if let (DataType::Struct(inner), Place::Stored { root, members }) = (found, places[parent].clone())
            && !is_spark_vector(found)
        {
            for (member, own) in inner.iter().enumerate() {
                let name = format!("{}.{}", fields[parent].name, own.name());
                // A column whose own name has the dot comes first.
                if schema.fields().iter().all(|other| *other.name() != name) {
                    fields.push(Field { parent: Some(parent), ..field(name, own) });
                    places.push(Place::Stored { root, members: [&members[..], &[member]].concat() });
                    types.push(own.data_type());
                }
            }
        }
        parent += 1;
    }
    if let Some(range) = range {
        fields.push(Field { is_label: true, ..Field::new(&range.name, Shape::Integer) });
        places.push(Place::RangeIndex);
    }
    (fields, places)
}

/// Refuses a column that is marked with [`UNREADABLE_KEY`], or whose values would lose their meaning.
pub fn check_readable(field: &arrow_schema::Field) -> Result<()> {
    let refuse = |cause| Err(Error::Input(format!("column {:?}: {cause}; convert it, or leave it out", field.name())));
    let is_period = field.extension_type_name() == Some("pandas.period");
    let period = is_period.then_some("the periods of pandas would be stored as bare counts");
    field.metadata().get(UNREADABLE_KEY).map(String::as_str).or(period).map_or(Ok(()), refuse)
}

fn field(name: String, own: &arrow_schema::Field) -> Field {
    if own.extension_type_name() == Some(JSON_TYPE) {
        return Field::new(name, Shape::Other);
    }
    let doubtful = item_type(own.data_type()).and_then(|item| match (item, shape_of(item)) {
        (_, shape @ (Shape::FloatList | Shape::IntegerList)) => Some(shape),
        (DataType::Boolean, _) => Some(Shape::IntegerList),
        _ => item.is_decimal().then_some(Shape::FloatList),
    });
    Field { is_doubtful: doubtful.is_some(), ..Field::new(name, doubtful.unwrap_or(shape_of(own.data_type()))) }
}

/// The type of a list's items.
pub fn item_type(found: &DataType) -> Option<&DataType> {
    use DataType::*;
    match found {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            Some(item.data_type())
        }
        _ => None,
    }
}

fn shape_of(found: &DataType) -> Shape {
    use DataType::*;
    match found {
        _ if found.is_integer() => Shape::Integer,
        _ if found.is_floating() => Shape::Float,
        _ if is_spark_vector(found) => Shape::FloatList,
        Utf8 | LargeUtf8 | Utf8View => Shape::Text,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Shape::Bytes,
        Dictionary(_, values) => shape_of(values),
        _ => match item_type(found).map(shape_of) {
            Some(Shape::Integer) => Shape::IntegerList,
            Some(Shape::Float) => Shape::FloatList,
            Some(Shape::Text) => Shape::TextList,
            _ => Shape::Other,
        },
    }
}

/// Whether this is how Spark stores its `VectorUDT`.
pub fn is_spark_vector(found: &DataType) -> bool {
    let DataType::Struct(members) = found else { return false };
    members.iter().map(|member| member.name()).eq(["type", "size", "indices", "values"])
}
