//! A plan on one array of any size.

mod tile_shape;
mod tiled;
mod whole;

use std::{ops::ControlFlow, path::Path, sync::Arc};

use voxfeed_io::{DataType, OutputArray, RemoteOptions, Volume, tiled::Completion};
use voxfeed_ops::{
    Device, Role,
    loading::TiledProgram,
    pipeline::{Launch, Plan},
    sampler::Values,
};

use super::{
    destination::{Access, is_zarr},
    monitor::{Monitor, Progress},
};
use crate::{Error, Result, Shard, error::ensure};

/// A larger array goes by tiles, if its steps can.
const MOST_UNTILED_VOXELS: usize = 1 << 26;
/// The most that a device takes as one array.
const MAX_WHOLE_VOXELS: usize = 1 << 31;

/// Runs a [`Plan`] on a volume of any size, and writes the result, as `voxfeed apply` does.
///
/// A large array goes by tiles, with the same result as if it were whole. A tiled run into Zarr is
/// shared out among ranks, and is taken up again after a kill.
///
/// ```
/// # mod voxfeed { pub use {voxfeed_io::Volume, voxfeed_loader::*, voxfeed_ops::{Seed, pipeline}}; }
/// use voxfeed::{Apply, Seed, Volume, pipeline::{Pipeline, steps::*}};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("smooth.zarr");
/// let scan = Volume::from_vec(&[40, 50], vec![7u8; 2000])?;
/// let plan = Pipeline::new().then(GaussianBlur::new(1.5)).plan(&[Seed::new(0)])?;
/// Apply::new(&scan, &plan).tile([16, 16]).write(&path)?;
/// assert_eq!(Volume::open(&path)?.info().shape, [1, 1, 40, 50]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Apply<'a> {
    plan: &'a Plan,
    source: Source,
    tile: Option<Vec<usize>>,
    device: Option<Device>,
    access: Access,
    progress: Option<Progress<'a>>,
    explain: Box<dyn FnMut(&Launch) + 'a>,
}

/// All that decides the result, beside the plan.
#[derive(Clone)]
struct Source {
    volume: Volume,
    is_labels: bool,
    result: Option<String>,
}

impl<'a> Apply<'a> {
    /// Prepares to run `plan`, which is for one sample, on all of `volume`.
    pub fn new(volume: &Volume, plan: &'a Plan) -> Self {
        let source = Source { volume: volume.clone(), is_labels: false, result: None };
        let (tile, device, access, progress) = Default::default();
        Self { plan, source, tile, device, access, progress, explain: Box::new(|_| ()) }
    }

    /// Whether the volume holds ids, which keep their type and are never blended. By default it is an image.
    pub fn labels(mut self, is_labels: bool) -> Self {
        self.source.is_labels = is_labels;
        self
    }

    /// Lets the steps obey `on` and `into`, with the volume as `image`, and writes the array of this
    /// `name`. By default every step acts on the one array.
    pub fn result(mut self, name: impl Into<String>) -> Self {
        self.source.result = Some(name.into());
        self
    }

    /// Works in tiles of at most this ZYX or YX shape, without their halo. By default a small array is
    /// one tile, and a large one has tiles that suit the device.
    pub fn tile(mut self, shape: impl AsRef<[usize]>) -> Self {
        self.tile = Some(shape.as_ref().into());
        self
    }

    /// Sets the device. The default is [`Device::best`].
    pub fn device(mut self, device: &Device) -> Self {
        self.device = Some(device.clone());
        self
    }

    /// This process's share of a tiled Zarr output. The default is [`Shard::from_env`].
    pub fn shard(mut self, shard: Shard) -> Self {
        self.access.shard = Some(shard);
        self
    }

    /// Sets how the output's bucket is reached.
    pub fn remote(mut self, options: RemoteOptions) -> Self {
        self.access.remote = options;
        self
    }

    /// Calls `progress` with the fraction that is done, many times a second. If it breaks off, the run
    /// ends at once. By default a bar shows on a terminal.
    pub fn progress(mut self, progress: impl FnMut(f64) -> ControlFlow<()> + 'a) -> Self {
        self.progress = Some(Box::new(progress));
        self
    }

    /// Calls `explain` with each launch, before any of them runs.
    pub fn explain(mut self, explain: impl FnMut(&Launch) + 'a) -> Self {
        self.explain = Box::new(explain);
        self
    }

    /// Writes the result to `path`, in the [format](voxfeed_io::Writer::create) of its extension. A
    /// `.zarr` may lie in a bucket.
    ///
    /// # Errors
    ///
    /// If a step does not fit the volume, or must run by tiles and cannot; if the volume cannot be
    /// read; if `path` cannot be written or would change the volume; or if `progress` breaks off. An
    /// earlier output then stays, unless a bucket has begun to copy the finished one into its place.
    pub fn write(self, path: impl AsRef<Path>) -> Result<Completion> {
        let Self { plan, mut source, tile, device, access, progress, mut explain } = self;
        let (path, info) = (path.as_ref(), source.volume.info());
        is_zarr(path)?;
        let tile = tile.map(|tile| zyx(&tile, &source.volume)).transpose()?;
        if source.is_labels {
            info.scaling.map(|_| info.check_holds_ids()).transpose()?;
            source.volume = source.volume.with_mask_as_nodata().clone();
        }
        let (role, values) = source.sampling(plan);
        let voxels = source.volume.info().bounds().voxels();
        let compile =
            || TiledProgram::compile(plan, &source.volume, role, values, source.result.as_deref());
        let program = match (tile, voxels) {
            (_, 0) | (None, ..=MOST_UNTILED_VOXELS) => None,
            (None, ..=MAX_WHOLE_VOXELS) => {
                compile().ok().filter(TiledProgram::takes_missing_voxels)
            }
            (None, _) => Some(compile().map_err(|error| too_large(error, &source.volume))?),
            (Some(_), _) => Some(compile()?),
        };
        let (device, mut monitor) = (device.map_or_else(Device::best, Ok)?, Monitor::new(progress));
        if let Some(program) = program {
            match tiled::Run::new(program, &source, tile, &device) {
                Ok(run) => {
                    run.launches().iter().for_each(&mut explain);
                    let run = Arc::new(run);
                    return access.complete(&device, &mut monitor, |access, monitor| {
                        run.write(path, (plan, &source), access, monitor)
                    });
                }
                // The halo may be larger than the array.
                Err(_) if tile.is_none() && voxels <= MAX_WHOLE_VOXELS => {}
                Err(error) => return Err(error),
            }
        }
        whole::write(path, (plan, &source), &device, &access, &mut monitor, &mut explain)
    }
}

impl Source {
    fn sampling(&self, plan: &Plan) -> (Role, Values) {
        if self.is_labels {
            (Role::Label, Values::Stored)
        } else {
            (Role::Image, plan.values_for(&self.volume))
        }
    }

    /// The array for a result of this `role`, CZYX `shape` and type, from voxels that were `sampled` in another or the same.
    fn output(
        &self,
        role: Role,
        shape: [usize; 4],
        data_type: DataType,
        sampled: DataType,
    ) -> OutputArray {
        // On the device, `bool` is `uint8`.
        let is_kept = role == Role::Label && data_type == sampled;
        let data_type = if is_kept { self.volume.info().data_type } else { data_type };
        match role {
            Role::List => OutputArray::table(&self.volume, [shape[2], shape[3]], data_type),
            _ if is_kept && self.is_labels => {
                OutputArray::derived(&self.volume, shape, data_type).of_labels(true)
            }
            _ => {
                OutputArray::computed(&self.volume, shape, data_type).of_labels(role == Role::Label)
            }
        }
    }
}

fn zyx(tile: &[usize], volume: &Volume) -> Result<[usize; 3]> {
    let (location, rank) = (&volume.info().location, volume.info().axes.spatial_rank());
    ensure(tile.len() == rank && !tile.contains(&0), || {
        format!("{location}: a tile needs {rank} numbers above 0, not {tile:?}")
    })?;
    Ok([if rank == 2 { 1 } else { tile[0] }, tile[rank - 2], tile[rank - 1]])
}

/// Says why the array had to go by tiles, which `refusal` is about.
fn too_large(refusal: voxfeed_ops::Error, volume: &Volume) -> Error {
    let (location, shape) = (&volume.info().location, volume.info().shape);
    Error::OverLimit(format!(
        "{location}: {shape:?} is past the limit of 2^31 voxels for work on a whole array, and {refusal}"
    ))
}
