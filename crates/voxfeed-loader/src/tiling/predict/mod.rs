//! A model over all tiles of a case.

mod batches;
mod blend;
mod model_sample;
mod run;
mod settings;
mod survey;
mod sweep;

use std::{ops::ControlFlow, path::Path, sync::Arc};

use itertools::Itertools;
use voxfeed_io::{DataType, RemoteOptions, tiled::Completion};
use voxfeed_kernels::blend::Activation;
use voxfeed_ops::{
    Device, Image,
    pipeline::{Axis, Pipeline},
};

use self::settings::Settings;
use super::monitor::{Monitor, Progress};
use crate::{
    BoxError, DeviceBatch, Result, Shard,
    datasets::{Case, Place},
};

/// What a prediction writes for each voxel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Predicted {
    /// The model's blended outputs, as `float32`.
    #[default]
    Logits,
    /// The softmax of those as bytes, where 255 stands for 1. One channel gets its sigmoid.
    Probabilities,
    /// The sigmoid of each channel as bytes, for classes that may overlap.
    Sigmoids,
    /// The number of the greatest channel, as labels. One channel gives 1 where it is above 0.
    Argmax,
}

impl Predicted {
    /// What is made of so many `channels`: by which activation, in how many channels, and of which type.
    fn of(self, channels: usize) -> (Activation, usize, DataType) {
        match (self, channels) {
            (Self::Logits, _) => (Activation::None, channels, DataType::F32),
            (Self::Sigmoids, _) | (Self::Probabilities, 1) => {
                (Activation::Sigmoid, channels, DataType::U8)
            }
            (Self::Probabilities, _) => (Activation::Softmax, channels, DataType::U8),
            (Self::Argmax, ..=0x100) => (Activation::Argmax, 1, DataType::U8),
            (Self::Argmax, ..=0x1_0000) => (Activation::Argmax, 1, DataType::U16),
            (Self::Argmax, _) => (Activation::Argmax, 1, DataType::U32),
        }
    }
}

/// How a model is run over a whole [`Case`], in overlapping tiles. `voxfeed::predict` runs it.
///
/// The model sees the case's grid, with any spacing, orientation and normalisation that the case was
/// given. The output lies on the stored voxels of the case's first volume.
///
/// A tile is skipped if all that lies under it is outside the [mask](Self::within), missing, or in
/// absent chunks. Voxels that get no prediction are NaN, or for bytes and labels 0.
#[must_use]
pub struct Prediction<'a> {
    settings: Settings,
    progress: Option<Progress<'a>>,
}

impl<'a> Prediction<'a> {
    /// Tiles of the ZYX or YX shape `tile`. The model's outputs for neighbouring tiles share at least
    /// `overlap` voxels along each axis.
    pub fn new(case: Case, tile: impl AsRef<[usize]>, overlap: impl AsRef<[usize]>) -> Self {
        let (tile, overlap) = (tile.as_ref().into(), overlap.as_ref().into());
        let (values, mirrors, mask, pipeline, levels, blend_bytes, model_id, access) =
            Default::default();
        let settings = Settings {
            case,
            tile,
            overlap,
            values,
            mirrors,
            mask,
            pipeline,
            batch_size: 4,
            levels,
            blend_bytes,
            model_id,
            access,
        };
        Self { settings, progress: None }
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Sets what is written. The default is [`Predicted::Logits`].
    pub fn values(self, values: Predicted) -> Self {
        self.set(|it| it.values = values)
    }

    /// Averages the model's outputs over all ways to mirror a tile along these `axes`. Each axis doubles
    /// the work. By default there is none.
    pub fn mirrors(self, axes: impl IntoIterator<Item = Axis>) -> Self {
        self.set(|it| it.mirrors = axes.into_iter().sorted().dedup().collect())
    }

    /// Predicts only where the case's array called `mask` is neither 0 nor missing.
    pub fn within(self, mask: impl Into<String>) -> Self {
        self.set(|it| it.mask = Some(mask.into()))
    }

    /// Sets the steps that each tile goes through before the model, such as the normalisation that it
    /// was trained with. They must not move voxels. By default there are none.
    pub fn pipeline(self, pipeline: Pipeline) -> Self {
        self.set(|it| it.pipeline = pipeline)
    }

    /// The most tiles in a batch, from 1 to 65,536. The default is 4. All batches are equally large, so
    /// the last is padded.
    pub fn batch_size(self, tiles: usize) -> Self {
        self.set(|it| it.batch_size = tiles)
    }

    /// Sets the number of levels in a `.zarr`, level 0 included. By default the last is the first to fit
    /// in one chunk.
    pub fn levels(self, levels: usize) -> Self {
        self.set(|it| it.levels = Some(levels))
    }

    /// The budget for blending on the device. The default is an eighth of a GPU's memory, or 2 GiB.
    ///
    /// A wide volume is swept in columns that fit it. Tiles on the face between two columns go through
    /// the model twice, so a larger budget saves time. The result is the same.
    pub fn blend_bytes(self, bytes: usize) -> Self {
        self.set(|it| it.blend_bytes = Some(bytes))
    }

    /// Names the model, such as by its checkpoint. A run then takes up the work of any run with the same
    /// name. By default the model must give the same outputs for one tile, which a random one does not.
    pub fn model_id(self, name: impl Into<String>) -> Self {
        self.set(|it| it.model_id = Some(name.into()))
    }

    /// This process's share of a Zarr output. The default is [`Shard::from_env`].
    pub fn shard(self, shard: Shard) -> Self {
        self.set(|it| it.access.shard = Some(shard))
    }

    /// Sets how the output's bucket is reached.
    pub fn remote(self, options: RemoteOptions) -> Self {
        self.set(|it| it.access.remote = options)
    }

    /// Calls `progress` with the fraction that is done, after each batch and while the run waits. If it
    /// breaks off, the run ends. By default a bar shows on a terminal.
    pub fn progress(self, progress: impl FnMut(f64) -> ControlFlow<()> + 'a) -> Self {
        Self { progress: Some(Box::new(progress)), ..self }
    }

    /// Runs a `model` of any framework, and writes its blended outputs to `path`.
    ///
    /// `stage` turns each batch into the model's input, on the thread that has sampled it. `model` runs
    /// on this thread, and returns `f32` on `device`, which this thread's kernels may read.
    ///
    /// # Errors
    ///
    /// If a setting does not fit the case, the case cannot be read, the model fails or gives another
    /// shape, `path` cannot be written or would change the case, or the run is broken off. An earlier
    /// output then stays, unless a bucket has begun to copy the finished one into its place.
    pub fn run<B: Send + 'static>(
        self,
        path: impl AsRef<Path>,
        device: &Device,
        stage: impl Fn(DeviceBatch<Place>) -> Result<B> + Send + Sync + 'static,
        mut model: impl FnMut(B) -> Result<Image, BoxError>,
    ) -> Result<Completion> {
        let (Self { settings, progress }, stage) = (self, Arc::new(stage));
        settings.access.complete(device, &mut Monitor::new(progress), |access, monitor| {
            let settings = Settings { access: access.clone(), ..settings.clone() };
            run::write(&settings, path.as_ref(), device, stage.clone(), &mut model, monitor)
        })
    }
}
