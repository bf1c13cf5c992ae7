//! Chunked arrays on the host: opening them, reading blocks of them, and writing them.
//!
//! This crate knows no device. Most programs use it through the `voxfeed` crate.
//!
//! ```
//! # mod voxfeed { pub use voxfeed_io as io; }
//! use voxfeed::io::{Block, Reader, Volume};
//!
//! let volume = Volume::from_vec(&[2, 3], vec![1u8, 2, 3, 4, 5, 6])?;
//! let over_the_edge = Block::new([0, 0, 1, 1], [1, 1, 1, 3]);
//! assert_eq!(Reader::builder().build()?.read(&volume, over_the_edge)?, [5, 6, 0]);
//! # Ok::<(), voxfeed_io::Error>(())
//! ```
//!
//! To read a format of your own, implement a [`source::Source`], register it as a
//! [`formats::Format`], and test it with [`conformance`]. A compression of your own is a
//! [`codec::Codec`].

mod array;
mod buffer;
pub mod codec;
pub mod conformance;
mod error;
pub mod formats;
mod json;
mod limits;
mod parallel;
mod pattern;
mod read;
mod revision;
mod signals;
pub mod source;
pub mod store;
mod surface;
mod sync;
mod volume;
mod write;

pub use array::{
    ArrayInfo, Axes, Block, DataType, Element, PhotoPixels, Placement, Scaling, StatedPlacement,
    World, unit_ratio,
};
pub use error::{Error, ErrorKind, Result, full_message};
pub use pattern::{Match, is_on_the_web};
pub use read::{
    Buffers, Contents, DecodeCounts, Inflation, Interruption, Reader, ReaderBuilder, compressed,
};
pub use revision::{PendingRevision, Revision};
pub use signals::StopSignals;
pub use source::options::{Decode, FourthAxis, OpenOptions};
pub use store::remote::{CacheCounts, DiskCache, RemoteOptions};
pub use surface::Surface;
pub use volume::Volume;
pub use write::{
    MeshWriter, OutputArray, OutputFile, Piece, PyramidWriter, Writer, npy_header, tiled,
};

#[cfg(target_endian = "big")]
compile_error!("voxfeed takes native byte order to be little-endian");
