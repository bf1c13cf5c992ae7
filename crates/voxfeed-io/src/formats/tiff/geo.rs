//! GeoTIFF's placement, and GDAL's nodata value.

use tiff::tags::Tag;

use super::file::{TiffFile, invalid};
use crate::DataType;

const RASTER_TYPE_KEY: u16 = 1025;
const PIXEL_IS_POINT: u16 = 2;

/// GDAL's six numbers for the image at full resolution, if it is georeferenced.
pub(super) fn geotransform(file: &mut TiffFile) -> Result<Option<[f64; 6]>, String> {
    let mut numbers = |tag| {
        let value = file
            .tags()
            .find_tag(tag)
            .and_then(|value| value.map(|value| value.into_f64_vec()).transpose());
        value.map(Option::unwrap_or_default).map_err(invalid)
    };
    let tags = [
        numbers(Tag::ModelTransformationTag)?,
        numbers(Tag::ModelPixelScaleTag)?,
        numbers(Tag::ModelTiepointTag)?,
    ];
    let mut transform = match tags.each_ref().map(Vec::as_slice) {
        [&[a, b, _, x, c, d, _, y, ..], ..] => [x, a, b, y, c, d],
        [_, &[width, height, ..], &[column, row, _, x, y, ..]] => {
            [x - column * width, width, 0.0, y + row * height, 0.0, -height]
        }
        _ => return Ok(None),
    };

    let keys = file
        .tags()
        .find_tag_unsigned_vec::<u16>(Tag::GeoKeyDirectoryTag)
        .map_err(invalid)?
        .unwrap_or_default();
    if keys.as_chunks().0.contains(&[RASTER_TYPE_KEY, 0, 1, PIXEL_IS_POINT]) {
        // The file speaks of the first pixel's centre, and GDAL's numbers of its corner.
        transform[0] -= f64::midpoint(transform[1], transform[2]);
        transform[3] -= f64::midpoint(transform[4], transform[5]);
    }
    Ok(Some(transform))
}

/// The bytes of the nodata value. A value that the type cannot hold marks no pixel, and gives `None`.
pub(super) fn nodata(file: &mut TiffFile, data_type: DataType) -> Result<Option<Vec<u8>>, String> {
    let text = file.text(Tag::GdalNodata)?;
    let Ok(value) = text.parse::<f64>() else { return Ok(None) };
    let bits = 8 * data_type.size() as u32;
    Ok(match data_type {
        DataType::F16 => Some(half::f16::from_f64(value).to_le_bytes().into()),
        DataType::F32 => Some((value as f32).to_le_bytes().into()),
        DataType::F64 => Some(value.to_le_bytes().into()),
        _ => {
            let least = if data_type.name().starts_with('i') { -(1i128 << (bits - 1)) } else { 0 };
            let whole = text.parse().ok().or((value.fract() == 0.0).then_some(value as i128));
            let held = whole.filter(|whole| (least..least + (1 << bits)).contains(whole));
            held.map(|whole| whole.to_le_bytes()[..data_type.size()].into())
        }
    })
}
