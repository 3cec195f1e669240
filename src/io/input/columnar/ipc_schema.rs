//! A schema as Arrow serialises it, in IPC files and in the metadata of Parquet files.

use arrow_ipc::Int;
use arrow_schema::{Field, Schema};

use crate::io::input::unreadable;
use crate::io::table::UNREADABLE_KEY;
use crate::types::{Result, ensure};

/// Finds the schema in a flatbuffer.
pub type Finder = for<'a> fn(&'a [u8]) -> Option<arrow_ipc::Schema<'a>>;

pub fn in_message(bytes: &[u8]) -> Option<arrow_ipc::Schema<'_>> {
    arrow_ipc::root_as_message(bytes).ok()?.header_as_schema()
}

pub fn in_footer(bytes: &[u8]) -> Option<arrow_ipc::Schema<'_>> {
    arrow_ipc::root_as_footer(bytes).ok()?.schema()
}

pub struct IpcSchema {
    pub schema: Schema,
    /// The ids of the dictionaries that each column needs.
    pub dictionaries: Vec<Vec<i64>>,
    pub is_little_endian: bool,
}

fn with_members(field: arrow_ipc::Field<'_>) -> Vec<arrow_ipc::Field<'_>> {
    field.children().into_iter().flatten().flat_map(with_members).chain([field]).collect()
}

/// polars writes integers of 128 bits, which Arrow does not define, and for which the library refuses the whole schema.
/// They are given a width that it knows, and their columns are marked so that they are never read.
pub fn parse(bytes: &[u8], find: Finder) -> Result<IpcSchema> {
    let damaged = || unreadable("it is truncated, damaged or not Arrow (it has no schema)");
    let found = find(bytes).ok_or_else(damaged)?;
    let (mut known, mut are_wide, mut dictionaries) = (bytes.to_vec(), Vec::new(), Vec::new());
    for members in found.fields().into_iter().flatten().map(with_members) {
        let wide: Vec<Int> =
            members.iter().filter_map(|field| field.type_as_int()).filter(|int| int.bitWidth() == 128).collect();
        for int in &wide {
            known[int._tab.loc() + usize::from(int._tab.vtable().get(Int::VT_BITWIDTH))] = 64;
        }
        are_wide.push(!wide.is_empty());
        dictionaries.push(members.iter().filter_map(|field| Some(field.dictionary()?.id())).collect());
    }
    let schema = arrow_ipc::convert::try_fb_to_schema(find(&known).ok_or_else(damaged)?).map_err(unreadable)?;
    ensure!(schema.fields().len() == are_wide.len(), "its schema is damaged");
    let mark = |(field, is_wide): (&Field, bool)| {
        let mut metadata = field.metadata().clone();
        if is_wide {
            metadata.insert(UNREADABLE_KEY, "integers of 128 bits cannot be read");
        }
        field.clone().with_metadata(metadata)
    };
    let fields: Vec<Field> = schema.fields().iter().map(AsRef::as_ref).zip(are_wide).map(mark).collect();
    let is_little_endian = found.endianness() == arrow_ipc::Endianness::Little;
    Ok(IpcSchema {
        schema: Schema::new_with_metadata(fields, schema.metadata().clone()),
        dictionaries,
        is_little_endian,
    })
}
