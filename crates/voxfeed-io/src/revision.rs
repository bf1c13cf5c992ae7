//! Tells whether a volume's voxels are still those that something was computed from.

use std::{
    fs::{File, Metadata},
    io, iter,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use futures::{StreamExt, TryStreamExt, executor::block_on, stream};
use itertools::{Either, Itertools};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tokio::task::coop::unconstrained;
use walkdir::WalkDir;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::{
    Block, Error, ErrorKind, Reader, Result, Volume,
    array::is_all,
    read::CHUNKS_AT_ONCE,
    store::{Location, remote::Stamp},
    volume::Origin,
};

/// Voxels are hashed in pieces of at most this many bytes, and so many pieces are read together.
const PIECE_BYTES: usize = 4 << 20;
const PIECES_AT_ONCE: usize = 32;
/// Two changes this close together may give a file one time: on most disks, and on those that count whole seconds.
const TICKS: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(2)];

/// A fingerprint of a volume's voxels, to be saved beside what was computed from them.
///
/// It is three hashes, from the cheapest on. If any of them still holds, no voxel has changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    /// The hash of its files' names, sizes and times, or of their ETags. It holds until a file is written or copied.
    stamps: Option<u64>,
    /// The hash of its local files' bytes. It holds for a copy too.
    bytes: Option<u64>,
    /// The hash of its voxels, by each chunk's rows. It also holds under another compression, or in another store.
    voxels: u64,
}

/// A [`Revision`] that was begun before the volume's voxels were read, so that a change meanwhile is seen.
pub struct PendingRevision<'a> {
    volume: &'a Volume,
    stamps: Option<u64>,
}

impl Revision {
    /// Starts a revision of `volume`. Call this before reading the voxels that the revision is to vouch for.
    ///
    /// # Errors
    ///
    /// If the volume's local files cannot be listed.
    pub fn begin(volume: &Volume) -> Result<PendingRevision<'_>> {
        Ok(PendingRevision { volume, stamps: stamps(volume, wait_for_next_tick)? })
    }

    /// Whether `volume` still has the voxels that this revision was made from.
    ///
    /// # Errors
    ///
    /// If the volume's files cannot be read.
    pub fn holds_for(&self, volume: &Volume) -> Result<bool> {
        Ok(self.stamps.is_some() && self.stamps == stamps(volume, |_| ())?
            || self.bytes.is_some() && self.bytes == bytes(volume)?
            || self.voxels
                == voxels(&volume.reopened()?, &Reader::builder().cache_bytes(128 << 20).build()?)?)
    }
}

impl Volume {
    /// A hash of the sizes and times, or of the ETags, of this volume's files. Reading no voxel, it
    /// tells whether something that was computed from them still holds.
    ///
    /// It is `None` for an array in memory, for a server without ETags, and for local files that
    /// have changed since they were opened, of which caches may hold older voxels.
    ///
    /// # Errors
    ///
    /// If the volume's local files cannot be listed.
    pub fn stamp(&self) -> Result<Option<u64>> {
        let has_changed = AtomicBool::new(false);
        let stamp = stamps(self, |file| {
            wait_for_next_tick(file);
            has_changed.fetch_or(changed(file) > self.opened(), Relaxed);
        })?;
        Ok(stamp.filter(|_| !has_changed.into_inner()))
    }
}

impl PendingRevision<'_> {
    /// Completes the revision. `reader` may have the voxels in its cache.
    ///
    /// # Errors
    ///
    /// If the volume cannot be read, or has changed since the revision was begun.
    pub fn finish(self, reader: &Reader) -> Result<Revision> {
        let (bytes, voxels) = (bytes(self.volume)?, voxels(self.volume, reader)?);
        // Missing stamps are no sign of a change. If one went unseen, `holds_for` finds the saved stamps out of date.
        if let Some(before) = self.stamps
            && stamps(self.volume, |_| ())?.is_some_and(|after| after != before)
        {
            return Err(Error::new(ErrorKind::Other, "it changed while it was read")
                .at(&self.volume.info().location));
        }
        Ok(Revision { stamps: self.stamps, bytes, voxels })
    }
}

/// Where a volume's voxels are stored, and a hash of which voxels of those files it shows.
fn origin(volume: &Volume) -> Option<(&Location, u64)> {
    let Origin { location, options } = volume.origin()?;
    Some((location, xxh3_64(options.selection().as_bytes())))
}

/// Each local file of `volume`, which was opened at `root`, with its name there.
fn local_files(volume: &Volume, root: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let entries = WalkDir::new(root).follow_links(true).into_iter();
    let named = |file: walkdir::DirEntry| {
        (file.path().strip_prefix(root).unwrap_or(root).into(), file.into_path())
    };
    let mut files: Vec<_> =
        entries.filter_ok(|entry| entry.file_type().is_file()).map_ok(named).try_collect()?;
    if root.is_file() {
        // A header may have its voxels in other files.
        let others = volume.source().files().into_iter().flatten();
        let named = |file: Location| {
            Some((
                file.name().into(),
                file.as_path().filter(|it| *it != root && it.exists())?.into(),
            ))
        };
        files.extend(others.filter_map(named));
    }
    Ok(files)
}

/// The sum of a hash of each local file, which does not depend on their order.
fn over_local_files(
    volume: &Volume,
    hash: impl Fn(&Path, &mut Xxh3) -> io::Result<()> + Sync,
) -> Result<Option<u64>> {
    let Some((location, selection)) = origin(volume) else { return Ok(None) };
    let Some(opened) = location.as_path() else { return Ok(None) };
    // Of a pyramid, only this level counts.
    let is_level = volume.info().ome_group.is_some() && opened.is_dir();
    let root = if is_level { Path::new(&volume.info().location) } else { opened };
    let hash = |(name, path): (PathBuf, PathBuf)| {
        let mut hasher = Xxh3::with_seed(xxh3_64(name.as_os_str().as_encoded_bytes()));
        hash(&path, &mut hasher).map(|()| hasher.digest())
    };
    let sum = |files: Vec<_>| {
        files.into_par_iter().map(hash).try_reduce(|| 0, |a, b| Ok(a.wrapping_add(b)))
    };
    let sum = local_files(volume, root).and_then(sum).map_err(|cause| Error::io(root, cause))?;
    Ok(Some(sum ^ selection))
}

/// `inspect` is shown each local file.
fn stamps(volume: &Volume, inspect: impl Fn(&Metadata) + Sync) -> Result<Option<u64>> {
    let Some((location, selection)) = origin(volume).filter(|_| volume.is_remote()) else {
        return over_local_files(volume, |path, hasher| {
            let file = path.metadata()?;
            inspect(&file);
            // No program can set the time of a change back, as it can that of a modification.
            let words = [
                file.len() as i64,
                file.ino() as i64,
                file.mtime(),
                file.mtime_nsec(),
                file.ctime(),
                file.ctime_nsec(),
            ];
            hasher.update(bytemuck::bytes_of(&words));
            Ok(())
        });
    };
    let stamp = async |file: Location| match file.stamp().await.ok_or(())? {
        Stamp::ABSENT => Ok::<_, ()>(0),
        stamp => Ok(xxh3_64(format!("{file} {stamp:?}").as_bytes())),
    };
    let files = volume.source().files().unwrap_or_else(|| Box::new([location.clone()].into_iter()));
    // All files of an archive have the archive's stamp.
    let outermost = |file: Location| file.in_archive().map(|it| it.0.clone()).unwrap_or(file);
    let files = files.map(outermost).dedup_by(|a, b| a.to_string() == b.to_string());
    let stamps = stream::iter(files).map(stamp).buffer_unordered(CHUNKS_AT_ONCE);
    // Where a server gives no stamps, the voxels decide.
    Ok(block_on(unconstrained(
        stamps.try_fold(selection, async |sum, stamp| Ok(sum.wrapping_add(stamp))),
    ))
    .ok())
}

fn changed(file: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}

/// After this, a change to `file` gives it another time.
fn wait_for_next_tick(file: &Metadata) {
    if let Ok(age) = SystemTime::now().duration_since(changed(file)) {
        thread::sleep(TICKS[usize::from(file.ctime_nsec() == 0)].saturating_sub(age));
    }
}

fn bytes(volume: &Volume) -> Result<Option<u64>> {
    over_local_files(volume, |path, hasher| {
        io::copy(&mut File::open(path)?, &mut Hashing(hasher)).map(drop)
    })
}

struct Hashing<'a>(&'a mut Xxh3);

impl io::Write for Hashing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn voxels(volume: &Volume, reader: &Reader) -> Result<u64> {
    let volume = volume.with_mask_as_nodata();
    let (info, mut buffer) = (volume.info(), Vec::new());
    let len = |block: &Block| block.voxels() * info.data_type.size();
    // A file without chunks is fetched from a server in bands, which must not change its hash.
    let (mut shape, chunks) = match info.is_contiguous {
        true => (info.shape, Either::Left(iter::once(Ok(info.bounds())))),
        false => (info.chunk_shape, Either::Right(reader.stored_chunks(volume))),
    };
    for axis in 0..4 {
        while shape[axis] > 1
            && Block::new([0; 4], shape).voxels() > PIECE_BYTES / info.data_type.size()
        {
            shape[axis] = shape[axis].div_ceil(2);
        }
    }
    let mut sum = xxh3_64(&info.fill);
    for pieces in &chunks.map_ok(|chunk| chunk.split(shape)).flatten_ok().chunks(PIECES_AT_ONCE) {
        let pieces: Vec<_> = pieces.map_ok(|piece| (volume, piece)).try_collect()?;
        buffer.resize(pieces.iter().map(|(_, piece)| len(piece)).sum(), 0);
        reader.read_into(&pieces, &mut buffer)?;
        let mut rest = &buffer[..];
        for (_, piece) in &pieces {
            let voxels = rest
                .split_off(..len(piece))
                .filter(|it| !is_all(it, &info.fill))
                .unwrap_or_default();
            let rows = voxels.chunks(piece.shape[3] * info.data_type.size()).zip(piece.rows());
            // The fill value counts for nothing, so that a chunk of it is the same as an absent one.
            for (row, origin) in rows.filter(|(row, _)| !is_all(row, &info.fill)) {
                sum = sum.wrapping_add(xxh3_64(bytemuck::bytes_of(&[
                    xxh3_64(row),
                    xxh3_64(bytemuck::bytes_of(&origin)),
                ])));
            }
        }
    }
    Ok(sum)
}
