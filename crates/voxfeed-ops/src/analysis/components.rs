use voxfeed_io::DataType;
use voxfeed_kernels::{
    Scratch,
    components::{self, Filter, Labelling, Region, Regions},
};

use crate::{Image, Result, image::ImageSpec};

/// Labels each channel of each sample on its own, with ids as `scipy.ndimage.label` gives them.
///
/// Voxels that equal their volume's nodata are background.
///
/// # Errors
///
/// If the samples differ in their nodata, the image's type does not suit the labelling, or the
/// device fails or has no room.
pub fn label(image: &Image, labelling: Labelling) -> Result<Components> {
    let labelling = super::nodata(image)?.map_or(labelling, |nodata| labelling.without(nodata));
    // On CubeCL's own thread, the first kernel runs while the others are still being launched.
    let found = image.array.client().exclusive(|| labelling.launch_alone(&image.array))??;
    Components::new(found, image.spec())
}

/// The connected components of an image or a [`SparseMask`](super::SparseMask).
///
/// Where something is listed for each channel, the list has `N · C` entries.
#[derive(Clone, Debug)]
pub struct Components {
    on_device: components::Components,
    labels: Image,
    counts: Vec<usize>,
}

impl Components {
    pub(super) fn new(on_device: components::Components, spec: ImageSpec) -> Result<Self> {
        let labels =
            Image::from_array(on_device.labels().clone(), spec.with_data_type(DataType::U32))?;
        Ok(Self { counts: on_device.read_counts()?, labels, on_device })
    }

    /// The label image: a `uint32` for each voxel, which is its component's id or 0. A sparse mask
    /// has one for each active voxel.
    pub fn labels(&self) -> &Image {
        &self.labels
    }

    /// Gives up the components for their [label image](Self::labels), which then shares its buffer
    /// with nothing else.
    pub fn into_labels(self) -> Image {
        self.labels
    }

    /// The number of components in each channel.
    pub fn counts(&self) -> &[usize] {
        &self.counts
    }

    /// The size, bounding box and centroid of each component, with a list for each channel. Id `i`
    /// is at index `i − 1`.
    ///
    /// # Errors
    ///
    /// If there are more than 2^31 / 10 components, or the device fails or has no room.
    pub fn regions(&self) -> Result<Vec<Vec<Region>>> {
        Ok(self.measure()?.read()?)
    }

    /// The value that each component of a [`multi_label`](Labelling::multi_label) labelling has in
    /// `source`, as `[1, 1, 1, components]` of that image's type. The channels follow one another.
    ///
    /// # Errors
    ///
    /// If `source` lacks the shape of the labels, or is on another device.
    pub fn source_values(&self, source: &Image) -> Result<Image> {
        let count = self.counts.iter().sum();
        let values = self.on_device.source_values(&source.array, count)?;
        Image::from_array(values, ImageSpec::new(&[1, 1, 1, count], source.data_type())?)
    }

    /// The components that pass `filter`, in their order and numbered from 1 again.
    ///
    /// # Errors
    ///
    /// If there are more than 2^31 / 10 components, or the device fails or has no room.
    pub fn filter(&self, filter: Filter) -> Result<Self> {
        let bytes = Filter::scratch_bytes(self.counts.iter().sum(), self.counts.len());
        let mut scratch = Scratch::new(self.labels.array.client(), bytes)?;
        Self::new(filter.launch(&self.measure()?, &mut scratch)?, self.labels.spec())
    }

    fn measure(&self) -> Result<Regions> {
        Ok(self.on_device.measure(self.counts.iter().sum())?)
    }
}
