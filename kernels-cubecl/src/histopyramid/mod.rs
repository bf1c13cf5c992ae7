//! The 5-to-1 HistoPyramid (Dyken and Ziegler, 2010): a tree of sums, in which each output finds
//! the element that it comes from.
//!
//! Unlike a [`scan`](crate::scan), it gives the total before any output needs a place, and can
//! answer for a few outputs without listing the rest.

#![allow(missing_docs, reason = "CubeCL's macros add undocumented public items")]

mod nodes;

use std::marker::PhantomData;

use cubecl::prelude::*;
pub(crate) use nodes::{Nodes, Pyramid};

use crate::{
    DeviceArray, Error, Result, Scratch, Selection, Total,
    math::bits::{count_below, mask_words, nth_bit},
    memory::{Needs, U32, usable},
    walk::{items, spread},
};

/// The index that a [`HistoPyramid`] gives where there is no element.
pub const NONE: u32 = u32::MAX;

/// A tree of sums over the elements of an array, in C order, in which each element has some number
/// of *outputs*.
///
/// It lives in a [`Scratch`], and only the thread that built it can use it.
#[derive(Debug)]
pub struct HistoPyramid<'a> {
    pyramid: Pyramid,
    /// A selection's items are the words of this mask, so that its pyramid is 32 times smaller.
    mask: Option<DeviceArray>,
    len: usize,
    scratch: PhantomData<&'a mut Scratch>,
}

impl<'a> HistoPyramid<'a> {
    /// The bytes of scratch that [`of_selection`](Self::of_selection) needs for `len` elements.
    pub fn selection_scratch_bytes(len: usize) -> usize {
        selection_needs(len).bytes()
    }

    /// The bytes of scratch that [`of_counts`](Self::of_counts) needs for `len` elements.
    pub fn counts_scratch_bytes(len: usize) -> usize {
        counts_needs(len).bytes()
    }

    /// Builds a pyramid for compaction, in which each selected element has one output.
    ///
    /// # Errors
    ///
    /// If the selection does not suit the type of `values`, or the scratch is too small.
    pub fn of_selection(
        values: &DeviceArray,
        selection: Selection,
        scratch: &'a mut Scratch,
    ) -> Result<Self> {
        let [mask, words] = scratch.split(values.client(), selection_needs(values.len()))?;
        selection.pack(values, &mask)?;
        let pyramid = Pyramid::build(&mask, true, words)?;
        Ok(Self { pyramid, mask: Some(mask), len: values.len(), scratch: PhantomData })
    }

    /// Builds a pyramid for expansion, in which each element has as many outputs as its value says.
    ///
    /// # Errors
    ///
    /// If `counts` is not `u32`, or the scratch is too small.
    pub fn of_counts(counts: &DeviceArray, scratch: &'a mut Scratch) -> Result<Self> {
        counts.expect_u32("an expansion")?;
        let [words] = scratch.split(counts.client(), counts_needs(counts.len()))?;
        let pyramid = Pyramid::build(counts, false, words)?;
        Ok(Self { pyramid, mask: None, len: counts.len(), scratch: PhantomData })
    }

    /// The number of outputs.
    pub fn total(&self) -> Total {
        self.pyramid.total.clone()
    }

    /// Lists each output's element in `sources`, and in `ranks` which of that element's outputs it is.
    ///
    /// # Errors
    ///
    /// If the arrays are not distinct `u32` arrays of one shape, or another thread built the
    /// pyramid.
    pub fn emit(&self, sources: &DeviceArray, ranks: Option<&DeviceArray>) -> Result<Total> {
        let (client, capacity) = (sources.client(), sources.len());
        sources.expect_u32("an expansion")?;
        sources.expect_on("an expansion", self.pyramid.client())?;
        if let Some(ranks) = ranks {
            ranks.expect_exactly("an expansion", client, U32, sources.shape())?;
            ranks.expect_apart("an expansion", sources)?;
        }
        let (cubes, units) = spread(client, capacity);
        // SAFETY: only keys below the total are looked up, and only those below the capacity.
        unsafe {
            emit::launch_unchecked(
                client,
                cubes,
                units,
                self.arg()?,
                sources.arg(),
                ranks.map(DeviceArray::arg).into(),
                capacity as u32,
            );
        }
        Ok(self.pyramid.total.within(capacity))
    }

    /// The element of each output whose number is in `keys`, or [`NONE`] where there is no such
    /// output.
    ///
    /// # Errors
    ///
    /// If `keys` is not `u32`, or another thread built the pyramid.
    pub fn find(&self, keys: &DeviceArray) -> Result<DeviceArray> {
        keys.expect_u32("a search")?;
        keys.expect_on("a search", self.pyramid.client())?;
        let (client, found) = (keys.client(), keys.empty_like()?);
        let (cubes, units) = spread(client, keys.len());
        // SAFETY: each key has a result, and only keys below the total are looked up.
        unsafe {
            let len = keys.len() as u32;
            find::launch_unchecked(client, cubes, units, self.arg()?, keys.arg(), found.arg(), len);
        }
        Ok(found)
    }

    /// Cuts a selection into as many equal samples as there are `randoms`, and draws one selected
    /// element from each, uniformly. It gives the index within the sample, or [`NONE`].
    ///
    /// Each of `randoms` is a uniform `u32`.
    ///
    /// # Errors
    ///
    /// If the pyramid is of counts or another thread built it, `randoms` is not `u32`, or their
    /// number does not divide the elements.
    pub fn draw(&self, randoms: &DeviceArray) -> Result<DeviceArray> {
        self.draw_many(randoms, 1)
    }

    /// Draws `count` elements from each sample, with that many neighbouring `randoms`. `count` is
    /// at least 1.
    pub(crate) fn draw_many(&self, randoms: &DeviceArray, count: usize) -> Result<DeviceArray> {
        randoms.expect_u32("a draw")?;
        randoms.expect_on("a draw", self.pyramid.client())?;
        let (client, samples) = (randoms.client(), randoms.len() / count);
        let Some(mask) = self.mask.as_ref().filter(|_| self.len.is_multiple_of(samples)) else {
            return Err(Error::Mismatch(format!(
                "a draw needs a selection of {samples} equal samples"
            )));
        };
        let (drawn, (cubes, units)) = (randoms.empty_like()?, spread(client, randoms.len()));
        // SAFETY: the mask has a word past the last sample's end, and a selection cannot overflow.
        unsafe {
            draw::launch_unchecked(
                client,
                cubes,
                units,
                self.pyramid.arg()?,
                mask.arg(),
                randoms.arg(),
                drawn.arg(),
                samples as u32,
                count as u32,
                (self.len / samples.max(1)) as u32,
            );
        }
        Ok(drawn)
    }

    fn arg(&self) -> Result<ElementsLaunch> {
        Ok(ElementsLaunch::new(
            self.pyramid.arg()?,
            self.mask.iter().map(DeviceArray::arg).collect(),
        ))
    }
}

/// The indices of the `flags` that are not zero. It waits for their number.
pub(crate) fn nonzero_indices(flags: &DeviceArray) -> Result<DeviceArray> {
    let client = flags.client();
    let mut scratch = Scratch::new(client, HistoPyramid::selection_scratch_bytes(flags.len()))?;
    let pyramid = HistoPyramid::of_selection(flags, Selection::NonZero, &mut scratch)?;
    let indices = DeviceArray::list(client, pyramid.total().read()?)?;
    let _ = pyramid.emit(&indices, None)?;
    Ok(indices)
}

fn selection_needs(len: usize) -> Needs<2> {
    Needs { status_words: 0, lists: [mask_words(len), Pyramid::words(mask_words(len))] }
}

fn counts_needs(len: usize) -> Needs<1> {
    Needs { status_words: 0, lists: [Pyramid::words(len)] }
}

#[derive(CubeType, CubeLaunch)]
struct Elements {
    nodes: Nodes,
    /// One mask or none. CubeCL's cache of compiled kernels cannot tell which of two `ComptimeOption`s is
    /// the one that is `Some`, and `emit` has one already.
    mask: Sequence<Box<[u32]>>,
}

#[cube]
impl Elements {
    /// The element of output `key`, and which of its outputs that is.
    fn find(&self, key: u32) -> (u32, u32) {
        let (mut element, mut rank) = self.nodes.find(key);
        #[unroll]
        for at in 0..self.mask.len() {
            element = selected_in(&self.mask[at], element, rank);
            rank = 0;
        }
        (element, rank)
    }
}

#[cube]
fn find_selected(nodes: &Nodes, mask: &[u32], key: u32) -> u32 {
    let (word, rank) = nodes.find(key);
    selected_in(mask, word, rank)
}

/// The element that has this `rank` among the selected ones of a mask's `word`.
#[cube]
fn selected_in(mask: &[u32], word: u32, rank: u32) -> u32 {
    32 * word + nth_bit(mask[word as usize], rank)
}

#[cube]
fn selected_before(nodes: &Nodes, mask: &[u32], element: u32) -> u32 {
    nodes.before(element / 32) + count_below(mask[(element / 32) as usize], element % 32)
}

#[cube(launch_unchecked)]
fn emit(
    elements: &Elements,
    sources: &mut [u32],
    ranks: &mut ComptimeOption<Box<[u32]>>,
    capacity: u32,
) {
    for key in items(usable(elements.nodes.total(), capacity)) {
        let (source, rank) = elements.find(key);
        sources[key as usize] = source;
        #[comptime]
        if let ComptimeOption::Some(ranks) = ranks {
            ranks[key as usize] = rank;
        }
    }
}

#[cube(launch_unchecked)]
fn find(elements: &Elements, keys: &[u32], found: &mut [u32], len: u32) {
    for at in items(len) {
        let key = keys[at as usize];
        let mut element = NONE.runtime();
        if key < usable(elements.nodes.total(), u32::MAX) {
            let (source, _) = elements.find(key);
            element = source;
        }
        found[at as usize] = element;
    }
}

#[cube(launch_unchecked)]
fn draw(
    nodes: &Nodes,
    mask: &[u32],
    randoms: &[u32],
    drawn: &mut [u32],
    samples: u32,
    each: u32,
    len: u32,
) {
    for at in items(samples * each) {
        let sample = at / each;
        let first = selected_before(nodes, mask, sample * len);
        let count = selected_before(nodes, mask, (sample + 1) * len) - first;
        let mut element = NONE.runtime();
        if count > 0 {
            let key = first + u32::mul_hi(randoms[at as usize], count);
            element = find_selected(nodes, mask, key) - sample * len;
        }
        drawn[at as usize] = element;
    }
}
