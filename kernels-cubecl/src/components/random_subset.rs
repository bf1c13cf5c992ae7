use cubecl::{prelude::*, std::FastDivmod};

use super::Labelling;
use crate::{
    DeviceArray, Result, Table, clear,
    memory::{
        F32, U32,
        table::{Records, float_at, record_of, word},
    },
    random::uniform_at,
    walk::{items, spread},
};

/// The voxels that a unit counts at a time. Most have one id, and so cost one atomic addition.
const STRETCH: u32 = 32;

/// Chooses connected components at random, each on its own.
#[derive(Clone, Debug)]
pub struct RandomSubset {
    labelling: Labelling,
    criteria: Records,
    keys: Records,
}

impl RandomSubset {
    /// `criteria` gives a draw's chance that a component is chosen, and the most voxels that a
    /// chosen one may have. Each sample's key fixes its choices.
    pub fn new<D: PartialEq>(
        table: &Table,
        labelling: Labelling,
        keys: &[u64],
        draws: &[Option<D>],
        criteria: impl Fn(&D) -> (f64, usize),
    ) -> Self {
        let criteria = table.records(draws, |draw| {
            let (chance, most) = criteria(draw);
            [word(chance), u32::try_from(most).unwrap_or(u32::MAX)]
        });
        Self { labelling, criteria, keys: table.keys(keys) }
    }

    /// An `f32` array that is 1 on the chosen components of `ids`, and else 0.
    ///
    /// # Errors
    ///
    /// If the draws or the keys are for another number of samples, or the selection does not suit
    /// `ids`.
    pub fn launch(&self, ids: &DeviceArray) -> Result<DeviceArray> {
        let (client, shape, chosen) = (ids.client(), ids.shape(), ids.empty_of(F32)?);
        self.keys.check(self.criteria.table(), shape[0])?;
        let words = self.criteria.arg(client, shape[0])?;
        if ids.is_empty() {
            return Ok(chosen);
        }
        let (components, sizes) = (self.labelling.launch_alone(ids)?, ids.empty_of(U32)?);
        clear(&sizes);
        let (len, channel_len) = (ids.len(), (ids.len() / ids.channels()) as u32);
        let channels = || {
            ChannelsLaunch::new(components.labels().arg(), len as u32, channel_len, shape[1] as u32)
        };
        // SAFETY: a channel has no more components than voxels, so each has its place in `sizes`.
        unsafe {
            let (cubes, units) = spread(client, len.div_ceil(STRETCH as usize));
            measure::launch_unchecked(client, cubes, units, channels(), sizes.arg());
            choose::launch_unchecked(
                client,
                spread(client, len).0,
                units,
                channels(),
                sizes.arg(),
                chosen.arg(),
                words,
                self.criteria.start,
                self.keys.start,
            );
        }
        Ok(chosen)
    }
}

#[derive(CubeType, CubeLaunch)]
struct Channels {
    labels: Box<[u32]>,
    len: u32,
    by_channel_len: FastDivmod<u32>,
    by_channels: FastDivmod<u32>,
}

#[cube]
impl Channels {
    /// A number from 1 on that only this voxel's component has in the batch, or 0 in the background.
    fn component(&self, at: u32) -> u32 {
        let label = self.labels[at as usize];
        select(label == 0, 0u32, at - self.by_channel_len.modulo(at) + label)
    }
}

#[cube(launch_unchecked)]
fn measure(channels: &Channels, sizes: &[Atomic<u32>]) {
    for stretch in items(channels.len.div_ceil(STRETCH)) {
        let mut latest = 0u32;
        let mut count = 0u32;
        for at in stretch * STRETCH..((stretch + 1) * STRETCH).min(channels.len) {
            let component = channels.component(at);
            if component != 0 && component != latest {
                if count > 0 {
                    sizes[(latest - 1) as usize].fetch_add(count);
                }
                latest = component;
                count = 0u32;
            }
            count += u32::cast_from(component != 0);
        }
        if count > 0 {
            sizes[(latest - 1) as usize].fetch_add(count);
        }
    }
}

#[cube(launch_unchecked)]
fn choose(
    channels: &Channels,
    sizes: &[u32],
    chosen: &mut [f32],
    words: &[u32],
    criteria: u32,
    keys: u32,
) {
    for at in items(channels.len) {
        let component = channels.component(at);
        let mut is_chosen = false;
        if component != 0 {
            let (sample, channel) = channels.by_channels.div_mod(channels.by_channel_len.div(at));
            let (record, key) =
                (record_of(words, criteria, sample), record_of(words, keys, sample));
            if record != 0 && sizes[(component - 1) as usize] <= words[record + 1] {
                let label = channels.labels[at as usize];
                let draw = uniform_at(label, words[key], words[key + 1] ^ channel);
                is_chosen = draw < float_at(words, record);
            }
        }
        chosen[at as usize] = f32::cast_from(is_chosen);
    }
}
