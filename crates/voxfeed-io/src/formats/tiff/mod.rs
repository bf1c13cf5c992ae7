//! TIFF and BigTIFF: single images, stacks in one file, and folders of slices.

mod dimensions;
mod file;
mod geo;
mod page;
mod slices;
mod window;

use std::{array::from_fn, sync::Arc};

use futures::future::BoxFuture;
use itertools::iproduct;
use tiff::{decoder::ifd::Value, tags::Tag};

pub(crate) use self::dimensions::MAX_PAGES;
pub(super) use self::slices::open as open_slices;
use self::{dimensions::Dimensions, file::TiffFile, page::Page};
use super::Opened;
use crate::{
    ArrayInfo, Axes, OpenOptions, Placement,
    axes::check_lengths,
    codec::{Codec, Encoded},
    packed::Packing,
    source::{ChunkIndex, Source},
    store::Location,
};

pub(super) const EXTENSIONS: [&str; 4] = ["tif", "tiff", "btf", "tf8"];

struct Stack {
    info: ArrayInfo,
    /// Each channel's slices, with their names.
    pages: Vec<(String, Page)>,
}

pub(super) fn open(location: &Location, options: &OpenOptions) -> Opened {
    let mut file = TiffFile::open(location)?;
    let first = file.page(0, 0)?;
    let dimensions =
        Dimensions::new(&file.text(Tag::ImageDescription)?, file.images.len(), first.grid.samples)?;
    let [channels, slices, time_points] = dimensions.counts;
    let (level, time) = (options.level_of(file.levels())?, options.time_of(time_points)?);

    let is_unlisted =
        dimensions.may_be_unlisted && file.images.len() == 1 && first.codecs.is_empty();
    let pages = iproduct!(0..channels, 0..slices).map(|(channel, slice)| {
        let number = dimensions.page([channel, slice, time])?;
        let page = if is_unlisted && level == 0 {
            first.followed_by(number)
        } else {
            file.page(number, level)?
        };
        Ok((format!("page {number}"), page))
    });
    let mut stack = Stack::new(
        location,
        dimensions.format,
        pages.collect::<Result<_, String>>()?,
        slices,
        dimensions.named_axes,
    )?;

    let info = &mut stack.info;
    (info.levels, info.time_points) = (file.levels(), time_points);
    let shrink = |axis: usize| first.grid.shape[axis] as f64 / info.shape[axis + 2] as f64;
    let step = [1.0, shrink(0), shrink(1)];
    info.in_level_0 = Placement::upright(step, step.map(|step| (step - 1.0) / 2.0));
    info.nodata = geo::nodata(&mut file, info.data_type)?;
    if let Some(nodata) = &info.nodata {
        info.fill.clone_from(nodata);
    }
    if let Some([x, a, b, y, c, d]) = geo::geotransform(&mut file)? {
        let (a, c, b, d) = (a * step[2], c * step[2], b * step[1], d * step[1]);
        (info.format, info.geotransform) = ("GeoTIFF", Some([x, a, b, y, c, d]));
        let centre = [0.0, y + (c + d) / 2.0, x + (a + b) / 2.0];
        info.in_space = Some(Placement::new([[1.0, 0.0, 0.0], [0.0, d, b], [0.0, c, a]], centre));
        let keys = geo::keys(&mut file)?;
        (info.crs, info.unit) = (keys.crs(), keys.unit().map(Into::into));
        info.geo_keys = Some(Arc::new(keys));
    } else if dimensions.unit.is_some() {
        let resolution = [
            None,
            pixel_size(&mut file, Tag::YResolution),
            pixel_size(&mut file, Tag::XResolution),
        ];
        let size = dimensions.voxel_size(resolution);
        let Placement { step, offset, .. } = info.in_level_0;
        info.in_space = Some(Placement::upright(
            from_fn(|axis| step[axis] * size[axis]),
            from_fn(|axis| offset[axis] * size[axis]),
        ));
        info.unit = dimensions.unit;
    }
    Ok(Arc::new(stack))
}

fn pixel_size(file: &mut TiffFile, resolution: Tag) -> Option<f64> {
    match file.tags().find_tag(resolution) {
        Ok(Some(Value::Rational(pixels @ 1.., units @ 1..))) => {
            Some(f64::from(units) / f64::from(pixels))
        }
        _ => None,
    }
}

impl Stack {
    /// An axis of length 1 is dropped, unless the file names it.
    fn new(
        location: &Location,
        format: &'static str,
        pages: Vec<(String, Page)>,
        slices: usize,
        [names_channels, names_slices]: [bool; 2],
    ) -> Result<Self, String> {
        let (first_name, first) = &pages[0];
        let grid = first.grid;
        if let Some((name, page)) = pages.iter().find(|(_, page)| page.grid != grid) {
            return Err(format!(
                "{name} does not stack with {first_name}: it is {}, not {grid}",
                page.grid
            ));
        }
        let shape = [pages.len() / slices * grid.samples, slices, grid.shape[0], grid.shape[1]];
        check_lengths(&shape.map(|length| length as u64))?;
        let (has_c, has_z) = (names_channels || shape[0] > 1, names_slices || slices > 1);
        let axes = Axes::of(2 + usize::from(has_z) + usize::from(has_c), has_c)?;
        let chunk_shape = [grid.samples_per_tile, 1, grid.tile_shape[0], grid.tile_shape[1]];
        let name = |codec: &Codec| match codec {
            Codec::Compression(compression) => compression.name().into(),
            _ => "predictor".into(),
        };
        let codecs = first.codecs.iter().map(name).collect();
        Ok(Self {
            info: ArrayInfo {
                codecs,
                ..ArrayInfo::new(
                    location.to_string(),
                    format,
                    axes,
                    shape,
                    chunk_shape,
                    grid.data_type,
                )
            },
            pages,
        })
    }

    /// The page of a chunk, and its tile there.
    fn locate(&self, index: ChunkIndex) -> (&(String, Page), [usize; 3]) {
        let [channel, slice, row, column] = index.map(|index| index as usize);
        let grid = self.pages[0].1.grid;
        let planes = grid.samples / grid.samples_per_tile;
        (
            &self.pages[channel / planes * self.info.shape[1] + slice],
            [channel % planes, row, column],
        )
    }
}

impl Source for Stack {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn fetch(&self, index: ChunkIndex) -> BoxFuture<'_, Result<Option<Encoded>, String>> {
        let ((_, page), tile) = self.locate(index);
        Box::pin(page.fetch(tile))
    }

    fn encoding(&self) -> Option<(&[Codec], usize)> {
        // Pages may differ, and one without a kernel decides for all.
        let codecs = self.pages.iter().map(|(_, page)| &page.codecs[..]);
        let codecs = codecs.max_by_key(|codecs| (Packing::of(codecs).is_err(), codecs.len()))?;
        Some((codecs, self.info.chunk_bytes()))
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        let ((name, page), tile) = self.locate(index);
        format!("{} of {name}", page.tile_number(tile))
    }
}
