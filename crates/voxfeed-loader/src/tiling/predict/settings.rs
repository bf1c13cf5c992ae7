//! A prediction's settings: what they must satisfy, and the output that they ask for.

use std::path::Path;

use voxfeed_io::{
    OutputArray, Writer,
    tiled::{Draft, Layout},
};
use voxfeed_ops::{
    Seed,
    pipeline::{Axis, Pipeline},
};

use super::{Predicted, model_sample::ModelSample};
use crate::{
    Fingerprint, Result,
    datasets::Case,
    error::{ensure, ensure_count},
    tiling::{
        destination::{Access, Output, is_zarr},
        inputs::Inputs,
        monitor::Monitor,
    },
};

#[derive(Clone)]
pub(super) struct Settings {
    pub case: Case,
    pub tile: Vec<usize>,
    pub overlap: Vec<usize>,
    pub values: Predicted,
    pub mirrors: Vec<Axis>,
    pub mask: Option<String>,
    pub pipeline: Pipeline,
    pub batch_size: usize,
    pub levels: Option<usize>,
    pub blend_bytes: Option<usize>,
    pub model_id: Option<String>,
    pub access: Access,
}

impl Settings {
    /// Refuses all that can be known to be wrong without the model. Gives the ZYX tile and overlap.
    pub fn check(&self, path: &Path) -> Result<([usize; 3], [usize; 3])> {
        let Self { case, tile, overlap, batch_size, .. } = self;
        let zyx = (
            Case::common_crop_shape(std::slice::from_ref(case), tile)?,
            case.with_z("an overlap", overlap, 0)?,
        );
        ensure((0..3).all(|axis| zyx.1[axis] < zyx.0[axis]), || {
            format!("the overlap {overlap:?} must be smaller than the tiles of {tile:?}")
        })?;
        ensure_count(*batch_size, 1 << 16, || {
            format!("batch_size: {batch_size} is not between 1 and 65536")
        })?;
        ensure(case.rank() == 3 || !self.mirrors.contains(&Axis::Z), || {
            "a 2D case cannot be mirrored along z".into()
        })?;
        ensure(is_zarr(path)? || self.levels.is_none_or(|levels| levels == 1), || {
            format!("{}: only .zarr can have several levels", path.display())
        })?;
        self.mask.iter().try_for_each(|mask| case.mask_in(mask, case.block(1)).map(drop))?;
        self.pipeline.plan(&[Seed::new(0)])?.check_keeps_place(tile)?;
        case.volumes().try_for_each(|input| Writer::check_apart(path, input))?;
        Ok(zyx)
    }

    /// The output for a model of so many `channels`, in pieces whose sums take at most `piece_bytes`.
    pub fn layout(&self, channels: usize, piece_bytes: usize) -> Result<Layout> {
        let (stored, (_, results, data_type)) = (self.case.as_stored(), self.values.of(channels));
        let (source, region) =
            (stored.volumes().next().expect("a case has a volume"), stored.block(results));
        let array = match self.values {
            Predicted::Argmax => OutputArray::of_ids(source, region, data_type),
            _ => OutputArray::predicted(source, region, data_type).with_gaps(),
        };
        let grid_voxels = self.case.block(1).voxels().div_ceil(stored.block(1).voxels().max(1));
        Ok(Layout::new(array, piece_bytes / sums_bytes(channels) / grid_voxels, None)?)
    }

    /// Starts the output for a model of so many `channels`, or takes up its draft.
    pub fn open(
        &self,
        path: &Path,
        layout: Layout,
        (channels, sample): (usize, ModelSample),
        inputs: &Inputs,
        monitor: &mut Monitor,
    ) -> Result<Output> {
        if !is_zarr(path)? {
            return Output::file(path, layout);
        }
        let (path, layout, settings) =
            (path.to_owned(), layout.with_pyramid(self.levels)?, self.clone());
        let inputs = inputs.clone();
        let open = move |_: &_| {
            let job = settings.access.job(inputs.job_key(&settings.describe(channels))?)?;
            match settings.model_id {
                Some(_) => Ok(Draft::open(path, layout, &job)?),
                None => sample.open_draft(&path, &layout, job),
            }
        };
        monitor.run(open).map(Output::zarr)
    }

    /// All settings that decide the output of a model of so many `channels`.
    fn describe(&self, channels: usize) -> String {
        let (mut case, Self { tile, overlap, values, mirrors, mask, model_id, .. }) =
            (Fingerprint::new(), self);
        self.case.fingerprint(&mut case);
        let decisive = (case.settings(), channels, tile, overlap, values, mirrors, mask, model_id);
        format!("predict {decisive:?} {}", self.pipeline.to_toml())
    }
}

/// The bytes of one voxel's sums and weight.
pub(super) fn sums_bytes(channels: usize) -> usize {
    (channels + 1) * size_of::<f32>()
}
