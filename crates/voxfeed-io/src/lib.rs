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

mod axes;
mod background;
mod block;
mod cache;
mod chunk;
mod codec;
mod data_type;
mod declared;
mod error;
mod formats;
mod gather;
mod geo_keys;
mod info;
mod inventory;
mod json;
mod marked;
mod note;
mod options;
#[doc(hidden)]
pub mod packed;
mod place;
mod ranged;
mod reader;
mod request;
mod revision;
mod source;
mod store;
mod surface;
mod volume;
mod write;

pub use axes::Axes;
#[doc(hidden)]
pub use background::{Buffers, Interruption};
pub use block::Block;
pub use cache::CacheCounts;
pub use data_type::{DataType, Element};
pub use error::{Error, Result};
pub use info::{ArrayInfo, Scaling};
pub use options::{Decode, OpenOptions};
pub use place::{Placement, unit_ratio};
pub use reader::{Reader, ReaderBuilder};
#[doc(hidden)]
pub use revision::{Revision, Stamped};
pub use store::{DiskCache, RemoteOptions};
pub use surface::Surface;
pub use volume::Volume;
#[doc(hidden)]
pub use write::npy_header;
pub use write::{MeshWriter, OutputFile, Piece, PyramidWriter, Writer, stop_signals};

#[cfg(target_endian = "big")]
compile_error!("voxfeed takes native byte order to be little-endian");
