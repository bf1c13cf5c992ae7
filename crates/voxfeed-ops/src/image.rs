use cubecl::{
    bytes::Bytes,
    ir::{ElemType, FloatKind, IntKind, UIntKind},
    prelude::Client,
};
use voxfeed_io::{DataType, Element};
use voxfeed_kernels::DeviceArray;

use crate::{Device, Error, Result, form::Form};

/// A batch of equally shaped images on a device: `[N, C, Z, Y, X]`, or `[N, C, Y, X]`.
///
/// A clone shares the buffer.
#[derive(Clone, Debug)]
pub struct Image {
    pub(crate) array: DeviceArray,
    form: Form,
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
        Ok(Self { array, form })
    }

    pub(crate) fn from_array(array: DeviceArray, form: Form) -> Result<Self> {
        let form = form.settled(array.shape());
        if (array.shape(), array.element()) != (form.axes, element_type(form.data_type)?) {
            let Form { axes, data_type, .. } = form;
            return Err(Error::Invalid(format!("{array:?} is not {axes:?} of {data_type}")));
        }
        Ok(Self { array, form })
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
        let array = DeviceArray::upload(client, element, form.axes, bytemuck::cast_slice(voxels))?;
        Ok(Self { array, form })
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

    /// The voxels' bytes, in C order.
    pub fn download(&self) -> Result<Bytes> {
        Ok(self.array.download()?)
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
        Ok(bytemuck::pod_collect_to_vec(&self.download()?))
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
