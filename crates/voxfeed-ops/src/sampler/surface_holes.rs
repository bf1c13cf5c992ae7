//! A sampler's image shows the fill value in a surface's holes, and yet a pipeline knows them as
//! missing.

use cubecl::prelude::*;
use voxfeed_io::DataType;
use voxfeed_kernels::{
    Table,
    pointwise::{Call, Expression, Pointwise, Site, Voxels, all},
};

use crate::{Crop, Image, Result, crop::HOLE};

/// Puts its number into a surface's holes.
struct HolesFilled;

#[cube]
impl Pointwise for HolesFilled {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        select_many(x.equal(&all(HOLE)), site.number(0usize), x)
    }
}

pub(super) fn fill(mut image: Image, crops: &[Crop]) -> Result<Image> {
    if image.data_type() != DataType::F32 {
        return Ok(image);
    }
    let filled = |value: fn(&Crop) -> f64| {
        let values = Vec::from_iter(crops.iter().map(|crop| Some(value(crop))));
        let keys = vec![0; crops.len()];
        let call =
            Call::new::<HolesFilled, _, 1>(&Table::default(), &keys, &values, |&value| [value]);
        Expression::of(&image.array).then(&call, &[], &[]).store()
    };
    let shown = filled(|crop| crop.volume.info().value_of(&crop.volume.info().fill))?;
    (image.with_nan_holes, image.array) = (Some(filled(|_| f64::NAN)?), shown);
    Ok(image)
}
