//! The state of a tiled job's input files, so that no output mixes two states of them.

use voxfeed_io::{ErrorKind, Reader, Revision, Volume};
use xxhash_rust::xxh3::xxh3_128;

use crate::{Fingerprint, Result};

/// Volumes, each with the [stamp](Volume::stamp) that it had when the run began.
#[derive(Clone)]
pub(super) struct Inputs(Vec<(Volume, Option<u64>)>);

impl Inputs {
    pub fn of<'a>(volumes: impl IntoIterator<Item = &'a Volume>) -> Result<Self> {
        let stamped = |volume: &Volume| Ok((volume.clone(), volume.stamp()?));
        volumes.into_iter().map(stamped).collect::<Result<_>>().map(Self)
    }

    /// A hash of this release, the job's `settings`, and all that decides the inputs' values.
    pub fn job_key(&self, settings: &str) -> Result<u128> {
        let mut text = format!("{} {settings}", env!("CARGO_PKG_VERSION"));
        for (volume, stamp) in &self.0 {
            let info = volume.info();
            let meaning = (
                info.shape,
                info.data_type,
                &info.nodata,
                info.fill_id,
                info.scaling,
                info.in_space,
            );
            let voxels = stamp.map_or_else(|| voxels_of(volume), |it| Ok(it.to_string()))?;
            text += &format!(" {meaning:?} {voxels}");
        }
        Ok(xxh3_128(text.as_bytes()))
    }

    pub fn check_unchanged(&self) -> Result<()> {
        for (volume, before) in self.0.iter().filter(|(_, stamp)| stamp.is_some()) {
            // A server that does not answer now is no sign of a change.
            if volume.stamp()?.or(before.filter(|_| volume.is_remote())) != *before {
                let error =
                    voxfeed_io::Error::new(ErrorKind::Other, "it changed while it was read");
                return Err(error.at(&volume.info().location).into());
            }
        }
        Ok(())
    }
}

/// A text that changes if the voxels of a `volume` without a stamp do.
fn voxels_of(volume: &Volume) -> Result<String> {
    let reader = Reader::builder().build()?;
    if volume.is_remote() {
        // Without ETags, only a download of everything could tell more.
        let voxels = Fingerprint::new().volume(volume).voxels(&reader);
        return Ok(format!("{} {voxels:?}", volume.info().location));
    }
    Ok(format!("{:?}", Revision::begin(volume)?.finish(&reader)?))
}
