//! The arrays that a pipeline starts from.

use std::sync::Arc;

use voxfeed_io::{DataType, Volume};
use voxfeed_kernels::{Table, combine::Formula};

use super::{CropRead, Graph, NamedArray, NodeState, ProgramInput, precision::Precision};
use crate::{
    Crop, Error, Image, Interpolation, Result, Role,
    crop::Values,
    image::{ImageMetadata, ImageSpec, VoxelShape},
    sampler::{SamplingError, describe_output},
};

/// All that steps need to know of an array before its voxels exist.
#[derive(Clone)]
pub(in crate::pipeline) struct Input {
    name: Arc<str>,
    pub(super) role: Role,
    pub(super) spec: ImageSpec,
    metadata: ImageMetadata,
    pub has_missing: bool,
    is_wide: bool,
    pub(super) read: Option<CropRead>,
}

impl Input {
    pub fn of_image(name: &str, role: Role, image: &Image) -> Self {
        let Image { ref metadata, has_missing, is_wide, .. } = *image;
        let (name, spec, metadata) = (name.into(), image.spec(), metadata.clone());
        Self { name, role, spec, metadata, has_missing, is_wide, read: None }
    }

    /// An array that is still to be read from `crops`. If a step `wants_detail`, an image of a wide
    /// type is read as `f64`.
    pub fn of_crops(
        name: &str,
        role: Role,
        mut crops: Vec<Crop>,
        wants_detail: bool,
    ) -> Result<Self, SamplingError> {
        let is_wide = role == Role::Image && wants_detail && crops.iter().any(Crop::is_wide);
        let values = match role {
            Role::Label | Role::Mask => Values::Label,
            _ if is_wide => Values::Wide,
            _ => Values::Float,
        };
        if role == Role::Mask {
            crops.iter_mut().for_each(Crop::pad_with_zero);
        }
        let spec = SamplingError::attributing(&crops, |crops| {
            crops.iter().try_for_each(|crop| crop.lattice(Interpolation::Linear).map(drop))?;
            describe_output(crops, values)
        })?;
        let metadata = crops.iter().map(|crop| crop.metadata(values)).collect();
        let read = Some(CropRead { crops: crops.into(), values, fold: None });
        // Points are padded with NaN, and no step minds that.
        Ok(Self {
            name: name.into(),
            role,
            spec,
            metadata,
            has_missing: role == Role::Points,
            is_wide,
            read,
        })
    }

    /// All of `volume`, as if it had been sampled as `values`, however large it is.
    pub fn of_volume(
        name: &str,
        role: Role,
        volume: &Volume,
        values: Values,
        has_missing: bool,
    ) -> Result<Self> {
        let crops = [Crop::of_block(volume, volume.info().bounds())];
        let (spec, metadata) =
            (describe_output(&crops, values)?, [crops[0].metadata(values)].into_iter().collect());
        let is_wide = values == Values::Wide;
        Ok(Self { name: name.into(), role, spec, metadata, has_missing, is_wide, read: None })
    }

    /// One image that stands for the spatial `shape`, and is never stored.
    pub fn of_grid(shape: &[usize], samples: usize) -> Result<Self> {
        let (name, spec) =
            ("image".into(), ImageSpec::new(&[&[samples, 1], shape].concat(), DataType::F32)?);
        let (metadata, has_missing, is_wide, read) = Default::default();
        Ok(Self { name, role: Role::Image, spec, metadata, has_missing, is_wide, read })
    }

    /// The input whose voxels geometry is measured in.
    pub(super) fn grid_among(inputs: &[Self]) -> Option<&Self> {
        let grids = inputs.iter().filter(|input| input.role.is_grid());
        grids.rev().max_by_key(|input| input.role.grid_priority(input.spec))
    }

    /// Each sample's voxel shape on the grid of `inputs`, unless all are cubes.
    pub fn voxel_shapes(inputs: &[Self]) -> Option<Vec<VoxelShape>> {
        let grid = Self::grid_among(inputs)
            .filter(|it| it.metadata.any(|it| it.voxel != VoxelShape::CUBE))?;
        Some(grid.metadata.each(grid.spec.samples(), |sample| sample.voxel))
    }
}

impl Graph {
    /// A graph of `inputs` alone. Arrays that do not know their voxels' shape take it from
    /// `voxels`, which are those of the grid.
    pub fn new(
        table: Table,
        inputs: &[Input],
        samples: usize,
        voxels: Option<&[VoxelShape]>,
        may_fold: bool,
    ) -> Result<Self> {
        // All arrays fold or none, or they would disagree beyond their crops.
        let is_affine = |read: &CropRead| read.crops.iter().all(Crop::is_affine);
        let is_leading =
            may_fold && inputs.iter().all(|it| it.read.as_ref().is_some_and(is_affine));
        let mut graph = Self { table, samples, is_leading, ..Self::default() };
        graph.add_inputs(inputs)?;
        if let Some((voxels, grid)) = voxels.zip(Input::grid_among(inputs)) {
            for (named, input) in
                graph.named.iter_mut().zip(inputs).filter(|it| it.1.role.is_grid())
            {
                named.metadata = named.metadata.changed(samples, |number, sample| {
                    if sample.voxel == VoxelShape::CUBE {
                        sample.voxel =
                            voxels[number].regridded(grid.spec.lengths(), input.spec.lengths());
                    }
                });
            }
        }
        Ok(graph)
    }

    pub(super) fn add_inputs(&mut self, inputs: &[Input]) -> Result<()> {
        for (number, Input { name, role, spec, metadata, has_missing, is_wide, read }) in
            inputs.iter().cloned().enumerate()
        {
            if spec.samples() != self.samples {
                let (shape, seeds) = (spec.shape(), self.samples);
                return Err(Error::Invalid(format!(
                    "`{name}` is {shape:?}, but there are {seeds} seeds"
                )));
            }
            let node = self.add(
                spec,
                if read.is_some() { NodeState::Unread } else { NodeState::Stored },
                name.clone(),
            );
            self.nodes[node.0].has_missing = has_missing;
            let precision = if is_wide { Precision::Wide } else { Precision::Plain };
            let mut named = NamedArray {
                name,
                role,
                node,
                metadata,
                precision,
                converted_by: None,
                is_delivered: true,
            };
            match read {
                Some(read) => {
                    self.nodes[node.0].read = Some((number, read));
                    named.node = self.with_vectors_lined_up(&named);
                }
                None => {
                    self.given.push(ProgramInput { node, input: number, read: None, lazy: node });
                    self.mark_nodata(&mut named)?;
                }
            }
            self.named.push(named);
        }
        Ok(())
    }

    /// Turns an image that was sampled in its stored type into floats, with NaN for its nodata.
    fn mark_nodata(&mut self, named: &mut NamedArray) -> Result<()> {
        if named.role.holds_ids() || !named.metadata.any(|sample| sample.nodata.is_some()) {
            return Ok(());
        }
        let numbers =
            named.metadata.each(self.samples, |it| it.nodata.map(|nodata| [nodata, 1.0, 0.0, 0.0]));
        let marked = self
            .combine("nodata", Formula::Except, &[named.node])
            .with_numbers(numbers)
            .floats()?;
        self.nodes[marked.0].has_missing = true;
        named.node = marked;
        named.metadata = named.metadata.changed(self.samples, |_, sample| sample.nodata = None);
        Ok(())
    }
}
