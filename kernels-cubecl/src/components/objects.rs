//! Components of equal values: the value that each has, and the objects that those of one value
//! form.

use std::collections::BTreeMap;

use cubecl::prelude::*;

use super::{Components, Connectivity, Labelling, Region};
use crate::{
    DeviceArray, Error, Rank, Result,
    labels::exceed_bits,
    memory::F64,
    walk::{items, spread},
};

/// A list is `f64`, which holds whole numbers up to 2 to this power.
const EXACT_BITS: u32 = f64::MANTISSA_DIGITS;

impl Components {
    /// The value that each of the first `count` components has in `source`, in that array's type.
    /// The channels' components follow one another.
    ///
    /// It is for a dense labelling with [`multi_label`](Labelling::multi_label).
    ///
    /// # Errors
    ///
    /// If `source` has another shape than the labels.
    pub fn source_values(&self, source: &DeviceArray, count: usize) -> Result<DeviceArray> {
        source.expect_shape("the source of components", self.labels.shape())?;
        source.expect_on("the source of components", self.labels.client())?;
        let (client, element) = (source.client(), source.element());
        let values = DeviceArray::empty(client, element, [1, 1, 1, 1, count])?;
        let (cubes, units) = spread(client, source.len());
        // SAFETY: each voxel has a label and its channel an offset. A value's index is checked.
        unsafe {
            copy_values::launch_unchecked(
                client,
                cubes,
                units,
                source.arg(),
                self.labels.arg(),
                self.offsets.arg(),
                values.arg(),
                self.channel_len(),
                element,
            );
        }
        Ok(values)
    }
}

/// All voxels of a component write the same value.
#[cube(launch_unchecked)]
fn copy_values<T: Numeric>(
    source: &[T],
    labels: &[u32],
    offsets: &[u32],
    values: &mut [T],
    channel_len: u32,
    #[define(T)] _element: ElemType,
) {
    for at in items(source.len() as u32) {
        let label = labels[at as usize];
        let number = (offsets[(at / channel_len) as usize] + label - 1) as usize;
        if label != 0 && number < values.len() {
            values[number] = source[at as usize];
        }
    }
}

/// A [list](crate::features) with a row for each id of an integer array but 0, whether or not its
/// voxels are connected. It waits for the device.
///
/// The columns are those of [`list_regions`](super::list_regions).
///
/// # Errors
///
/// If an id is past ±2^53, which the list's `f64` would round, or the device has failed.
pub fn list_objects(ids: &DeviceArray, rank: Rank) -> Result<DeviceArray> {
    if exceed_bits(ids, EXACT_BITS)? {
        return Err(Error::Limit(format!(
            "an id is past 2^{EXACT_BITS}, which a list would round"
        )));
    }
    let parts = Labelling::new(Connectivity::Corners).multi_label(true).launch_alone(ids)?;
    let count = parts.read_counts()?.iter().sum();
    let (values, size) = (parts.source_values(ids, count)?.download()?, ids.element().size());
    let is_signed = matches!(ids.element(), ElemType::Int(_));
    let mut values = values.chunks(size).map(|bytes| {
        let mut word = [0; 8];
        word[8 - size..].copy_from_slice(bytes);
        let (top, unused) = (u64::from_le_bytes(word), 64 - 8 * size);
        if is_signed { top.cast_signed() >> unused } else { (top >> unused).cast_signed() }
    });

    // The voxels were measured on the device. Only the rows of an id's parts are joined here.
    let mut objects = BTreeMap::<(usize, i64), Region>::new();
    for (channel, regions) in parts.measure(count)?.read()?.into_iter().enumerate() {
        for (part, id) in regions.into_iter().zip(&mut values) {
            objects
                .entry((channel, id))
                .and_modify(|whole| *whole = whole.joined(part))
                .or_insert(part);
        }
    }
    let (axes, channels) = (3 - rank.get().., ids.shape()[1]);
    let mut rows = Vec::new();
    for (&(channel, id), Region { size, start, end, centroid }) in &objects {
        rows.extend([
            (channel / channels) as f64,
            (channel % channels) as f64,
            id as f64,
            *size as f64,
        ]);
        rows.extend([start, end].into_iter().flat_map(|it| &it[axes.clone()]).map(|&at| at as f64));
        rows.extend(&centroid[axes.clone()]);
    }
    let shape = [1, 1, 1, objects.len(), 4 + 3 * rank.get()];
    DeviceArray::upload(ids.client(), F64, shape, bytemuck::cast_slice(&rows))
}

impl Region {
    fn joined(self, other: Self) -> Self {
        let size = self.size + other.size;
        let moment = |region: &Self, axis: usize| region.centroid[axis] * region.size as f64;
        Self {
            size,
            start: [0, 1, 2].map(|axis| self.start[axis].min(other.start[axis])),
            end: [0, 1, 2].map(|axis| self.end[axis].max(other.end[axis])),
            centroid: [0, 1, 2]
                .map(|axis| (moment(&self, axis) + moment(&other, axis)) / size as f64),
        }
    }
}
