//! Arrow's C stream interface, a column at a time.
//!
//! The library's own importer takes all of a table or nothing, so one column of a type that it does not know, such as
//! the 128-bit integers of polars, would stop a build that has no use for it.

#![allow(unsafe_code, reason = "the interface hands over C pointers")]

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use lshdb::table::UNREADABLE_KEY;
use lshdb::table::arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use lshdb::table::arrow_array::ffi_stream::FFI_ArrowArrayStream;
use lshdb::table::arrow_array::{RecordBatch, RecordBatchOptions, StructArray};
use lshdb::table::arrow_schema::{DataType, Field, Schema, SchemaRef};
use lshdb::{Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::OrRaise;

pub struct Stream {
    raw: FFI_ArrowArrayStream,
    /// Of all columns.
    pub schema: Schema,
    /// The columns that are read.
    columns: Vec<usize>,
    projected: SchemaRef,
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Input(format!("the table cannot be read: {error}"))
}

/// Turns the status of a call on the stream into its error.
fn check(raw: &mut FFI_ArrowArrayStream, status: i32) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the callback is this stream's, and the last call on it failed. The text lives until the next call.
    let text = raw.get_last_error().and_then(|last_error| unsafe {
        let text = last_error(raw);
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    });
    Err(unreadable(text.unwrap_or_else(|| format!("error {status}"))))
}

impl Stream {
    /// No column is read until some are selected.
    pub fn open(table: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name owns a valid `ArrowArrayStream`, and lives until this returns. `from_raw` moves
        // the stream out and marks the original as released, which is how the interface passes ownership.
        let mut raw = unsafe { FFI_ArrowArrayStream::from_raw(stream.as_ptr().cast()) };
        let schema = schema_of(&mut raw).or_raise()?;
        Ok(Stream { raw, schema, columns: Vec::new(), projected: Arc::new(Schema::empty()) })
    }

    /// Reads these columns from now on, and returns a batch of them without rows.
    pub fn select(&mut self, columns: Vec<usize>) -> Result<RecordBatch> {
        let projected = self.schema.project(&columns).map_err(unreadable)?;
        projected.fields().iter().try_for_each(|field| lshdb::table::check_readable(field))?;
        (self.columns, self.projected) = (columns, Arc::new(projected));
        Ok(RecordBatch::new_empty(self.projected.clone()))
    }

    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        let get_next = self.raw.get_next().ok_or_else(|| unreadable("its stream gives no batches"))?;
        let mut whole = FFI_ArrowArray::empty();
        // SAFETY: the callback is this stream's, which has not been released.
        let status = unsafe { get_next(&mut self.raw, &mut whole) };
        check(&mut self.raw, status)?;
        if whole.is_released() {
            return Ok(None);
        }
        if whole.num_children() != self.schema.fields().len() {
            return Err(unreadable("a batch has other columns than its schema"));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(whole.len()));
        let row_type = DataType::Struct(self.projected.fields().clone());
        let view = View::of_columns(whole, &self.schema, &self.columns);
        // SAFETY: the view holds the columns of this type as the producer made them.
        let data = unsafe { from_ffi_and_data_type(view, row_type) }.map_err(unreadable)?;
        let columns = StructArray::from(data).into_parts().1;
        RecordBatch::try_new_with_options(self.projected.clone(), columns, &options).map(Some).map_err(unreadable)
    }
}

fn schema_of(raw: &mut FFI_ArrowArrayStream) -> Result<Schema> {
    let get_schema = raw.get_schema().filter(|_| raw.release().is_some());
    let get_schema = get_schema.ok_or_else(|| unreadable("its stream has been read already"))?;
    let mut schema = FFI_ArrowSchema::empty();
    // SAFETY: the callback is this stream's, which has not been released.
    let status = unsafe { get_schema(raw, &mut schema) };
    check(raw, status)?;
    if schema.format() != "+s" {
        return Err(unreadable("it is a single column"));
    }
    let field = |column: &FFI_ArrowSchema| {
        Field::try_from(column).unwrap_or_else(|error| {
            let cause = (UNREADABLE_KEY.to_owned(), format!("its type cannot be read ({error})"));
            Field::new(column.name().unwrap_or_default(), DataType::Null, true).with_metadata([cause])
        })
    };
    Ok(Schema::new_with_metadata(
        schema.children().map(field).collect::<Vec<_>>(),
        schema.metadata().map_err(unreadable)?,
    ))
}

/// The interface's `ArrowArray`, whose members the library keeps to itself.
#[repr(C)]
#[derive(Clone, Copy)]
struct CArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const c_void,
    children: *mut *mut CArray,
    dictionary: *mut CArray,
    release: Option<unsafe extern "C" fn(*mut CArray)>,
    private_data: *mut c_void,
}

/// Owns a batch, and the descriptions of some of its columns. The data is not copied, and the batch is not changed.
struct View {
    _whole: Box<FFI_ArrowArray>,
    /// The members of each array, and the pointers to them. Both stay where they are on the heap.
    members: Vec<(Vec<CArray>, Vec<*mut CArray>)>,
}

impl View {
    fn of_columns(whole: FFI_ArrowArray, schema: &Schema, columns: &[usize]) -> FFI_ArrowArray {
        unsafe extern "C" fn release(array: *mut CArray) {
            // SAFETY: this is called once, on the array that was given a boxed view below.
            unsafe {
                drop(Box::from_raw((*array).private_data.cast::<View>()));
                (*array).release = None;
            }
        }
        let whole = Box::new(whole);
        // SAFETY: both types are the interface's struct. The view keeps all that the copy points to.
        let original = unsafe { *std::ptr::from_ref(&*whole).cast::<CArray>() };
        let mut view = Box::new(View { _whole: whole, members: Vec::new() });
        let array =
            view.with_members(original, columns.iter().map(|&column| (column, schema.field(column).data_type())));
        let mut array = CArray { release: Some(release), private_data: Box::into_raw(view).cast(), ..array };
        // SAFETY: the array is valid, and is not used again.
        unsafe { FFI_ArrowArray::from_raw((&raw mut array).cast()) }
    }

    fn with_members<'a>(&mut self, array: CArray, members: impl Iterator<Item = (usize, &'a DataType)>) -> CArray {
        let members = members.filter(|&(member, _)| (member as i64) < array.n_children);
        // SAFETY: a valid array points to `n_children` valid arrays.
        let members = members.map(|(member, found)| self.copy(unsafe { **array.children.add(member) }, found));
        let mut members: Vec<CArray> = members.collect();
        let mut pointers: Vec<*mut CArray> = members.iter_mut().map(std::ptr::from_mut).collect();
        let copy = CArray { n_children: members.len() as i64, children: pointers.as_mut_ptr(), ..array };
        self.members.push((members, pointers));
        copy
    }

    fn copy(&mut self, array: CArray, found: &DataType) -> CArray {
        use DataType::*;
        let members = match found {
            // polars gives such an array a buffer, which the interface does not allow.
            Null => return CArray { n_buffers: 0, ..array },
            Struct(members) => &members[..],
            List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => std::slice::from_ref(item),
            _ => return array,
        };
        self.with_members(array, members.iter().map(|member| member.data_type()).enumerate())
    }
}
