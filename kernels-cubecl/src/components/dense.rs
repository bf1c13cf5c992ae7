//! Labels a whole array: cut it into segments, join them, number the roots, and paint the voxels.

use cubecl::{prelude::*, std::FastDivmod};

use super::{
    Components, Connectivity,
    forest::{Forest, interleave},
    segments::{Segments, SegmentsLaunch, cut, join},
};
use crate::{
    DeviceArray, Result, Scratch, Selection,
    math::bits::{RankedBits, count_below, low_bits, mask_words, pop_lowest},
    memory::{Needs, U32},
    scan::{rank_bits, status_words},
    selection::SelectorPlan,
    walk::{RowPieces, items, spread, vector_size},
};

/// How an array is cut into connected components: which voxels are foreground, and which are
/// neighbours.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Labelling {
    connectivity: Connectivity,
    selection: Selection,
    is_multi_label: bool,
}

impl Labelling {
    /// A labelling that joins all neighbours that are not zero.
    pub fn new(connectivity: Connectivity) -> Self {
        Self { connectivity, selection: Selection::NonZero, is_multi_label: false }
    }

    /// Takes the selected voxels for foreground, in place of those that are not zero.
    pub fn selection(self, selection: Selection) -> Self {
        Self { selection, ..self }
    }

    /// Takes the voxels that equal `nodata` for background. See [`Selection::without`].
    pub fn without(self, nodata: i64) -> Self {
        self.selection(self.selection.without(nodata))
    }

    /// Joins neighbours only if their values are equal.
    pub fn multi_label(self, is_multi_label: bool) -> Self {
        Self { is_multi_label, ..self }
    }

    /// The bytes of scratch that [`launch`](Self::launch) needs for `len` voxels: 4.5 for each.
    pub fn scratch_bytes(len: usize) -> usize {
        needs(len).bytes()
    }

    /// Labels each channel of each sample on its own, with a scratch that it allocates.
    ///
    /// # Errors
    ///
    /// If the selection does not suit the type of `values`.
    pub fn launch_alone(self, values: &DeviceArray) -> Result<Components> {
        self.launch(values, &mut Scratch::new(values.client(), Self::scratch_bytes(values.len()))?)
    }

    /// Labels each channel of each sample on its own.
    ///
    /// # Errors
    ///
    /// If the selection does not suit the type of `values`, or the scratch is too small.
    pub fn launch(self, values: &DeviceArray, scratch: &mut Scratch) -> Result<Components> {
        let (client, shape, len) = (values.client(), values.shape(), values.len());
        let SelectorPlan { arg: selector, width } = self.selection.plan(values)?;
        let [voxels, starts, roots, ranks, parents] = scratch.split(client, needs(len))?;
        let channels = shape[0].saturating_mul(shape[1]);
        let components = Components {
            labels: DeviceArray::empty(client, U32, shape)?,
            offsets: DeviceArray::list(client, channels.saturating_add(1))?,
            grid: None,
        };
        let segments = || SegmentsLaunch::new(voxels.arg(), starts.arg());
        let (words, groups) = (voxels.len() as u32, (parents.len() / 32) as u32);
        let (cubes, units) = spread(client, voxels.len());

        // SAFETY: the masks and ranks have `words` each, which reach past the last voxel. Only a
        // word with a voxel has segments, and it has room for 32 parents. Rows are joined only to
        // rows of their own channel.
        unsafe {
            cut::launch_unchecked(
                client,
                cubes.clone(),
                units,
                width,
                values.arg(),
                selector,
                segments(),
                Forest::interleaved(&parents),
                words,
                shape[4] as u32,
                self.is_multi_label,
                values.element(),
            );
            join::launch_unchecked(
                client,
                spread(client, RowPieces::count(shape)).0,
                units,
                values.arg(),
                segments(),
                Forest::interleaved(&parents),
                RowPieces::arg(shape),
                self.connectivity.reach(),
                self.is_multi_label,
                values.element(),
            );
            let forest = Forest::interleaved(&parents);
            flatten::launch_unchecked(
                client,
                cubes.clone(),
                units,
                starts.arg(),
                forest,
                roots.arg(),
                words,
            );
            let (roots, _) = rank_bits(&roots, &ranks, scratch)?;
            number::launch_unchecked(
                client,
                cubes,
                units,
                starts.arg(),
                roots(),
                parents.arg(),
                components.offsets.arg(),
                LabelSizesLaunch::new(
                    words,
                    groups,
                    channels as u32,
                    (len / channels.max(1)) as u32,
                    components.channel_len(),
                ),
            );
            let width = vector_size(client, 0);
            paint::launch_unchecked(
                client,
                spread(client, len / width).0,
                units,
                width,
                segments(),
                parents.arg(),
                components.labels.arg(),
                len as u32,
                groups,
            );
        }
        Ok(components)
    }
}

fn needs(len: usize) -> Needs<5> {
    let words = mask_words(len);
    Needs {
        status_words: status_words(words),
        lists: [words, words, words, words, len.div_ceil(32).saturating_mul(32)],
    }
}

#[derive(CubeType, CubeLaunch)]
struct LabelSizes {
    words: u32,
    groups: u32,
    channels: u32,
    channel_len: u32,
    by_channel: FastDivmod<u32>,
}

#[cube(launch_unchecked)]
fn flatten(starts: &[u32], forest: &Forest, roots: &mut [u32], words: u32) {
    for word in items(words) {
        roots[word as usize] = forest.flatten(word, starts[word as usize].count_ones());
    }
}

/// Replaces each segment's root with its id.
#[cube(launch_unchecked)]
fn number(
    starts: &[u32],
    roots: &RankedBits,
    ids: &mut [u32],
    offsets: &mut [u32],
    sizes: LabelSizes,
) {
    for word in items(sizes.words) {
        let mut pending = starts[word as usize];
        for node in 32 * word..32 * word + pending.count_ones() {
            let channel = sizes.by_channel.div(32 * word + pop_lowest(&mut pending));
            let earlier = components_before(starts, roots, channel * sizes.channel_len);
            let root = ids[interleave(node, sizes.groups)];
            ids[interleave(node, sizes.groups)] = roots.rank(root / 32, root % 32) - earlier + 1;
        }
    }
    for channel in items(sizes.channels + 1) {
        offsets[channel as usize] = components_before(starts, roots, channel * sizes.channel_len);
    }
}

#[cube]
fn components_before(starts: &[u32], roots: &RankedBits, voxel: u32) -> u32 {
    roots.rank(voxel / 32, count_below(starts[(voxel / 32) as usize], voxel % 32))
}

#[cube(launch_unchecked)]
fn paint<N: Size>(segments: &Segments, ids: &[u32], labels: &mut [u32], len: u32, groups: u32) {
    let width = N::value();
    let step = comptime!(width as u32);
    for vector in items(len / step) {
        let first = vector * step;
        let set = (segments.voxels[(first / 32) as usize] >> (first % 32)) & low_bits(step);
        let mut painted = Vector::<u32, N>::new(0u32);
        if set != 0 {
            #[unroll]
            for lane in 0..width {
                let bit = comptime!(lane as u32);
                // A clear lane reads the id of a set one, which spares a branch.
                let is_set = (set >> bit) & 1 != 0;
                let voxel = first + select(is_set, bit, set.trailing_zeros());
                painted
                    .insert(lane, select(is_set, ids[interleave(segments.node(voxel), groups)], 0));
            }
        }
        labels.as_vectorized_mut().with_vector_size_mut::<N>()[vector as usize] = painted;
    }
    for rest in items(len % step) {
        let voxel = len - 1 - rest;
        let mut id = 0u32;
        if (segments.voxels[(voxel / 32) as usize] >> (voxel % 32)) & 1 != 0 {
            id = ids[interleave(segments.node(voxel), groups)];
        }
        labels[voxel as usize] = id;
    }
}
