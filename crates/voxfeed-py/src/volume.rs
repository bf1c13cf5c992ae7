//! Opening volumes, and reading boxes of them into host memory.

use std::{collections::BTreeMap, path::PathBuf, sync::LazyLock};

use pyo3::{prelude::*, pybacked::PyBackedBytes, types::PyByteArray};
use voxfeed_io::{self as io, Block, DataType, DiskCache, FourthAxis, Reader, RemoteOptions};
use voxfeed_ops::{
    Crop,
    sampler::{Sampler, Values},
};

use crate::{
    array::byte_array,
    device,
    error::{Error, Result},
    process::Local,
    wait,
    words::choose,
};

/// All slices share one reader, and so one budget for decoded chunks.
static READER: LazyLock<io::Result<Reader>> = LazyLock::new(|| Reader::builder().build());
/// For the bricks of a volume whose values have a scale.
const BRICK_CACHE_BYTES: usize = 16 << 20;

#[pyclass(frozen)]
pub struct OpenOptions(pub Local<io::OpenOptions>);

/// The keywords of `voxfeed.OpenOptions`, all of which are given.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Keywords {
    level: usize,
    time: Option<usize>,
    series: Option<usize>,
    channels: Option<Vec<usize>>,
    channels_at: Option<usize>,
    fourth_axis: Option<String>,
    stored: bool,
    strided_levels: bool,
    storage: BTreeMap<String, String>,
    disk_cache: Option<PathBuf>,
    disk_cache_bytes: u64,
    immutable: bool,
    forbidden_is_absent: bool,
    instance_credentials: bool,
}

impl Keywords {
    fn options(self) -> Result<io::OpenOptions> {
        let mut remote = RemoteOptions::default()
            .immutable(self.immutable)
            .forbidden_is_absent(self.forbidden_is_absent)
            .instance_credentials(self.instance_credentials);
        remote = self.storage.into_iter().fold(remote, |it, (key, value)| it.set(key, value));
        if let Some(folder) = self.disk_cache {
            remote = remote.disk_cache(DiskCache::new(folder, self.disk_cache_bytes)?);
        }
        let mut options = io::OpenOptions::default()
            .remote(remote)
            .level(self.level)
            .stored(self.stored)
            .strided_levels(self.strided_levels);
        options = self.time.into_iter().fold(options, io::OpenOptions::time);
        options = self.series.into_iter().fold(options, io::OpenOptions::series);
        options = self.channels.into_iter().fold(options, io::OpenOptions::channels);
        options = self.channels_at.into_iter().fold(options, io::OpenOptions::channels_at);
        let axes = [("channels", FourthAxis::Channels), ("time", FourthAxis::Time)];
        let fourth_axis = self.fourth_axis.map(|word| choose("fourth_axis", &word, &axes));
        Ok(fourth_axis.transpose()?.into_iter().fold(options, io::OpenOptions::fourth_axis))
    }
}

#[pymethods]
impl OpenOptions {
    #[new]
    fn new(py: Python<'_>, keywords: Keywords) -> Result<Self> {
        wait::run(py, || Ok(Self(keywords.options()?.into())))
    }
}

#[pyclass(frozen)]
pub struct Volume(pub Local<io::Volume>);

#[derive(IntoPyObject)]
struct Description {
    location: String,
    axes: &'static str,
    shape: Vec<usize>,
    chunks: Vec<usize>,
    dtype: &'static str,
    levels: usize,
    nodata: Option<f64>,
}

#[pymethods]
impl Volume {
    #[staticmethod]
    fn open(py: Python<'_>, name: PathBuf, options: &OpenOptions) -> Result<Self> {
        let options = options.0.get()?.clone();
        wait::run(py, move || Ok(Self(options.open(name)?.into())))
    }

    #[staticmethod]
    fn of_bytes(
        py: Python<'_>,
        bytes: PyBackedBytes,
        shape: Vec<usize>,
        dtype: &str,
        has_channels: bool,
    ) -> Result<Self> {
        let types = Vec::from_iter(DataType::ALL.iter().map(|&it| (it.name(), it)));
        let data_type = choose("the array's type", dtype, &types)?;
        let wrap = move || io::Volume::from_bytes(&shape, has_channels, data_type, bytes);
        wait::run(py, || Ok(Self(wrap()?.into())))
    }

    fn declared(
        &self,
        py: Python<'_>,
        nodata: Option<String>,
        fill_id: Option<i64>,
        voxel_size: Option<Vec<f64>>,
    ) -> Result<Self> {
        let mut volume = self.0.get()?.clone();
        wait::run(py, move || {
            volume = nodata.iter().try_fold(volume, |it, nodata| it.with_nodata(nodata))?;
            volume = voxel_size.iter().try_fold(volume, |it, size| it.with_voxel_size(size))?;
            Ok(Self(fill_id.iter().try_fold(volume, |it, &id| it.with_fill_id(id))?.into()))
        })
    }

    fn describe(&self) -> Result<Description> {
        let info = self.0.get()?.info();
        let is_scaled = info.scaling.is_some();
        let nodata = |voxel| if is_scaled { f64::NAN } else { info.value_of(voxel) };
        Ok(Description {
            location: info.location.clone(),
            axes: info.axes.letters(),
            shape: info.axes.select(info.shape),
            chunks: info.axes.select(info.chunk_shape),
            dtype: if is_scaled { DataType::F32 } else { info.data_type }.name(),
            levels: info.levels,
            nodata: info.nodata.as_deref().map(nodata),
        })
    }

    /// The voxels of a CZYX box, in the type that `describe` names.
    fn read<'py>(
        &self,
        py: Python<'py>,
        origin: [i64; 4],
        shape: [usize; 4],
    ) -> Result<Bound<'py, PyByteArray>> {
        let (volume, block) = (self.0.get()?.clone(), Block::new(origin, shape));
        let reader = || READER.clone().map_err(Error::from);
        if volume.info().scaling.is_none() {
            return byte_array(py, &wait::run(py, move || Ok(reader()?.read(&volume, block)?))?);
        }
        // A crop has all channels.
        let channel_bytes = block.voxels() / shape[0].max(1) * size_of::<f32>();
        let channels = wait::run(py, move || {
            let mut sampler =
                Sampler::with_reader(&device::for_kernels("cpu")?, BRICK_CACHE_BYTES, reader()?)?;
            Ok(sampler.sample(&[Crop::of_block(&volume, block)], Values::Float)?.into_bytes()?)
        })?;
        byte_array(py, &channels[origin[0] as usize * channel_bytes..][..shape[0] * channel_bytes])
    }
}
