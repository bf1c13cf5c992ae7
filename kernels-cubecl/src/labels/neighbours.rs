use cubecl::prelude::*;

use crate::{
    DeviceArray, Result, Table,
    memory::{
        U8,
        table::{Records, id_at, id_words, record_of},
    },
    walk::{Access, Rows, Walk, WalkPlan},
};

// A record is the ignored id, whether there is one, and then the ZYX offsets.
const IGNORES: usize = 2;
const OFFSETS: usize = 3;

/// What [`Neighbours`] finds out about a voxel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Relation {
    /// For each offset, in a channel of its own: whether both voxels have one id, and that is not 0.
    SameObject,
    /// Whether the voxel at any of the offsets has another id.
    AnyDiffers,
}

/// Compares each voxel's id with the ids at some offsets from it.
#[derive(Clone, Debug)]
pub struct Neighbours {
    relation: Relation,
    offsets: usize,
    records: Records,
}

impl Neighbours {
    /// The `offsets` are ZYX. `ignored` has each sample's id that stands for "no label", if it has
    /// one.
    pub fn new(
        table: &Table,
        relation: Relation,
        offsets: &[[i32; 3]],
        ignored: &[Option<i64>],
    ) -> Self {
        let records = table.records(&Vec::from_iter(ignored.iter().map(Some)), |id| {
            let offsets = offsets.as_flattened().iter().map(|offset| offset.cast_unsigned());
            id_words(id.unwrap_or(0)).into_iter().chain([id.is_some().into()]).chain(offsets)
        });
        Self { relation, offsets: offsets.len(), records }
    }

    /// How many channels the results have for each channel of the ids.
    pub fn channels(&self) -> usize {
        match self.relation {
            Relation::SameObject => self.offsets,
            Relation::AnyDiffers => 1,
        }
    }

    /// Two `u8` masks: where the relation holds, and where that is valid.
    ///
    /// A pair of voxels is valid if both lie in the array and neither has the ignored id. The first
    /// mask counts only valid pairs, and the second is 1 where all of a voxel's pairs are valid.
    ///
    /// # Errors
    ///
    /// If the ignored ids are for another number of samples.
    pub fn launch(&self, ids: &DeviceArray) -> Result<[DeviceArray; 2]> {
        let (client, [samples, channels, depth, height, width]) = (ids.client(), ids.shape());
        let shape = [samples, channels.saturating_mul(self.channels()), depth, height, width];
        let words = self.records.arg(client, samples)?;
        let holds = DeviceArray::empty(client, U8, shape)?;
        let valid = holds.empty_like()?;
        if holds.is_empty() {
            return Ok([holds, valid]);
        }
        let walk = WalkPlan::new(client, Access::Stream, holds.len() / width, width);
        // SAFETY: the walk covers both masks, a record has all the offsets, and a neighbour is read
        // only if it lies in its channel.
        unsafe {
            compare::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                ids.arg(),
                holds.arg(),
                valid.arg(),
                words,
                self.records.start,
                self.offsets as u32,
                Rows::arg(shape),
                [depth, height, width].into_iter().map(|length| length as u32).collect(),
                walk.arg(),
                self.relation,
                ids.element(),
            );
        }
        Ok([holds, valid])
    }
}

#[cube(launch_unchecked)]
fn compare<T: Numeric>(
    ids: &[T],
    holds: &mut [u8],
    valid: &mut [u8],
    words: &[u32],
    records: u32,
    offsets: u32,
    rows: Rows,
    lengths: Sequence<u32>,
    walk: Walk,
    #[comptime] relation: Relation,
    #[define(T)] _element: ElemType,
) {
    let (depth, height, width) = (lengths[0usize], lengths[1usize], lengths[2usize]);
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        let record = record_of(words, records, row.sample);
        let (ignored, ignores) = (T::cast_from(id_at(words, record)), words[record + IGNORES] != 0);
        let mut channel = row.channel;
        let mut first = 0u32;
        let mut end = offsets;
        if comptime!(relation == Relation::SameObject) {
            channel = row.channel / offsets;
            first = row.channel % offsets;
            end = first + 1;
        }
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let at = ((channel * depth + row.z) * height + row.y) * width + x;
            let own = ids[at as usize];
            let mut any_holds = false;
            let mut all_valid = true;
            for number in first..end {
                // Before the start of an axis, the sum wraps around to beyond its end.
                let offset = record + OFFSETS + 3 * number as usize;
                let other_z = row.z + words[offset];
                let other_y = row.y + words[offset + 1];
                let other_x = x + words[offset + 2];
                let is_inside = other_z < depth && other_y < height && other_x < width;
                let other_at = ((channel * depth + other_z) * height + other_y) * width + other_x;
                let other = ids[select(is_inside, other_at, at) as usize];
                let is_valid = is_inside && !(ignores && (own == ignored || other == ignored));
                let is_related = if comptime!(relation == Relation::SameObject) {
                    own == other && own != T::from_int(0)
                } else {
                    own != other
                };
                any_holds = any_holds || (is_valid && is_related);
                all_valid = all_valid && is_valid;
            }
            holds[(run.offset + x) as usize] = u8::cast_from(any_holds);
            valid[(run.offset + x) as usize] = u8::cast_from(all_valid);
        }
    }
}
