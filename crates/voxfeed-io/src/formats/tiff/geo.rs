//! GeoTIFF's placement and reference system, and GDAL's nodata value.

use tiff::{decoder::IfdDecoder, tags::Tag};

use super::tags::{bytes, invalid, list, text};
use crate::{ArrayInfo, DataType, Result, array::GeoKeys};

/// The greatest `f32`, cut to five digits.
const NEARLY_MAX: f64 = 3.4028e38;

fn numbers(tags: &mut IfdDecoder, tag: Tag) -> Result<Vec<f64>> {
    let value = tags.find_tag(tag);
    let value = value.and_then(|value| value.map(|value| value.into_f64_vec()).transpose());
    value.map(Option::unwrap_or_default).map_err(invalid)
}

pub(super) fn keys(tags: &mut IfdDecoder) -> Result<GeoKeys> {
    let directory = tags.find_tag_unsigned_vec(Tag::GeoKeyDirectoryTag).map_err(invalid)?;
    // Keys point into the text by bytes, so it keeps its length.
    let ascii = |byte: u8| if (1..128).contains(&byte) { char::from(byte) } else { '?' };
    let mut text = bytes(tags, Tag::GeoAsciiParamsTag)?;
    text.pop_if(|last| *last == 0);
    Ok(GeoKeys {
        directory: directory.unwrap_or_default(),
        doubles: numbers(tags, Tag::GeoDoubleParamsTag)?,
        text: text.into_iter().map(ascii).collect(),
    })
}

/// GDAL's six numbers for the image at full resolution, if it is georeferenced.
pub(super) fn geotransform(tags: &mut IfdDecoder) -> Result<Option<[f64; 6]>> {
    let numbers = [
        numbers(tags, Tag::ModelPixelScaleTag)?,
        numbers(tags, Tag::ModelTiepointTag)?,
        numbers(tags, Tag::ModelTransformationTag)?,
    ];
    let mut transform = match numbers.each_ref().map(Vec::as_slice) {
        [&[width, height, ..], &[column, row, _, x, y, ..], _] if width * height != 0.0 => {
            // Writers who give a negative height still mean north up, and GDAL reads them so.
            [x - column * width, width, 0.0, y + row * height.abs(), 0.0, -height.abs()]
        }
        [.., &[a, b, _, x, c, d, _, y, ..]] => [x, a, b, y, c, d],
        _ => return Ok(None),
    };

    if keys(tags)?.pixel_is_point() {
        // The file speaks of the first pixel's centre, and GDAL's numbers of its corner.
        transform[0] -= f64::midpoint(transform[1], transform[2]);
        transform[3] -= f64::midpoint(transform[4], transform[5]);
    }
    Ok(Some(transform))
}

/// A value that the type cannot hold marks no pixel.
pub(super) fn read_nodata(tags: &mut IfdDecoder, info: &mut ArrayInfo) -> Result<()> {
    let text = text(tags, Tag::GdalNodata)?;
    info.nodata = info.data_type.voxel_of(&text);
    if let (DataType::F32, Ok(value)) = (info.data_type, text.parse::<f64>())
        && value.is_finite()
    {
        // An `f32` takes up to nine digits, and old tools print six.
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default().replace(['-', '.'], "");
        info.is_nodata_rounded =
            mantissa.trim_matches('0').len() < 8 && f64::from(value as f32) != value;
        if value.abs() >= NEARLY_MAX && (info.is_nodata_rounded || (value as f32).is_infinite()) {
            info.nodata = Some(f32::MAX.copysign(value as f32).to_le_bytes().into());
        }
    }
    if let Some(nodata) = &info.nodata {
        info.fill.clone_from(nodata);
    }
    Ok(())
}

/// Whether the last sample of a pixel is its opacity.
pub(super) fn has_alpha(tags: &mut IfdDecoder) -> Result<bool> {
    Ok(matches!(list(tags, Tag::ExtraSamples)?.last(), Some(1 | 2)))
}

/// Whether GDAL has noted that it made this overview from the nearest pixels, as it does by default.
pub(super) fn is_nearest_overview(tags: &mut IfdDecoder) -> Result<bool> {
    const GDAL_METADATA: u16 = 42112;
    let metadata = text(tags, Tag::from_u16_exhaustive(GDAL_METADATA))?;
    let is_nearest = |item: roxmltree::Node| {
        item.attribute("name") == Some("RESAMPLING")
            && item.text().is_some_and(|it| it.starts_with("NEAR"))
    };
    Ok(roxmltree::Document::parse(&metadata).is_ok_and(|items| items.descendants().any(is_nearest)))
}
