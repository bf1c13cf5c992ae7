//! What the steps of the catalogue share: arrays made of numbers, and views of other arrays.

use voxfeed_io::DataType;
use voxfeed_kernels::{
    DeviceArray, clear,
    combine::Formula,
    statistics::Quantiles,
    warp::{Blend, Regrid},
};

use super::Recorder;
use crate::{
    Result,
    image::{ImageSpec, element_type},
    pipeline::graph::{Node, Reach, Statistic, combination::Combination},
};

impl Recorder<'_> {
    /// Starts a `formula` of `inputs`. It works in `f32`, so ids must come through
    /// [`floats`](Self::floats) unless only their zeros count.
    pub(in crate::pipeline) fn combine(
        &mut self,
        formula: Formula,
        inputs: &[Node],
    ) -> Combination<'_> {
        self.graph.combine(self.name(), formula, inputs)
    }

    /// An `f32` array of zeros.
    pub(in crate::pipeline) fn zeros(&mut self, spec: ImageSpec) -> Result<Node> {
        let spec = spec.with_data_type(DataType::F32);
        let [zeros] = self.launch("zeros", &[], [spec], move |client, _| {
            let zeros = DeviceArray::empty(client, element_type(spec.data_type)?, spec.axes)?;
            clear(&zeros);
            Ok([zeros])
        })?;
        Ok(zeros)
    }

    /// `count` numbers for each channel of `spec`, as statistics: `row(sample, channel)`, then
    /// zeros.
    pub(in crate::pipeline) fn constants<R: IntoIterator<Item = f64>>(
        &mut self,
        spec: ImageSpec,
        count: usize,
        row: impl Fn(usize, usize) -> R,
    ) -> Result<Node> {
        let spec = spec.statistics(count);
        let mut values = vec![0.0; DeviceArray::checked_len(spec.axes)?];
        for (number, values) in values.chunks_mut(count.max(1)).enumerate() {
            let own = row(number / spec.channels(), number % spec.channels());
            values.iter_mut().zip(own).for_each(|(value, own)| *value = own as f32);
        }
        let array = self.table().array(spec.axes, &values)?;
        let [constants] =
            self.reaching(Reach::VOXEL)
                .launch("constants", &[], [spec], move |client, _| Ok([array(client)]))?;
        Ok(constants)
    }

    /// The quantiles of each channel at its sample's `fractions`, as statistics. Missing voxels are
    /// left out.
    pub(in crate::pipeline) fn quantiles<const COUNT: usize>(
        &mut self,
        x: Node,
        fractions: &[[f64; COUNT]],
        skips_zeros: bool,
    ) -> Result<Node> {
        let quantiles = Quantiles::new(self.table(), fractions, skips_zeros);
        let spec = self.spec(x).statistics(COUNT);
        let statistic = Statistic::Quantiles {
            fractions: fractions.iter().map(Vec::from).collect(),
            skips_zeros,
        };
        self.minding_missing(|step| {
            step.measuring(statistic)
                .kernel("quantiles", &[x], spec, move |x| quantiles.launch(&x[0]))
        })
    }

    /// The voxels of `x` in another shape, without a copy.
    pub(in crate::pipeline) fn reshape(&mut self, x: Node, spec: ImageSpec) -> Result<Node> {
        self.minding_missing(|step| {
            step.kernel("reshape", &[x], spec, move |x| x[0].prefix(spec.axes))
        })
    }

    /// The sum over the channels of `x`.
    pub(in crate::pipeline) fn sum_channels(&mut self, x: Node) -> Result<Node> {
        match self.spec(x).channels() {
            1 => self.floats(x),
            channels => self.combine(Formula::Sum, &[x]).group(channels).floats(),
        }
    }

    /// One channel of `f32`, which is 0 just where all channels of `x` are 0, missing or ignored.
    pub(in crate::pipeline) fn foreground(&mut self, x: Node) -> Result<Node> {
        let objects = self.objects(x)?;
        let ones = self.combine(Formula::NonZero, &[objects]).floats()?;
        self.sum_channels(ones)
    }

    /// `x` at other ZYX `lengths`, trilinearly, with the corner voxels kept in place.
    pub(in crate::pipeline) fn stretch(&mut self, x: Node, lengths: [usize; 3]) -> Result<Node> {
        let spec = self.spec(x);
        let last = |length: usize| length.saturating_sub(1) as f64;
        let blend = |(): &(), axis: usize, index: usize| {
            blend_at(index as f64 * last(spec.lengths()[axis]) / last(lengths[axis]).max(1.0))
        };
        let all = vec![Some(()); spec.samples()];
        let regrid = Regrid::new(self.table(), [spec.lengths(), lengths], &all, blend);
        self.kernel("regrid", &[x], spec.with_lengths(lengths), move |x| regrid.launch(&x[0]))
    }
}

/// Linear interpolation at `place`, with a `nearest` border.
pub(in crate::pipeline) fn blend_at(place: f64) -> Blend {
    let place = place.max(0.0);
    (place as usize, place as usize + 1, place.fract())
}
