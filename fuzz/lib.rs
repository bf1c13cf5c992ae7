//! What the targets for volumes check: any file gives an error or whole boxes, and never a panic or a hang.

use std::{fs, path::Path, sync::LazyLock};

use tempfile::TempDir;
use voxfeed_io::{Block, Reader, Volume};

/// Larger chunks are legal, but would leave time for few inputs.
const MAX_CHUNK_VOXELS: usize = 1 << 20;
const BOX: [usize; 4] = [2, 3, 20, 20];

static READER: LazyLock<Reader> =
    LazyLock::new(|| Reader::builder().workers(1).cache_bytes(0).build().unwrap());

/// Writes `files` into a new folder, and reads the corners of the array at `name` in it.
pub fn open_and_read<'a>(name: &str, files: impl IntoIterator<Item = (&'a str, &'a [u8])>) {
    let folder = TempDir::new().unwrap();
    for (file, contents) in files {
        let path = folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    read_levels(&folder.path().join(name));
}

fn read_levels(path: &Path) {
    let Ok(volume) = Volume::open(path) else { return };
    read_corners(&volume);
    if let Ok(coarser) = volume.level(1) {
        read_corners(&coarser);
    }
}

fn read_corners(volume: &Volume) {
    let info = volume.info();
    if info.chunk_shape.into_iter().fold(1, usize::saturating_mul) > MAX_CHUNK_VOXELS {
        return;
    }
    for origin in [[0; 4], info.shape.map(|length| length as i64 - 1)] {
        let block = Block::new(origin, BOX);
        if let Ok(bytes) = READER.read(volume, block) {
            assert_eq!(bytes.len(), block.voxels() * info.data_type.size());
        }
    }
}
