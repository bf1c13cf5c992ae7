//! How images of wide types keep their detail in `f32`.
//!
//! Such an image is held as its differences from an offset for each channel. Steps pass the offset
//! on until one cancels it, as a normalisation does. Any step that needs true values gets them.

use cubecl::prelude::*;
use voxfeed_kernels::{
    pointwise::{Pointwise, Site, Voxels, all},
    precision::{OFFSET_LEN, centre},
    warp::Regrid,
};

use super::{Graph, Named, Node, Recorder};
use crate::{
    DataType, Result,
    pipeline::{Border, operation::each_drawn},
};

const WHAT: &str = "offsets";

/// What becomes of a constant that is added to each voxel of a step's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Offset {
    /// It changes the result in some other way, so the step is given true values.
    Counts,
    /// It is added to each voxel of the result, as by a blur.
    Carried,
    /// The result is the same, as of a z-score or a derivative.
    Cancelled,
}

impl Offset {
    /// This, or `Counts` if the `border` is constant: its value does not move with the input.
    #[must_use]
    pub fn unless_constant(self, border: Border) -> Self {
        if border == Border::Constant { Self::Counts } else { self }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    Plain,
    /// It is still in its wide type.
    Wide,
    /// It is relative to these offsets.
    Centred(Node),
}

#[derive(PartialEq)]
struct Centring;

/// Adds the offset, which its statistics are.
struct Uncentred;
struct Zero;
/// Subtracts the offset, which its statistics are, from the sum of its two numbers.
struct Relative;
struct Scaled;

#[cube]
impl Pointwise for Uncentred {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + site.statistic(1usize) + site.statistic(0usize)
    }
}

#[cube]
impl Pointwise for Zero {
    fn apply(_x: Voxels, _site: &Site) -> Voxels {
        all(0.0f32)
    }
}

#[cube]
impl Pointwise for Relative {
    fn apply(_x: Voxels, site: &Site) -> Voxels {
        (site.number(0usize) - site.statistic(0usize))
            + (site.number(1usize) - site.statistic(1usize))
    }
}

#[cube]
impl Pointwise for Scaled {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x * site.number(0usize)
    }
}

impl Precision {
    pub fn offsets(self) -> Option<Node> {
        if let Self::Centred(offsets) = self { Some(offsets) } else { None }
    }
}

impl Graph {
    /// `array` as `f32`, if it is still wide.
    pub(super) fn narrowed(&mut self, array: Named) -> Result<Named> {
        if array.precision != Precision::Wide {
            return Ok(array);
        }
        let (x, form) = (array.node, self.form(array.node).with_data_type(DataType::F32));
        let [node, offsets] = match self.known(x, &Centring) {
            Some(&[node, offsets]) => [node, offsets],
            _ => {
                let forms = [form, form.statistics(OFFSET_LEN)];
                let made =
                    self.launch([WHAT, "centring"], &[x], forms, |_, x| Ok(centre(&x[0])?))?;
                self.nodes[made[1].0].has_missing = false;
                self.shared.push((x, Box::new(Centring), made.into()));
                made
            }
        };
        Ok(Named { node, precision: Precision::Centred(offsets), ..array })
    }

    pub(super) fn with_true_values(&mut self, array: Named) -> Result<Named> {
        let (array, all) = (self.narrowed(array)?, vec![Some(0.0); self.samples]);
        let node = self.uncentred(&array, &all)?;
        Ok(Named { node, precision: Precision::Plain, ..array })
    }

    /// The voxels of `array`, with true values in the samples that have a number.
    fn uncentred(&mut self, array: &Named, samples: &[Option<f64>]) -> Result<Node> {
        array.precision.offsets().map_or(Ok(array.node), |offsets| {
            self.pointwise::<Uncentred>(WHAT, samples).statistics(offsets).on(array.node)
        })
    }
}

impl Recorder<'_> {
    /// The offsets of the array that [`each`](Self::each) is at, if its voxels are relative to any.
    /// Each is two statistics, whose sum it is.
    pub(in crate::pipeline) fn offsets(&self) -> Option<Node> {
        self.current.as_ref()?.precision.offsets()
    }

    /// Each sample's `value` as it compares with the voxels of each channel, if those have
    /// [`offsets`](Self::offsets). It is each of the statistics.
    pub(in crate::pipeline) fn less_offsets<D>(
        &mut self,
        draws: &[Option<D>],
        value: impl Fn(&D) -> f64,
    ) -> Result<Option<Node>> {
        let Some(offsets) = self.offsets() else { return Ok(None) };
        let in_two = |&value: &f64| [value, value - f64::from(value as f32)];
        self.pointwise(&Relative, &each_drawn(draws, value), in_two)
            .statistics(offsets)
            .on(offsets)
            .map(Some)
    }

    /// Says that the step multiplies the array that [`each`](Self::each) is at by each sample's factor.
    /// Its offsets follow, and its values leave the range of the type that they were stored in.
    pub(in crate::pipeline) fn rescale(&mut self, factors: &[Option<f64>]) -> Result<()> {
        let Some(array) = &mut self.current else { return Ok(()) };
        if let Some(offsets) = array.precision.offsets() {
            array.precision =
                Precision::Centred(self.graph.pointwise::<Scaled>(WHAT, factors).on(offsets)?);
        }
        array.meaning = array.meaning.changed(factors.len(), |number, sample| {
            sample.stored = sample.stored.filter(|_| factors[number].is_none());
        });
        Ok(())
    }

    /// The voxels that this step is given of an array that is no longer wide.
    pub(super) fn voxels_of(&mut self, array: &Named) -> Result<Node> {
        match self.leaf.operation.offset {
            Offset::Counts => self.graph.uncentred(array, &self.firing()),
            _ => Ok(array.node),
        }
    }

    /// The precision of `made`, which this step has made of an array with this `precision`.
    pub(super) fn precision_after(
        &mut self,
        precision: Precision,
        made: Node,
    ) -> Result<Precision> {
        let Some(offsets) = precision.offsets() else { return Ok(Precision::Plain) };
        Ok(match self.leaf.operation.offset {
            Offset::Carried => {
                Precision::Centred(self.for_channels(offsets, self.form(made).channels())?)
            }
            _ if self.leaf.always_fires => Precision::Plain,
            _ => Precision::Centred({
                let firing = self.firing();
                self.graph.pointwise::<Zero>(WHAT, &firing).on(offsets)?
            }),
        })
    }

    fn firing(&self) -> Vec<Option<f64>> {
        self.fires.iter().map(|&fires| fires.then_some(0.0)).collect()
    }

    /// `offsets` for an array whose slices have become channels, or the reverse.
    fn for_channels(&mut self, offsets: Node, channels: usize) -> Result<Node> {
        let form = self.form(offsets);
        if form.channels() == channels {
            return Ok(offsets);
        }
        let (own, samples) = (form.channels(), form.samples());
        let lengths = [own, channels].map(|count| [count, 1, OFFSET_LEN]);
        let regrid =
            Regrid::new(self.table(), lengths, &vec![Some(()); samples], |(), axis, index| {
                (if axis == 0 { index * own / channels } else { index }, 0, 0.0)
            });
        let form = form.with_channels(channels);
        self.kernel("regrid", &[offsets], form, move |it| {
            regrid.launch_near(&it[0].prefix([samples, 1, own, 1, OFFSET_LEN])?)?.prefix(form.axes)
        })
    }
}
