//! What tells one tiled job from another, so that a draft is taken up only by the job that began it.

use voxfeed_io::{Reader, Revision, Volume};
use xxhash_rust::xxh3::xxh3_128;

use crate::{Fingerprint, Result};

/// A hash of this release, the job's `settings`, and all that decides the values of its `volumes`.
pub(super) fn job_key<'a>(
    settings: &str,
    volumes: impl Iterator<Item = &'a Volume>,
) -> Result<u128> {
    let mut text = format!("{} {settings}", env!("CARGO_PKG_VERSION"));
    for volume in volumes {
        let info = volume.info();
        let meaning =
            (info.shape, info.data_type, &info.nodata, info.fill_id, info.scaling, info.in_space);
        text += &format!(" {meaning:?} {}", voxels_of(volume)?);
    }
    Ok(xxh3_128(text.as_bytes()))
}

/// A text that changes if the stored voxels of `volume` do.
fn voxels_of(volume: &Volume) -> Result<String> {
    if let Some(stamp) = volume.stamp()? {
        return Ok(stamp.to_string());
    }
    let reader = Reader::builder().build()?;
    if volume.is_remote() {
        // Without ETags, only a download of everything could tell more.
        let voxels = Fingerprint::new().volume(volume).voxels(&reader);
        return Ok(format!("{} {voxels:?}", volume.info().location));
    }
    Ok(format!("{:?}", Revision::begin(volume)?.finish(&reader)?))
}
