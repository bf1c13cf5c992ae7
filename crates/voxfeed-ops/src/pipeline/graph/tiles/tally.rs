//! Statistics that are added up over all tiles, and the arrays that they then stand for.

use bytemuck::{cast_slice, cast_vec};
use cubecl::prelude::Client;
use voxfeed_kernels::{
    DeviceArray,
    intensity::{BinCounts, Histogram},
    precision::subtract_offsets,
    statistics::{Counted, MAXIMUM, MEAN, MINIMUM, Moments, QuantileSearch, STD, SUMMARY_LEN},
    tiles::Part,
};

use crate::{
    Result,
    image::{ImageSpec, element_type},
    pipeline::graph::{Statistic, split::regrouped},
};

/// What a pass has seen of one statistic so far.
pub(super) struct Tally<'a> {
    statistic: &'a Statistic,
    /// The spec of the launch's last output, which has the statistic's samples and channels.
    spec: ImageSpec,
    state: State,
}

enum State {
    Moments(Vec<Moments>),
    Search(QuantileSearch),
    Bins(BinCounts),
}

impl<'a> Tally<'a> {
    pub fn new(statistic: &'a Statistic, spec: ImageSpec) -> Self {
        let state = match statistic {
            Statistic::Summary { .. } => {
                State::Moments(vec![Moments::default(); spec.samples() * spec.channels()])
            }
            Statistic::Quantiles { fractions, skips_zeros } => {
                let of_channels = fractions.iter().flat_map(|it| vec![it.clone(); spec.channels()]);
                State::Search(QuantileSearch::new(of_channels.collect(), *skips_zeros))
            }
            _ => State::Bins(BinCounts::default()),
        };
        Self { statistic, spec, state }
    }

    /// Adds the launch's `inputs` for one `tile`. It waits for the device.
    pub fn add(&mut self, inputs: &[DeviceArray], tile: &Part) -> Result<()> {
        match (&mut self.state, self.statistic) {
            (State::Moments(all), Statistic::Summary { calls, skips_zeros }) => {
                let voxels = calls.run(inputs, Some(tile), self.spec, |it| it.store())?.remove(0);
                let voxels = regrouped(voxels, [1, all.len()])?;
                let partials =
                    Counted::of(&voxels).skip_zeros(*skips_zeros).moments()?.into_bytes()?;
                let found = Moments::of_channels(&partials, all.len());
                all.iter_mut().zip(found).for_each(|(all, own)| *all = all.and(own));
            }
            (State::Search(search), _) => search.add(&inputs[0])?,
            (State::Bins(counts), _) => counts.add(&inputs[0], &inputs[1])?,
            (State::Moments(_), _) => unreachable!("only a summary has moments"),
        }
        Ok(())
    }

    /// Ends a pass. Gives the statistic's words, unless it needs all tiles once more.
    pub fn end_pass(&mut self) -> Option<Vec<u32>> {
        let summary = |moments: &Moments| {
            let mut summary = [0.0; SUMMARY_LEN];
            if moments.count > 0 {
                // Rounding must not give a constant channel a deviation.
                let std = if moments.min < moments.max { moments.std() } else { 0.0 };
                [summary[MEAN], summary[STD]] = [moments.mean, std].map(|it| it as f32);
                [summary[MINIMUM], summary[MAXIMUM]] =
                    [moments.min, moments.max].map(|it| it as f32);
            }
            summary
        };
        match &mut self.state {
            State::Moments(all) => {
                Some(cast_vec(all.iter().flat_map(summary).collect::<Vec<f32>>()))
            }
            State::Search(search) => search.end_pass().map(cast_vec),
            State::Bins(counts) => Some(counts.finish()),
        }
    }
}

impl Statistic {
    /// The launch's outputs, given the `words` that a pass has found. `inputs` lack the voxels, unless
    /// the launch maps them. `spec` is that of its last output.
    pub(super) fn outputs(
        &self,
        client: &Client,
        words: &[u32],
        inputs: &[DeviceArray],
        spec: ImageSpec,
    ) -> Result<Vec<DeviceArray>> {
        let uploaded = || -> Result<_> {
            Ok(DeviceArray::upload(
                client,
                element_type(spec.data_type)?,
                spec.axes,
                cast_slice(words),
            )?)
        };
        Ok(match self {
            Self::Summary { .. } | Self::Quantiles { .. } => vec![uploaded()?],
            Self::Otsu => vec![Histogram::upload(words, &inputs[0])?.otsu()?],
            Self::Equalization => vec![Histogram::upload(words, &inputs[1])?.equalize(&inputs[0])?],
            Self::Offsets => {
                let offsets = uploaded()?;
                vec![subtract_offsets(&inputs[0], &offsets)?, offsets]
            }
        })
    }
}
