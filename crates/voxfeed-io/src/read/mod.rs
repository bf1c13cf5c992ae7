//! Reading blocks of volumes: loading each chunk once, and copying its voxels to all who need them.

mod background;
mod cache;
pub mod compressed;
mod gather;
mod inventory;
mod ranged;
mod reader;
mod request;

pub(crate) use self::gather::CHUNKS_AT_ONCE;
pub use self::{
    background::{Buffers, Contents, Inflation, Interruption},
    reader::{Reader, ReaderBuilder},
};
