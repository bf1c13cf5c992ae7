use cubecl::{
    bytes::Bytes,
    ir::{ElemType, FloatKind, IntKind, UIntKind},
    prelude::Client,
};
use voxfeed_io::{DataType, Element, Placement};
use voxfeed_kernels::{DeviceArray, warp::AffineMap};

use crate::{Device, Error, Result, form::Form, meaning::Meaning, voxel_shape::VoxelShape};

/// A batch of equally shaped images on a device: `[N, C, Z, Y, X]`, or `[N, C, Y, X]`.
///
/// A NaN or an infinity is a missing voxel. An image from a [`Sampler`](crate::sampler::Sampler) also
/// knows its volumes' voxel sizes, nodata and fill ids, which a pipeline obeys. A clone shares the buffer.
#[derive(Clone, Debug)]
pub struct Image {
    pub(crate) array: DeviceArray,
    form: Form,
    pub(crate) meaning: Meaning,
    /// Whether any voxel may be missing. If none can be, steps do not look for them.
    pub(crate) has_missing: bool,
    /// Whether it is `f64` only until a pipeline can round it without loss.
    pub(crate) is_wide: bool,
    /// What a pipeline reads in place of `array`, where that hides a surface's holes under a fill value.
    pub(crate) with_holes: Option<DeviceArray>,
}

impl Image {
    /// An image with unspecified contents, for a kernel to fill.
    pub fn empty(device: &Device, shape: &[usize], data_type: DataType) -> Result<Self> {
        Self::allocate(&device.client(), Form::new(shape, data_type)?)
    }

    /// An image of zeros. It does not wait for the device.
    pub fn zeros(device: &Device, shape: &[usize], data_type: DataType) -> Result<Self> {
        Self::empty(device, shape, data_type).inspect(|image| voxfeed_kernels::clear(&image.array))
    }

    pub(crate) fn allocate(client: &Client, form: Form) -> Result<Self> {
        let array = DeviceArray::empty(client, element_type(form.data_type)?, form.axes)?;
        Ok(Self::new(array, form))
    }

    /// Any kernel may write to it, so floats may be missing.
    fn new(array: DeviceArray, form: Form) -> Self {
        let (meaning, has_missing) = (Meaning::default(), form.data_type.is_float());
        Self { array, form, meaning, has_missing, is_wide: false, with_holes: None }
    }

    pub(crate) fn from_array(array: DeviceArray, form: Form) -> Result<Self> {
        Self::check_array(&array, form).map(|form| Self::new(array, form))
    }

    /// Refuses an array that does not have `form`. A list's form is returned with its lengths.
    pub(crate) fn check_array(array: &DeviceArray, form: Form) -> Result<Form> {
        let form = form.settled(array.shape());
        if (array.shape(), array.element()) != (form.axes, element_type(form.data_type)?) {
            let Form { axes, data_type, .. } = form;
            return Err(Error::Invalid(format!("{array:?} is not {axes:?} of {data_type}")));
        }
        Ok(form)
    }

    /// Copies `voxels`, in C order, to the device.
    pub fn upload<T: Element>(device: &Device, shape: &[usize], voxels: &[T]) -> Result<Self> {
        let image = Self::send(&device.client(), shape, voxels)?;
        image.wait()?;
        Ok(image)
    }

    /// The same to this image's device, for kernels on this thread. It does not wait.
    pub fn beside<T: Element>(&self, shape: &[usize], voxels: &[T]) -> Result<Self> {
        Self::send(self.array.client(), shape, voxels)
    }

    fn send<T: Element>(client: &Client, shape: &[usize], voxels: &[T]) -> Result<Self> {
        let (element, form) = (element_type(T::DATA_TYPE)?, Form::new(shape, T::DATA_TYPE)?);
        let bytes = bytemuck::cast_slice(voxels);
        let array = DeviceArray::upload(client, element, form.axes, bytes)?;
        Ok(Self { has_missing: T::DATA_TYPE.any_not_finite(bytes), ..Self::new(array, form) })
    }

    /// The same image with voxels of this ZYX or YX size, in any unit.
    pub fn with_voxel_size(mut self, size: impl AsRef<[f64]>) -> Result<Self> {
        let (size, rank) = (size.as_ref(), self.form.rank);
        if size.len() != rank || !size.iter().all(|side| side.is_normal() && *side > 0.0) {
            return Err(Error::Invalid(format!(
                "a voxel size is {rank} positive numbers, not {size:?}"
            )));
        }
        let mut sides = [[0.0; 3]; 3];
        (3 - rank..).zip(size).for_each(|(axis, &side)| sides[axis][axis] = side);
        let voxel = VoxelShape::of_sides(sides);
        self.meaning = self.meaning.changed(self.form.samples(), |_, sample| sample.voxel = voxel);
        Ok(self)
    }

    /// The same image, whose [`frame`](Self::frame) a pipeline keeps up to date.
    #[doc(hidden)]
    #[must_use]
    pub fn tracking_its_frame(mut self) -> Self {
        self.meaning.frame = Some((AffineMap::IDENTITY, self.form.lengths()).into());
        self
    }

    /// Where the first sample's voxels lie among those of the tracked image that it was made from.
    /// A displacement does not count.
    #[doc(hidden)]
    pub fn frame(&self) -> Option<Placement> {
        let &(frame, lengths) = self.meaning.frame.as_deref()?;
        let [z, y, x, origin] = frame.columns();
        // A step that shrinks an array without moving it leaves it over the same box.
        let step: [f64; 3] =
            std::array::from_fn(|axis| lengths[axis] as f64 / self.form.lengths()[axis] as f64);
        let shrunk = Placement::upright(step, step.map(|step| (step - 1.0) / 2.0));
        Some(Placement::new([z, y, x], origin).of_frame(shrunk))
    }

    /// The same labels, with a fill id as [`Volume::with_fill_id`](voxfeed_io::Volume::with_fill_id) gives it.
    pub fn with_fill_id(mut self, id: i64) -> Result<Self> {
        let data_type = self.data_type();
        if !data_type.holds_id(id) {
            return Err(Error::Invalid(format!(
                "labels of {data_type} cannot have the fill id {id}"
            )));
        }
        self.meaning = self.meaning.changed(self.form.samples(), |_, sample| {
            (sample.fill_id, sample.ignores_fill) = (id, true);
        });
        Ok(self)
    }

    pub(crate) fn form(&self) -> Form {
        self.form
    }

    /// `[N, C, Z, Y, X]`, or `[N, C, Y, X]`.
    pub fn shape(&self) -> Vec<usize> {
        self.form.shape()
    }

    /// 2 or 3.
    pub fn spatial_rank(&self) -> usize {
        self.form.rank
    }

    /// The type of its voxels.
    pub fn data_type(&self) -> DataType {
        self.form.data_type
    }

    /// The buffer, for launching kernels on it. A 2D image has a Z axis of length 1 there.
    pub fn array(&self) -> &DeviceArray {
        &self.array
    }

    /// The buffer alone.
    pub fn into_array(self) -> DeviceArray {
        self.array
    }

    /// Waits for this thread's kernels, and reports whether those that wrote the image succeeded.
    ///
    /// Call it between launching a kernel of your own and using the image on another thread.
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
    /// On the CPU this spares the copy that [`download`](Self::download) makes, unless a clone still
    /// shares the buffer.
    ///
    /// # Errors
    ///
    /// If the image could not be allocated, or a launch that it depends on has failed.
    pub fn into_bytes(self) -> Result<Bytes> {
        Ok(self.array.into_bytes()?)
    }

    /// The voxels in C order. `T` must be their type.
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

/// A stored `voxel` as kernels take a value of any type: an integer itself, or the bits of an `f64`.
pub(crate) fn word_of(data_type: DataType, voxel: &[u8]) -> i64 {
    if data_type.is_float() {
        data_type.float_of(voxel).to_bits().cast_signed()
    } else {
        data_type.integer_of(voxel)
    }
}

pub(crate) fn element_type(data_type: DataType) -> Result<ElemType> {
    Ok(match data_type {
        DataType::Bool | DataType::U8 => ElemType::UInt(UIntKind::U8),
        DataType::U16 => ElemType::UInt(UIntKind::U16),
        DataType::U32 => ElemType::UInt(UIntKind::U32),
        DataType::U64 => ElemType::UInt(UIntKind::U64),
        DataType::I8 => ElemType::Int(IntKind::I8),
        DataType::I16 => ElemType::Int(IntKind::I16),
        DataType::I32 => ElemType::Int(IntKind::I32),
        DataType::I64 => ElemType::Int(IntKind::I64),
        DataType::F16 => ElemType::Float(FloatKind::F16),
        DataType::F32 => ElemType::Float(FloatKind::F32),
        DataType::F64 => ElemType::Float(FloatKind::F64),
        other => return Err(Error::Invalid(format!("kernels do not take {other}"))),
    })
}
