//! HDF5. The crate hdf5-reader parses its metadata. voxfeed fetches and decodes the chunks itself.

mod attributes;
mod chunked;
mod data_type;
mod file;
mod filters;
mod index;

use std::sync::Arc;

use hdf5_reader::messages::{HdfMessage, layout::DataLayout};

use self::{
    chunked::{ChunkedDataset, Chunks},
    file::Hdf5File,
    index::DatasetIndex,
};
use super::{
    container,
    dense::{DenseArray, DenseShape, Payload},
};
use crate::{
    Error, OpenOptions, Result, array::axes::StoredAxes, codec::Codecs, source::Source,
    store::Location,
};

pub(super) const EXTENSIONS: [&str; 4] = ["h5", "hdf5", "hdf", "he5"];

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    Hdf5File::read(location, |file| {
        let (path, dataset) = file.find(container::inner_path(options))?;
        let (lengths, (data_type, big_endian)) =
            (dataset.shape().to_vec(), data_type::of_dataset(&dataset)?);
        let names = attributes::axis_names(&dataset);
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let stored = StoredAxes::named(lengths.len(), &names, options.channel_axis)?;
        let shape = DenseShape { lengths, stored, data_type, big_endian };

        let mut info = shape.info(location, "HDF5")?;
        info.location = container::joined(&info.location, &path);
        attributes::describe(&dataset, &shape.stored, &mut info);
        let fill = dataset.fill_value().and_then(|fill| fill.value.as_ref());
        if let Some(fill) = fill.filter(|fill| !fill.is_empty()) {
            info.fill = data_type::little_endian(fill, big_endian);
        }

        let (layout, codecs) =
            storage(&file.file.get_or_parse_header(dataset.address())?.messages)?;
        let chunks = match layout {
            DataLayout::Contiguous { address, .. } if file.addresses.is_undefined(address) => {
                Chunks::Unwritten
            }
            DataLayout::Contiguous { address, .. } => {
                let (file_len, start) =
                    (file.addresses.file_len, file.addresses.offset_of(address));
                let payload =
                    Payload { file: location.clone(), file_len, start, codec: None, skip: 0 };
                return DenseArray::open(location, payload, shape, info, options);
            }
            DataLayout::Compact { data } => Chunks::Compact(data.into()),
            DataLayout::Chunked { address, dims, chunk_indexing, .. } => {
                let index =
                    DatasetIndex::new(file, &dataset, address, dims, chunk_indexing, data_type)?;
                Chunks::Indexed(Arc::new(index))
            }
        };
        Ok(Arc::new(ChunkedDataset::new(chunks, codecs, shape, info, options)?))
    })
}

/// How the messages of a dataset's header say that it is stored.
fn storage(messages: &[HdfMessage]) -> Result<(DataLayout, Codecs)> {
    let (mut layout, mut codecs) = (None, Codecs::default());
    for message in messages {
        match message {
            HdfMessage::DataLayout(message) => layout = Some(message.layout.clone()),
            HdfMessage::FilterPipeline(pipeline) => codecs = filters::codecs(&pipeline.filters)?,
            HdfMessage::ExternalFiles(_) => {
                return Err(Error::unsupported(
                    "its voxels are in external files, which is not supported",
                ));
            }
            _ => {}
        }
    }
    Ok((layout.ok_or_else(|| Error::corrupt("the dataset has no layout"))?, codecs))
}
