//! Reading blocks of volumes: loading each chunk once, and copying its voxels to all who need them.

mod ahead;
mod background;
mod cache;
pub mod compressed;
mod decodes;
mod gather;
mod inventory;
mod ranged;
mod reader;
mod request;

pub(crate) use self::gather::CHUNKS_AT_ONCE;
pub use self::{
    background::{Buffers, Contents, Inflation, Interruption},
    decodes::DecodeCounts,
    reader::{Reader, ReaderBuilder},
};
