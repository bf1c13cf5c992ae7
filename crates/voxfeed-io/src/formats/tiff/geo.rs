//! GeoTIFF's placement and reference system, and GDAL's nodata value.

use tiff::tags::Tag;

use super::file::{TiffFile, invalid};
use crate::{DataType, geo_keys::GeoKeys};

fn numbers(file: &mut TiffFile, tag: Tag) -> Result<Vec<f64>, String> {
    let value = file.tags().find_tag(tag);
    let value = value.and_then(|value| value.map(|value| value.into_f64_vec()).transpose());
    value.map(Option::unwrap_or_default).map_err(invalid)
}

pub(super) fn keys(file: &mut TiffFile) -> Result<GeoKeys, String> {
    let directory = file.tags().find_tag_unsigned_vec(Tag::GeoKeyDirectoryTag).map_err(invalid)?;
    Ok(GeoKeys {
        directory: directory.unwrap_or_default(),
        doubles: numbers(file, Tag::GeoDoubleParamsTag)?,
        text: file.text(Tag::GeoAsciiParamsTag)?,
    })
}

/// GDAL's six numbers for the image at full resolution, if it is georeferenced.
pub(super) fn geotransform(file: &mut TiffFile) -> Result<Option<[f64; 6]>, String> {
    let tags = [
        numbers(file, Tag::ModelTransformationTag)?,
        numbers(file, Tag::ModelPixelScaleTag)?,
        numbers(file, Tag::ModelTiepointTag)?,
    ];
    let mut transform = match tags.each_ref().map(Vec::as_slice) {
        [&[a, b, _, x, c, d, _, y, ..], ..] => [x, a, b, y, c, d],
        [_, &[width, height, ..], &[column, row, _, x, y, ..]] => {
            [x - column * width, width, 0.0, y + row * height, 0.0, -height]
        }
        _ => return Ok(None),
    };

    if keys(file)?.pixel_is_point() {
        // The file speaks of the first pixel's centre, and GDAL's numbers of its corner.
        transform[0] -= f64::midpoint(transform[1], transform[2]);
        transform[3] -= f64::midpoint(transform[4], transform[5]);
    }
    Ok(Some(transform))
}

/// The bytes of the nodata value. A value that the type cannot hold marks no pixel, and gives `None`.
pub(super) fn nodata(file: &mut TiffFile, data_type: DataType) -> Result<Option<Vec<u8>>, String> {
    Ok(data_type.voxel_of(&file.text(Tag::GdalNodata)?))
}
