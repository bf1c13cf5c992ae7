//! How a step carries or cancels the offsets of a wide image.

use cubecl::prelude::*;
use voxfeed_kernels::{
    pointwise::{Pointwise, Site, Voxels, all},
    precision::OFFSET_LEN,
    warp::Regrid,
};

use super::Recorder;
use crate::{
    Result,
    pipeline::{
        graph::{
            NamedArray, Node, Offset,
            precision::{OFFSETS, Precision},
        },
        settings::each_drawn,
    },
};

struct Zero;

/// Subtracts the offset, which its statistics are, from the sum of its two numbers.
struct Relative;

/// Subtracts the offset, which its statistics are, from the sum of the voxel and its field.
struct RelativeSum;

struct Scaled;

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
impl Pointwise for RelativeSum {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        (x - site.statistic(0usize)) + (site.field(0usize) - site.statistic(1usize))
    }
}

/// What `f32` rounds away of `value`.
fn remainder(value: f64) -> f64 {
    value - f64::from(value as f32)
}

#[cube]
impl Pointwise for Scaled {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x * site.number(0usize)
    }
}

impl Recorder<'_> {
    /// The offsets of the array that [`each`](Self::each) is at, if its voxels are relative to any.
    /// Each is two statistics, whose sum it is.
    pub(in crate::pipeline) fn offsets(&self) -> Option<Node> {
        self.current.as_ref()?.precision.offsets()
    }

    /// Statistics that hold each sample's `value` less each channel's [`offsets`](Self::offsets),
    /// if there are any. They can be compared with the voxels.
    pub(in crate::pipeline) fn less_offsets<D>(
        &mut self,
        draws: &[Option<D>],
        value: impl Fn(&D) -> f64,
    ) -> Result<Option<Node>> {
        let Some(offsets) = self.offsets() else { return Ok(None) };
        let in_two = |&value: &f64| [value, remainder(value)];
        self.pointwise(&Relative, &each_drawn(draws, value), in_two)
            .statistics(offsets)
            .on(offsets)
            .map(Some)
    }

    /// [`channel_numbers`](Self::channel_numbers) less each channel's [`offsets`](Self::offsets),
    /// if there are any. They can be compared with the voxels of `x`.
    pub(in crate::pipeline) fn channel_levels<D: PartialEq, const COUNT: usize>(
        &mut self,
        x: Node,
        draws: &[Option<D>],
        lists: impl Fn(&D) -> [&[f64]; COUNT],
    ) -> Result<Node> {
        let rounded = self.channel_numbers(x, draws, &lists)?;
        let Some(offsets) = self.offsets() else { return Ok(rounded) };
        let rest = self.parts_of_channel_numbers(x, draws, &lists, remainder)?;
        self.pointwise(&RelativeSum, draws, |_| []).statistics(offsets).field(rest).on(rounded)
    }

    /// Says that the step multiplies the array that [`each`](Self::each) is at by each sample's
    /// factor. Its offsets follow, and its values leave the range of the type that they were stored
    /// in.
    pub(in crate::pipeline) fn rescale(&mut self, factors: &[Option<f64>]) -> Result<()> {
        let Some(array) = &mut self.current else { return Ok(()) };
        if let Some(offsets) = array.precision.offsets() {
            array.precision =
                Precision::Centred(self.graph.pointwise::<Scaled>(OFFSETS, factors).on(offsets)?);
        }
        array.metadata = array.metadata.changed(factors.len(), |number, sample| {
            sample.stored = sample.stored.filter(|_| factors[number].is_none());
        });
        Ok(())
    }

    /// The voxels that this step is given of an array that is no longer wide.
    pub(super) fn voxels_of(&mut self, array: &NamedArray) -> Result<Node> {
        match self.info.offset {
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
        Ok(match self.info.offset {
            Offset::Carried => {
                Precision::Centred(self.for_channels(offsets, self.spec(made).channels())?)
            }
            _ if self.info.always_fires => Precision::Plain,
            _ => Precision::Centred({
                let firing = self.firing();
                self.graph.pointwise::<Zero>(OFFSETS, &firing).on(offsets)?
            }),
        })
    }

    fn firing(&self) -> Vec<Option<f64>> {
        self.fires.iter().map(|&fires| fires.then_some(0.0)).collect()
    }

    /// `offsets` for an array whose slices have become channels, or the reverse.
    fn for_channels(&mut self, offsets: Node, channels: usize) -> Result<Node> {
        let spec = self.spec(offsets);
        if spec.channels() == channels {
            return Ok(offsets);
        }
        let (own, samples) = (spec.channels(), spec.samples());
        let lengths = [own, channels].map(|count| [count, 1, OFFSET_LEN]);
        let regrid =
            Regrid::new(self.table(), lengths, &vec![Some(()); samples], |(), axis, index| {
                (if axis == 0 { index * own / channels } else { index }, 0, 0.0)
            });
        let spec = spec.with_channels(channels);
        self.kernel("regrid", &[offsets], spec, move |it| {
            regrid.launch_near(&it[0].prefix([samples, 1, own, 1, OFFSET_LEN])?)?.prefix(spec.axes)
        })
    }
}
