//! Steps whose numbers differ from channel to channel.

use itertools::Itertools;

use super::{Recorder, Scope, StepInfo};
use crate::{
    Error, Result, Role, Seed,
    pipeline::graph::{NamedArray, Node},
};

impl Recorder<'_> {
    /// Lets `record` see each image on its own, with a sample for each channel. It is given the
    /// `draw(sample, channel, seed)` of each, which is `None` for a channel that does not fire.
    pub(in crate::pipeline) fn each_channel<D>(
        &mut self,
        draw: impl Fn(usize, usize, Seed) -> Option<D>,
        record: impl Fn(&[Option<D>], &mut Recorder) -> Result<()>,
    ) -> Result<()> {
        if self.scope == Scope::Geometry {
            return Ok(());
        }
        self.graph.is_leading = false;
        self.replace(&self.targets(&[Role::Image], true)?, |step, array| {
            let channels = step.spec(array.node).channels().max(1);
            let (seeds, draws): (Vec<_>, Vec<_>) = (0..step.seeds.len() * channels)
                .map(|row| {
                    let (sample, channel) = (row / channels, row % channels);
                    // An array of one channel gets what it would without `per_channel`.
                    let own = step.seeds[sample];
                    let seed = if channel == 0 { own } else { own.child(channel as u64) };
                    (seed, draw(sample, channel, seed))
                })
                .unzip();
            let samples = seeds.into_iter().zip(draws.iter().map(Option::is_some));
            let split = step.split(array, channels)?;
            let made = step.record_alone(split, channels, samples, |it| record(&draws, it))?;
            step.joined(made, array, channels)
        })
    }

    fn split(&mut self, array: &NamedArray, channels: usize) -> Result<NamedArray> {
        if channels == 1 {
            return Ok(array.clone());
        }
        let (rows, own) = (self.graph.samples * channels, &array.metadata);
        let metadata = own.changed(rows, |row, sample| *sample = *own.sample(row / channels));
        self.graph.regrouped(self.name(), NamedArray { metadata, ..array.clone() }, [rows, 1])
    }

    /// Undoes [`split`](Self::split) for what a step has `made` of `array`.
    fn joined(
        &mut self,
        made: NamedArray,
        array: &NamedArray,
        channels: usize,
    ) -> Result<NamedArray> {
        if channels == 1 {
            return Ok(made);
        }
        let samples = self.graph.samples;
        let metadata = array.metadata.changed(samples, |number, sample| {
            let own = |channel| made.metadata.sample(number * channels + channel);
            *sample = *own(0);
            sample.stored =
                (0..channels).map(|it| own(it).stored).all_equal_value().unwrap_or(None);
        });
        self.graph.regrouped(self.name(), NamedArray { metadata, ..made }, [samples, channels])
    }

    /// What `record` makes of `array`, in a batch of these `samples` that has no other array.
    fn record_alone(
        &mut self,
        array: NamedArray,
        channels: usize,
        samples: impl Iterator<Item = (Seed, bool)>,
        record: impl FnOnce(&mut Recorder) -> Result<()>,
    ) -> Result<NamedArray> {
        let (role, shape, count) = (array.role, self.spec(array.node).axes, self.graph.samples);
        let named = self.info.inputs.iter().find(|name| **name == *array.name);
        let inputs = named.map_or(&[][..], std::slice::from_ref);
        let info = StepInfo { inputs, outputs: &[], ..self.info };

        let others = std::mem::replace(&mut self.graph.named, vec![array]);
        (self.graph.samples, self.graph.split) = (count * channels, Some(channels));
        let recorded =
            record(&mut Recorder::new(self.graph, self.number, info, samples, self.scope));
        (self.graph.samples, self.graph.split) = (count, None);
        let made = std::mem::replace(&mut self.graph.named, others).into_iter().exactly_one().ok();

        recorded?;
        made.filter(|made| (made.role, self.spec(made.node).axes) == (role, shape))
            .ok_or_else(|| unsplittable("it changes more than an array's values"))
    }

    /// Refuses a step that draws for each channel, for this `reason`.
    pub(super) fn forbid_splitting(&self, reason: &str) -> Result<()> {
        self.graph.split.map_or(Ok(()), |_| Err(unsplittable(reason)))
    }

    /// `COUNT` statistics for each channel of `x`, out of the settings that `lists` picks from each
    /// sample's draw. A list of one number serves all channels.
    pub(in crate::pipeline) fn channel_numbers<D, const COUNT: usize>(
        &mut self,
        x: Node,
        draws: &[Option<D>],
        lists: impl Fn(&D) -> [&[f64]; COUNT],
    ) -> Result<Node> {
        self.parts_of_channel_numbers(x, draws, lists, |number| number)
    }

    /// [`channel_numbers`](Self::channel_numbers), with each number replaced by a `part` of it.
    pub(super) fn parts_of_channel_numbers<D, const COUNT: usize>(
        &mut self,
        x: Node,
        draws: &[Option<D>],
        lists: impl Fn(&D) -> [&[f64]; COUNT],
        part: fn(f64) -> f64,
    ) -> Result<Node> {
        let (spec, split) = (self.spec(x), self.graph.split.unwrap_or(1));
        self.info.check_channels(&self.graph.current_name(x), spec.channels() * split)?;
        self.constants(spec, COUNT, |sample, channel| {
            let channel = sample % split * spec.channels() + channel;
            let lists = draws[sample].iter().flat_map(&lists);
            lists.map(move |list| part(list[channel % list.len()]))
        })
    }
}

fn unsplittable(reason: &str) -> Error {
    Error::Invalid(format!("{reason}, so it cannot draw for each channel"))
}
