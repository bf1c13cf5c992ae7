use cubecl::{
    bytes::Bytes,
    ir::{ElemType, FloatKind, IntKind, UIntKind},
    prelude::Client,
};
use voxfeed_io::{DataType, Element};
use voxfeed_kernels::DeviceArray;

use crate::{Device, Error, Result};

/// A batch of equally shaped images on a device: `[N, C, Z, Y, X]`, or `[N, C, Y, X]`.
#[derive(Debug)]
pub struct Image {
    pub(crate) array: DeviceArray,
    data_type: DataType,
    spatial_rank: usize,
}

impl Image {
    /// An image with unspecified contents, for a kernel to fill.
    pub fn empty(device: &Device, shape: &[usize], data_type: DataType) -> Result<Self> {
        Self::allocate(&device.client(), five_axes(shape)?, shape.len() - 2, data_type)
    }

    pub(crate) fn allocate(
        client: &Client,
        shape: [usize; 5],
        spatial_rank: usize,
        data_type: DataType,
    ) -> Result<Self> {
        Ok(Self {
            array: DeviceArray::empty(client, element_type(data_type)?, shape)?,
            data_type,
            spatial_rank,
        })
    }

    /// Copies `voxels`, in C order, to the device.
    pub fn upload<T: Element>(device: &Device, shape: &[usize], voxels: &[T]) -> Result<Self> {
        let (element, bytes) = (element_type(T::DATA_TYPE)?, bytemuck::cast_slice(voxels));
        let array = DeviceArray::upload(&device.client(), element, five_axes(shape)?, bytes)?;
        let image = Self { array, data_type: T::DATA_TYPE, spatial_rank: shape.len() - 2 };
        image.wait()?;
        Ok(image)
    }

    /// `[N, C, Z, Y, X]`, or `[N, C, Y, X]`.
    pub fn shape(&self) -> Vec<usize> {
        let shape = self.array.shape();
        [&shape[..2], &shape[5 - self.spatial_rank..]].concat()
    }

    /// 2 or 3.
    pub fn spatial_rank(&self) -> usize {
        self.spatial_rank
    }

    /// The type of its voxels.
    pub fn data_type(&self) -> DataType {
        self.data_type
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
        if T::DATA_TYPE != self.data_type {
            return Err(Error::Invalid(format!(
                "the image holds {}, not {}",
                self.data_type,
                T::DATA_TYPE
            )));
        }
        Ok(bytemuck::pod_collect_to_vec(&self.download()?))
    }
}

fn five_axes(shape: &[usize]) -> Result<[usize; 5]> {
    match *shape {
        [n, c, y, x] => Ok([n, c, 1, y, x]),
        [n, c, z, y, x] => Ok([n, c, z, y, x]),
        _ => Err(Error::Invalid(format!("the shape {shape:?} is neither NCYX nor NCZYX"))),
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
