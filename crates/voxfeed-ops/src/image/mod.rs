//! Images on a device, and what is known of them besides their voxels.

mod arrays;
mod axis;
mod dlpack;
mod element;
mod metadata;
mod role;
mod spec;
mod voxel_shape;

pub use arrays::Arrays;
pub use axis::Axis;
use cubecl::{bytes::Bytes, prelude::Client};
pub use dlpack::Exporter;
pub(crate) use element::{element_type, word_of};
pub(crate) use metadata::{ImageMetadata, SampleMetadata};
pub use role::Role;
pub use spec::ImageSpec;
pub(crate) use voxel_shape::VoxelShape;
use voxfeed_io::{DataType, Element, Placement};
use voxfeed_kernels::{DeviceArray, warp::AffineMap};

use crate::{Device, Error, Result};

/// A batch of equally shaped images on a device: `[N, C, Z, Y, X]`, or `[N, C, Y, X]`.
///
/// A NaN or an infinity is a missing voxel. An image from a [`Sampler`](crate::sampler::Sampler)
/// also knows its volumes' voxel sizes, nodata and fill ids, which a pipeline obeys. A clone shares
/// the buffer.
#[derive(Clone, Debug)]
pub struct Image {
    pub(crate) array: DeviceArray,
    spec: ImageSpec,
    pub(crate) metadata: ImageMetadata,
    /// Whether any voxel may be missing. If none can be, steps do not look for them.
    pub(crate) has_missing: bool,
    /// Whether the image is `f64` only until a pipeline can round it without loss.
    pub(crate) is_wide: bool,
    /// The voxels with NaN in a surface's holes, where `array` shows the fill value there. A
    /// pipeline reads these.
    pub(crate) with_nan_holes: Option<DeviceArray>,
}

impl Image {
    /// Allocates an image with unspecified contents, for a kernel to fill.
    ///
    /// # Errors
    ///
    /// If `shape` is neither NCYX nor NCZYX, has more than 2^31 voxels, or does not fit the device.
    pub fn empty(device: &Device, shape: &[usize], data_type: DataType) -> Result<Self> {
        Self::allocate(&device.client(), ImageSpec::new(shape, data_type)?)
    }

    /// Allocates an image of zeros, without waiting for the device.
    ///
    /// # Errors
    ///
    /// If `shape` is neither NCYX nor NCZYX, has more than 2^31 voxels, or does not fit the device.
    pub fn zeros(device: &Device, shape: &[usize], data_type: DataType) -> Result<Self> {
        Self::empty(device, shape, data_type).inspect(|image| voxfeed_kernels::clear(&image.array))
    }

    pub(crate) fn allocate(client: &Client, spec: ImageSpec) -> Result<Self> {
        let array = DeviceArray::empty(client, element_type(spec.data_type)?, spec.axes)?;
        Ok(Self::new(array, spec))
    }

    /// Wraps a buffer. Any kernel may write to it, so its floats may be missing.
    fn new(array: DeviceArray, spec: ImageSpec) -> Self {
        let (metadata, has_missing) = (ImageMetadata::default(), spec.data_type.is_float());
        Self { array, spec, metadata, has_missing, is_wide: false, with_nan_holes: None }
    }

    pub(crate) fn from_array(array: DeviceArray, spec: ImageSpec) -> Result<Self> {
        Self::check_array(&array, spec).map(|spec| Self::new(array, spec))
    }

    /// Wraps an array of `f32` that has so many spatial axes: 2 or 3.
    ///
    /// # Errors
    ///
    /// If the array has another type, or is said to be 2D and has several slices.
    pub fn of_floats(array: DeviceArray, rank: usize) -> Result<Self> {
        let (shape, first) = (array.shape(), if rank == 2 { 3 } else { 2 });
        let spec = ImageSpec::new(&[&shape[..2], &shape[first..]].concat(), DataType::F32)?;
        Self::from_array(array, spec)
    }

    /// Refuses an array that does not have `spec`. A list's spec is returned with its lengths.
    pub(crate) fn check_array(array: &DeviceArray, spec: ImageSpec) -> Result<ImageSpec> {
        let spec = spec.settled(array.shape());
        if (array.shape(), array.element()) != (spec.axes, element_type(spec.data_type)?) {
            let ImageSpec { axes, data_type, .. } = spec;
            return Err(Error::Invalid(format!("{array:?} is not {axes:?} of {data_type}")));
        }
        Ok(spec)
    }

    /// Copies `voxels`, in C order, to the device, and waits for the copy.
    ///
    /// # Errors
    ///
    /// If `shape` is neither NCYX nor NCZYX, does not match the number of voxels, or does not fit
    /// the device.
    pub fn upload<T: Element>(device: &Device, shape: &[usize], voxels: &[T]) -> Result<Self> {
        let image = Self::send(&device.client(), shape, voxels)?;
        image.wait()?;
        Ok(image)
    }

    /// Copies `voxels`, in C order, to a new image on this image's device. It does not wait, so
    /// only kernels on this thread may use the result.
    ///
    /// # Errors
    ///
    /// If `shape` is neither NCYX nor NCZYX, does not match the number of voxels, or does not fit
    /// the device.
    pub fn beside<T: Element>(&self, shape: &[usize], voxels: &[T]) -> Result<Self> {
        Self::send(self.array.client(), shape, voxels)
    }

    /// Copies the `bytes` of voxels of any type, in C order, to the device. It does not wait, so only
    /// kernels on this thread may use the result.
    ///
    /// # Errors
    ///
    /// If `shape` is neither NCYX nor NCZYX, does not match the bytes, or does not fit the device.
    pub fn of_bytes(
        device: &Device,
        shape: &[usize],
        data_type: DataType,
        bytes: &[u8],
    ) -> Result<Self> {
        Self::send_bytes(&device.client(), shape, data_type, bytes)
    }

    fn send<T: Element>(client: &Client, shape: &[usize], voxels: &[T]) -> Result<Self> {
        Self::send_bytes(client, shape, T::DATA_TYPE, bytemuck::cast_slice(voxels))
    }

    fn send_bytes(
        client: &Client,
        shape: &[usize],
        data_type: DataType,
        bytes: &[u8],
    ) -> Result<Self> {
        let (element, spec) = (element_type(data_type)?, ImageSpec::new(shape, data_type)?);
        let array = DeviceArray::upload(client, element, spec.axes, bytes)?;
        Ok(Self { has_missing: data_type.any_not_finite(bytes), ..Self::new(array, spec) })
    }

    /// Declares the ZYX or YX size of the image's voxels, in any unit.
    ///
    /// # Errors
    ///
    /// Unless `size` has a positive number for each spatial axis.
    pub fn with_voxel_size(mut self, size: impl AsRef<[f64]>) -> Result<Self> {
        let (size, rank) = (size.as_ref(), self.spec.rank);
        if size.len() != rank || !size.iter().all(|side| side.is_normal() && *side > 0.0) {
            return Err(Error::Invalid(format!(
                "a voxel size is {rank} positive numbers, not {size:?}"
            )));
        }
        let mut sides = [[0.0; 3]; 3];
        (3 - rank..).zip(size).for_each(|(axis, &side)| sides[axis][axis] = side);
        let voxel = VoxelShape::of_sides(sides);
        self.metadata =
            self.metadata.changed(self.spec.samples(), |_, sample| sample.voxel = voxel);
        Ok(self)
    }

    /// Makes pipelines keep track of where they move this image's voxels. Each image that they make
    /// of it then has a [`placement`](Self::placement), such as for the metadata of an output file.
    #[must_use]
    pub fn track_placement(mut self) -> Self {
        self.metadata.frame = Some((AffineMap::IDENTITY, self.spec.lengths()).into());
        self
    }

    /// Where the first sample's voxels lie among those of the [tracked](Self::track_placement)
    /// image that this one was made from. A displacement, such as `elastic`, does not count.
    pub fn placement(&self) -> Option<Placement> {
        let &(frame, lengths) = self.metadata.frame.as_deref()?;
        let [z, y, x, origin] = frame.columns();
        // A step that shrinks an array without moving it leaves it over the same box.
        let step: [f64; 3] =
            std::array::from_fn(|axis| lengths[axis] as f64 / self.spec.lengths()[axis] as f64);
        let shrunk = Placement::upright(step, step.map(|step| (step - 1.0) / 2.0));
        Some(Placement::new([z, y, x], origin).of_frame(shrunk))
    }

    /// Declares the id that labels have in padding, and that stands for "no label", as
    /// [`Volume::with_fill_id`](voxfeed_io::Volume::with_fill_id) does for a volume.
    ///
    /// # Errors
    ///
    /// If the image's type cannot hold `id`.
    pub fn with_fill_id(mut self, id: i64) -> Result<Self> {
        let data_type = self.data_type();
        if !data_type.holds_id(id) {
            return Err(Error::Invalid(format!(
                "labels of {data_type} cannot have the fill id {id}"
            )));
        }
        self.metadata = self.metadata.changed(self.spec.samples(), |_, sample| {
            (sample.fill_id, sample.ignores_fill) = (id, true);
        });
        Ok(self)
    }

    pub(crate) fn spec(&self) -> ImageSpec {
        self.spec
    }

    /// The shape: `[N, C, Z, Y, X]`, or `[N, C, Y, X]`.
    pub fn shape(&self) -> Vec<usize> {
        self.spec.shape()
    }

    /// The number of spatial axes: 2 or 3.
    pub fn spatial_rank(&self) -> usize {
        self.spec.rank
    }

    /// The type of the voxels.
    pub fn data_type(&self) -> DataType {
        self.spec.data_type
    }

    /// The buffer, for launching kernels on it. A 2D image has a Z axis of length 1 there.
    pub fn array(&self) -> &DeviceArray {
        &self.array
    }

    /// Gives up the image for its buffer.
    pub fn into_array(self) -> DeviceArray {
        self.array
    }

    /// Waits for this thread's kernels, and reports whether those that wrote the image succeeded.
    ///
    /// Call it between launching a kernel of your own and using the image on another thread.
    ///
    /// # Errors
    ///
    /// If the image could not be allocated, or a launch that it depends on has failed.
    pub fn wait(&self) -> Result<()> {
        Ok(cubecl::future::block_on(self.array.client().sync_buffers([self.array.handle()]))?)
    }

    /// Waits for the device, and copies the voxels' bytes from it, in C order.
    ///
    /// # Errors
    ///
    /// If the image could not be allocated, or a launch that it depends on has failed.
    pub fn download(&self) -> Result<Bytes> {
        Ok(self.array.download()?)
    }

    /// Waits for the device, and gives up the image for its voxels' bytes, in C order.
    ///
    /// On the CPU this spares the copy that [`download`](Self::download) makes, unless a clone
    /// still shares the buffer.
    ///
    /// # Errors
    ///
    /// If the image could not be allocated, or a launch that it depends on has failed.
    pub fn into_bytes(self) -> Result<Bytes> {
        Ok(self.array.into_bytes()?)
    }

    /// Waits for the device, and copies the voxels from it, in C order.
    ///
    /// # Errors
    ///
    /// If `T` is not the voxels' type, or a launch that the image depends on has failed.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if T::DATA_TYPE != self.data_type() {
            return Err(Error::Invalid(format!(
                "the image holds {}, not {}",
                self.data_type(),
                T::DATA_TYPE
            )));
        }
        Ok(self.array.to_vec()?)
    }
}
