//! HDF5's filters, as our codecs.

use std::sync::Arc;

use hdf5_reader::messages::filter_pipeline::{
    FILTER_DEFLATE, FILTER_FLETCHER32, FILTER_NBIT, FILTER_SCALEOFFSET, FILTER_SHUFFLE,
    FILTER_SZIP, FilterDescription,
};

use crate::{
    Error, Result,
    codec::{Codec, Codecs, Compression, Fletcher32, Shuffle},
};

/// The numbers under which the HDF Group has registered these filters.
const BZIP2: u16 = 307;
const LZF: u16 = 32000;
const BLOSC: u16 = 32001;
const ZSTD: u16 = 32015;

pub(super) fn codecs(filters: &[FilterDescription]) -> Result<Codecs> {
    filters.iter().map(codec).collect()
}

fn codec(filter: &FilterDescription) -> Result<Arc<dyn Codec>> {
    Ok(match (filter.id, &filter.client_data[..]) {
        (FILTER_SHUFFLE, &[size @ (1 | 2 | 4 | 8)]) => {
            Arc::new(Shuffle { voxel_size: size as usize })
        }
        (FILTER_FLETCHER32, _) => Arc::new(Fletcher32),
        // h5py calls this filter gzip.
        (FILTER_DEFLATE, _) => Arc::new(Compression::Zlib),
        (BZIP2, _) => Arc::new(Compression::Bzip2),
        (LZF, _) => Arc::new(Compression::Lzf),
        (BLOSC, _) => Arc::new(Compression::Blosc),
        (ZSTD, _) => Arc::new(Compression::Zstd),
        (number, _) => {
            let name = match number {
                FILTER_SZIP => "szip",
                FILTER_NBIT => "nbit",
                FILTER_SCALEOFFSET => "scaleoffset",
                // A plugin may add its home page to its name.
                _ => filter
                    .name
                    .as_deref()
                    .and_then(|name| name.split(';').next())
                    .unwrap_or_default(),
            };
            return Err(Error::unsupported(format!(
                "the filter {name:?} ({number}) is not supported"
            )));
        }
    })
}
