//! Lists what a local Zarr or N5 array has stored, where each chunk or shard is a file.

use std::{io, path::Path};

use walkdir::WalkDir;

use crate::{Block, Result};

/// The blocks of the files below `root`. `block_in` gives the block at a relative path, if there is one.
pub(super) fn stored_blocks(
    root: &Path,
    block_in: impl Fn(&Path) -> Option<Block>,
) -> impl Iterator<Item = Result<Block>> {
    WalkDir::new(root).follow_links(true).into_iter().filter_map(move |file| match file {
        Ok(file) => block_in(file.path().strip_prefix(root).ok()?).map(Ok),
        Err(error) => Some(Err(io::Error::from(error).into())),
    })
}
