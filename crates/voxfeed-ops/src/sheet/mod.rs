//! Pictures of batches, to look at before training.

mod array;
mod colour;
mod picture;
mod slice;
mod view;

use std::path::Path;

pub use array::Description;
use itertools::Itertools;

use self::{array::HostArray, picture::Picture, slice::Focus, view::View};
use crate::{Arrays, Error, Image, Result, Role};

const MAX_SAMPLES: usize = 16;
/// The most pixels along a side of a batch's sheet.
const MAX_SHEET_SIDE: usize = 4096;
/// The most pixels along a side of one slice on a batch's sheet.
const MAX_SLICE_SIDE: usize = 512;
/// The pixels between the slices of one sample.
const SLICE_GAP: usize = 4;
/// The pixels between samples.
const SAMPLE_GAP: usize = 16;

/// A picture of a batch, with its labels drawn over its images.
///
/// Each sample is a block. A block has a column for each image and each field, and then a column
/// for each label and each mask. In 3D its three rows are slices across z, y and x, taken where the
/// first label has the most foreground.
///
/// | What | Appears as |
/// |---|---|
/// | An image of 3 or 4 channels | Colour, with the first three channels as red, green and blue |
/// | Any other image | Grey, with a column for each of its first four channels |
/// | A label's id | A tint and an outline over the image in grey, whose colour depends only on the id. Id 0 has none |
/// | A label's fill id | Black and white stripes |
/// | A NaN, or a voxel that is 0 in the mask `NAME.valid` | A purple checkerboard |
///
/// The samples share each column's range of values. A sheet shows the first 16 samples and at
/// most 12 columns of each, and has at most 4,096 pixels along a side. Small slices are enlarged, and
/// large ones are thinned out.
///
/// # Examples
///
/// ```
/// # use voxfeed_ops as voxfeed;
/// use voxfeed::{Arrays, Device, Image, Role, Sheet};
///
/// let device = Device::best()?;
/// let image = Image::upload(&device, &[1, 1, 2, 2], &[1f32, 2.0, 3.0, 4.0])?;
/// let label = Image::upload(&device, &[1, 1, 2, 2], &[0u8, 0, 1, 2])?;
/// let arrays = Arrays::default().with("ct", Role::Image, image).with("organ", Role::Label, label);
/// let sheet = Sheet::of(&arrays)?;
/// # /*
/// sheet.save("batch.png")?;
/// # */
/// # Ok::<(), voxfeed::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sheet(Picture);

impl Sheet {
    /// Draws a batch. It waits for the device, and copies the arrays from it.
    ///
    /// # Errors
    ///
    /// If the batch has no image, field, label or mask with a voxel in it, those arrays differ in
    /// their number of samples, or a launch that wrote one has failed.
    pub fn of(arrays: &Arrays) -> Result<Self> {
        let download =
            |(name, role, image)| Ok((Description::of(name, role, image), image.download()?));
        let arrays = arrays.iter().map(download).collect::<Result<Vec<_>>>()?;
        of_voxels(arrays.iter().map(|(description, bytes)| (description, &bytes[..])))
    }

    /// Draws `images` side by side, with a column for each of their samples and a pixel for each
    /// voxel. The rows are the middle slices. Each image has its own range of values, and one that
    /// is not in colour shows its first channel.
    ///
    /// # Errors
    ///
    /// If there is no image, an image is empty, or a launch that wrote one has failed.
    pub fn comparing<'a>(images: impl IntoIterator<Item = &'a Image>) -> Result<Self> {
        let mut columns = Vec::new();
        for image in images {
            let (description, bytes) = (Description::of("", Role::Image, image), image.download()?);
            let array = HostArray::new(&description, &bytes)?;
            if array.is_empty() {
                let shape = image.shape();
                return Err(Error::Invalid(format!("an image of {shape:?} has nothing to show")));
            }
            let middles = vec![Focus::MIDDLE; array.spec().samples()];
            columns.extend(View::first_of(array).draw(&middles, None));
        }
        if columns.is_empty() {
            return Err(Error::Invalid("a sheet needs an image to show".into()));
        }
        Ok(Self(Picture::of_columns(&columns, SLICE_GAP)))
    }

    /// Writes the sheet to a `.png`, which appears only once it is whole. A sheet without any
    /// colour has one channel.
    ///
    /// # Errors
    ///
    /// If `path` is not writable, or its extension names no [format](voxfeed_io::Writer::create).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.save(path.as_ref())
    }
}

/// Draws a batch as [`Sheet::of`] does, from voxels that are in host memory already.
///
/// # Errors
///
/// If some bytes are not the voxels that their description names, and where [`Sheet::of`] fails.
pub fn of_voxels<'a>(
    arrays: impl IntoIterator<Item = (&'a Description, &'a [u8])>,
) -> Result<Sheet> {
    let arrays = array::drawable(arrays)?;
    let views = View::all_of(&arrays);
    let samples = arrays[0].spec().samples().min(MAX_SAMPLES);
    let guide = [Role::Label, Role::Mask]
        .into_iter()
        .find_map(|role| arrays.iter().find(|array| array.role() == role));
    let focus = |sample| guide.map_or(Focus::MIDDLE, |label| Focus::on_foreground(label, sample));
    let foci = (0..samples).map(focus).collect_vec();

    // The blocks wrap so that the sheet is a little wider than it is high.
    let rows = views.iter().map(View::slices).fold(1, usize::max);
    let across = ((1.5 * (samples * rows) as f64 / views.len() as f64).sqrt().round() as usize)
        .clamp(1, samples);
    let most_in_line = (across * views.len()).max(samples.div_ceil(across) * rows);
    let side = (MAX_SHEET_SIDE / most_in_line - SAMPLE_GAP).min(MAX_SLICE_SIDE);

    let mut blocks = vec![Vec::new(); samples];
    for view in &views {
        for (block, column) in blocks.iter_mut().zip(view.draw(&foci, Some(side))) {
            block.push(column);
        }
    }
    let mut columns = vec![Vec::new(); across];
    for (sample, block) in blocks.iter().enumerate() {
        columns[sample % across].push(Picture::of_columns(block, SLICE_GAP));
    }
    Ok(Sheet(Picture::of_columns(&columns, SAMPLE_GAP)))
}
