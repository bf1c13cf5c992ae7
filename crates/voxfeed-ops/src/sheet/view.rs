//! One column of a sheet: some channels of an image, a label, or a label over an image.

use itertools::Itertools;

use super::{
    array::HostArray,
    colour::{self, BLACK, ValueRange},
    picture::Picture,
    slice::{Focus, Slice},
};
use crate::{Role, image::ImageSpec};

const MAX_VIEWS: usize = 12;
/// The most channels of one array that get a view each.
const MAX_CHANNELS: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    /// The array whose voxels the slices are taken in.
    grid: ImageSpec,
    /// An image, and the channels that become red, green and blue.
    image: Option<(HostArray<'a>, [usize; 3])>,
    /// A label, and the channel that is drawn.
    label: Option<(HostArray<'a>, usize)>,
}

impl<'a> View<'a> {
    /// The views of a batch: its images and fields, and then each label over the first that fits.
    pub fn all_of(arrays: &[HostArray<'a>]) -> Vec<Self> {
        let (labels, mut images): (Vec<_>, Vec<_>) =
            arrays.iter().copied().partition(|array| array.role().holds_ids());
        images.sort_by_key(|array| array.role() != Role::Image);
        let mut views = images.into_iter().flat_map(Self::of_image).collect_vec();
        let over = |label| (0..shown_channels(&label)).map(move |channel| (label, channel));
        let overlays = labels.into_iter().flat_map(over).map(|it| Self::of_label(it, &views));
        // Many images must not crowd out all labels.
        let overlays = overlays.take(MAX_VIEWS - views.len().min(MAX_VIEWS / 2)).collect_vec();
        views.truncate(MAX_VIEWS - overlays.len());
        views.extend(overlays);
        views
    }

    /// An image in colour, or else its first channel.
    pub fn first_of(image: HostArray<'a>) -> Self {
        let channels = if has_colour(&image) { [0, 1, 2] } else { [0; 3] };
        Self { grid: image.spec(), image: Some((image, channels)), label: None }
    }

    fn of_image(image: HostArray<'a>) -> impl Iterator<Item = Self> {
        let first = Self::first_of(image);
        let others = 1..if has_colour(&image) { 1 } else { shown_channels(&image) };
        let grey = move |channel| Self { image: Some((image, [channel; 3])), ..first };
        [first].into_iter().chain(others.map(grey))
    }

    fn of_label(label: (HostArray<'a>, usize), images: &[Self]) -> Self {
        let own = label.0.spec();
        let fits = |image: &&Self| {
            let is_flat = image.grid.rank() == 2 || own.rank() == 2;
            image.grid.lengths()[usize::from(is_flat)..] == own.lengths()[usize::from(is_flat)..]
        };
        let beneath = images.iter().find(fits);
        let grid = beneath.map(|it| it.grid).filter(|grid| grid.rank() == 3).unwrap_or(own);
        Self { grid, image: beneath.and_then(|it| it.image), label: Some(label) }
    }

    /// How many slices of a sample are drawn.
    pub fn slices(&self) -> usize {
        if self.grid.rank() == 2 { 1 } else { 3 }
    }

    /// The slices of as many samples as there are `foci`, scaled as [`Slice::through`] says.
    pub fn draw(&self, foci: &[Focus], max_side: Option<usize>) -> Vec<Vec<Picture>> {
        let slices = |sample: usize| {
            let all = Slice::through(foci[sample], self.grid.lengths(), max_side);
            all.into_iter().take(self.slices())
        };
        let mut values = Vec::new();
        for sample in 0..foci.len() {
            for slice in slices(sample) {
                values.extend(slice.positions().filter_map(|at| self.values(sample, at)).flatten());
            }
        }
        let range = ValueRange::of(values);
        let draw = |sample, slice| {
            let mut picture = self.draw_image(sample, &slice, &range);
            self.draw_label(sample, &slice, &mut picture);
            picture
        };
        (0..foci.len()).map(|sample| slices(sample).map(|it| draw(sample, it)).collect()).collect()
    }

    /// The values behind red, green and blue, unless one is missing.
    fn values(&self, sample: usize, position: [usize; 3]) -> Option<[f32; 3]> {
        let (image, channels) = self.image?;
        let [red, green, blue] = channels.map(|channel| image.value(sample, channel, position));
        Some([red?, green?, blue?])
    }

    fn draw_image(&self, sample: usize, slice: &Slice, range: &ValueRange) -> Picture {
        let width = slice.width;
        let pixel = |(at, position)| match self.values(sample, position) {
            // Over colours, an id's tint would look different from place to place.
            Some([red, green, blue]) if self.label.is_some() => {
                [range.brightness((red + green + blue) / 3.0); 3]
            }
            Some(values) => values.map(|value| range.brightness(value)),
            None if self.image.is_some() => colour::of_missing(at / width, at % width),
            None => BLACK,
        };
        Picture { width, pixels: slice.positions().enumerate().map(pixel).collect() }
    }

    fn draw_label(&self, sample: usize, slice: &Slice, picture: &mut Picture) {
        let Some((label, channel)) = self.label else { return };
        let ids = slice.positions().map(|at| label.id(sample, channel, at)).collect_vec();
        let Slice { height, width, .. } = *slice;
        for (at, pixel) in picture.pixels.iter_mut().enumerate() {
            let (row, column) = (at / width, at % width);
            let is_outline = || {
                row > 0 && ids[at - width] != ids[at]
                    || column > 0 && ids[at - 1] != ids[at]
                    || row + 1 < height && ids[at + width] != ids[at]
                    || column + 1 < width && ids[at + 1] != ids[at]
            };
            *pixel = match ids[at] {
                None => colour::of_fill_id(row, column, *pixel),
                Some(0) => *pixel,
                Some(id) if is_outline() => colour::of_id(id),
                Some(id) => colour::tinted(*pixel, colour::of_id(id)),
            };
        }
    }
}

fn has_colour(image: &HostArray) -> bool {
    matches!(image.spec().channels(), 3 | 4)
}

fn shown_channels(array: &HostArray) -> usize {
    array.spec().channels().min(MAX_CHANNELS)
}
