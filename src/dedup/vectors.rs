//! The vectors that a join holds: in memory while they are few enough, and otherwise on the disk.

use crate::storage::Mapping;
use crate::storage::spill::{Room, Spill};
use crate::types::Result;

/// Takes vectors as they come.
pub struct VectorSpill {
    room: Room,
    in_memory: Vec<f32>,
    on_disk: Option<Spill>,
}

impl VectorSpill {
    /// The bytes of them that stay in a memory of this size.
    pub fn most_in_memory(memory: usize) -> usize {
        memory / 3
    }

    pub fn new(room: &Room) -> Self {
        VectorSpill { room: room.clone(), in_memory: Vec::new(), on_disk: None }
    }

    pub fn has_room_for(&self, values: &[f32]) -> bool {
        let bytes = size_of_val(&self.in_memory[..]) + size_of_val(values);
        self.on_disk.is_none() && bytes <= VectorSpill::most_in_memory(self.room.bytes())
    }

    /// Adds all of `values`, or none.
    pub fn append(&mut self, values: &[f32]) -> Result<()> {
        if self.has_room_for(values) {
            self.in_memory.extend_from_slice(values);
            return Ok(());
        }
        let on_disk = self.on_disk.get_or_insert_with(|| Spill::new(&self.room));
        on_disk.append(&self.in_memory[..])?;
        self.in_memory = Vec::new();
        on_disk.append(values)
    }

    /// `places` says where each row is among them, unless they are all rows.
    pub fn finish(self, places: Option<Vec<u32>>) -> Result<Vectors> {
        let on_disk = self.on_disk.filter(|_| self.in_memory.is_empty()).map(Spill::finish).transpose()?;
        Ok(Vectors { in_memory: self.in_memory, on_disk, places })
    }
}

pub struct Vectors {
    in_memory: Vec<f32>,
    on_disk: Option<Mapping>,
    places: Option<Vec<u32>>,
}

impl Vectors {
    #[inline]
    pub fn values(&self) -> &[f32] {
        self.on_disk.as_ref().map_or(&self.in_memory, Mapping::values)
    }

    /// A row that it has.
    #[inline]
    pub fn get(&self, row: u32, dim: usize) -> &[f32] {
        let place = self.places.as_ref().map_or(row, |places| places[row as usize]);
        &self.values()[place as usize * dim..][..dim]
    }
}
