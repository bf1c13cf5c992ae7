//! A pyramid's layout in memory, how it is built, and how it is walked.
//!
//! A node has five children, and holds the four sums that separate them. Three levels form a
//! *group* of 125 items, which one plane builds and whose sums count from the group's start. The
//! groups' totals, the *sideband*, are the items of the next stage.

use std::iter;

use cubecl::prelude::*;
use cubecl_environment::stream::StreamId;

use crate::{
    DeviceArray, Error, Result, Total,
    memory::saturate,
    walk::{items, plane, spread},
};

const GROUP_ITEMS: u32 = 125;
/// 1, 5 and 25 nodes, and one whose first word is the 0 before the first item.
const GROUP_WORDS: u32 = 128;

/// The number of groups in each stage, from the bottom up.
fn stages(items: usize) -> impl Iterator<Item = usize> {
    let groups = |items: usize| items.div_ceil(GROUP_ITEMS as usize).max(1);
    iter::successors(Some(groups(items)), move |&below| (below > 1).then(|| groups(below)))
}

/// A pyramid over counts.
#[derive(Clone, Debug)]
pub(crate) struct Pyramid {
    words: DeviceArray,
    /// Each stage's first word, from the top down.
    starts: Vec<u32>,
    /// The word that holds the total which kernels trust.
    root: u32,
    /// A copy of that word for callers, who can write it.
    pub total: Total,
    /// Any other stream could walk the pyramid before it is built, or after its scratch is reused.
    stream: StreamId,
}

impl Pyramid {
    /// The `u32`s that a pyramid over so many items takes.
    pub fn words(items: usize) -> usize {
        stages(items).sum::<usize>().saturating_mul(GROUP_WORDS as usize + 1)
    }

    /// Builds a pyramid in `words`. With `counts_bits`, an item counts as many as it has set bits.
    pub fn build(counts: &DeviceArray, counts_bits: bool, words: DeviceArray) -> Result<Self> {
        assert_eq!(words.len(), Self::words(counts.len()));
        let (client, total) = (counts.client(), Total::new(counts.client())?);
        let list = |start, len| words.slice(start..start + len);
        // Nodes grow from the front, which keeps them aligned, and sidebands from the back.
        let (mut front, mut back) = (0, words.len());
        let (mut below, mut starts) = (counts.clone(), Vec::new());
        for groups in stages(counts.len()) {
            back -= groups;
            let nodes = list(front, groups * GROUP_WORDS as usize);
            let sideband = list(back, groups);
            let (cubes, units) = spread(client, groups * plane::size_on(client) as usize);
            // SAFETY: each group has its nodes and its total, `total` has its word, and reads of items are checked.
            unsafe {
                build_stage::launch_unchecked(
                    client,
                    cubes,
                    units,
                    below.arg(),
                    below.len() as u32,
                    nodes.arg(),
                    sideband.arg(),
                    total.array().arg(),
                    groups as u32,
                    counts_bits && starts.is_empty(),
                );
            }
            starts.insert(0, front as u32);
            (front, below) = (front + nodes.len(), sideband);
        }
        Ok(Self { words, starts, root: back as u32, total, stream: StreamId::current() })
    }

    pub fn client(&self) -> &Client {
        self.words.client()
    }

    /// The pyramid as a kernel's argument, unless another thread has built it.
    pub fn arg(&self) -> Result<NodesLaunch> {
        if self.stream != StreamId::current() {
            return Err(Error::Mismatch(
                "only the thread that built a HistoPyramid can use it".into(),
            ));
        }
        Ok(NodesLaunch::new(self.words.arg(), self.root, self.starts.iter().copied().collect()))
    }
}

/// Where in its group the sum of the items before `item` is kept.
#[cube]
fn place_of(item: u32) -> u32 {
    let (fifth, twenty_fifth) = (item / 5, item / 25);
    let in_top = select(item == 0, 124, twenty_fifth - 1);
    let in_middle =
        select(fifth == 5 * twenty_fifth, in_top, 4 * (1 + twenty_fifth) + fifth % 5 - 1);
    select(item == 5 * fifth, in_middle, 4 * (6 + fifth) + item % 5 - 1)
}

#[cube(launch_unchecked)]
fn build_stage(
    counts: &[u32],
    len: u32,
    nodes: &mut [u32],
    sideband: &mut [u32],
    total: &mut [u32],
    groups: u32,
    #[comptime] counts_bits: bool,
) {
    let (unit, plane_size) = (plane::unit(), plane::size());
    for worker in items(groups * plane_size) {
        let group = worker / plane_size;
        let mut carry = 0u32;
        let mut own = 0u64;
        #[unroll(plane_size > 1)]
        for round in 0..comptime!(GROUP_ITEMS.div_ceil(plane_size)) {
            let item = round * plane_size + unit;
            let at = group * GROUP_ITEMS + item;
            let mut count = 0u32;
            if item < GROUP_ITEMS && at < len {
                count = counts[at as usize];
            }
            if counts_bits {
                count = count.count_ones();
            }
            own += count as u64;
            let before = plane::advance(&mut carry, count);
            if item < GROUP_ITEMS {
                nodes[(group * GROUP_WORDS + place_of(item)) as usize] = before;
            }
        }
        let sum = saturate(plane::sum(own));
        if unit == 0 {
            sideband[group as usize] = sum;
            if groups == 1 {
                total[0] = sum;
            }
        }
    }
}

/// The device's side of a [`Pyramid`]. If its total has overflowed, it must not be walked.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Nodes {
    words: Box<[u32]>,
    root: u32,
    starts: Sequence<u32>,
}

#[cube]
impl Nodes {
    pub fn total(&self) -> u32 {
        self.words[self.root as usize]
    }

    /// The item that emits output `key`, which is below the total, and which of its outputs that is.
    pub fn find(&self, key: u32) -> (u32, u32) {
        let nodes = self.words.as_vectorized().with_vector_size::<Const<4>>();
        let mut item = 0u32;
        let mut rest = key;
        #[unroll]
        for stage in 0..self.starts.len() {
            let group = (self.starts[stage] + item * GROUP_WORDS) / 4;
            let mut child = 0u32;
            let mut before = 0u32;
            #[unroll]
            for level in 0..3usize {
                let sums = nodes[(group + comptime!([0u32, 1, 6][level]) + child) as usize];
                child *= 5;
                #[unroll]
                for border in 0..4usize {
                    let sum = sums.extract(border);
                    child += u32::cast_from(sum <= rest);
                    before = select(sum <= rest, sum, before);
                }
            }
            item = item * GROUP_ITEMS + child;
            rest -= before;
        }
        (item, rest)
    }

    /// The outputs of all items before `item`, which must exist.
    pub fn before(&self, item: u32) -> u32 {
        let stages = self.starts.len();
        let mut sum = 0u32;
        let mut at = item;
        #[unroll]
        for stage in 0..stages {
            let (start, group) = (self.starts[comptime!(stages - 1 - stage)], at / GROUP_ITEMS);
            sum += self.words[(start + group * GROUP_WORDS + place_of(at % GROUP_ITEMS)) as usize];
            at = group;
        }
        sum
    }
}
