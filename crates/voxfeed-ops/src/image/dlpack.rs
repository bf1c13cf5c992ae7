//! Hands images to another framework, and takes its tensors.

use std::time::Duration;

use cubecl::future::block_on;
use dlpark::{
    Managed, ManagedTensorBase, TensorRef,
    ffi::{DLDataType, DLDataTypeCode, DLDevice},
    metadata::Dynamic,
    versioned::Dlpack,
};
use voxfeed_io::DataType;
use voxfeed_kernels::{DevicePointer, Loan, tiles::copy_box};

use super::Image;
use crate::{Device, Error, Result};

impl Image {
    /// The image's own buffer as a [DLPack](https://dmlc.github.io/dlpack) tensor, in C order.
    ///
    /// This waits for the thread's kernels, so the voxels are ready on any stream. The tensor keeps
    /// the buffer alive, and shares it with the image's clones. Whoever takes it may drop it while
    /// their kernels on it are still queued.
    ///
    /// # Errors
    ///
    /// If a launch that wrote the image has failed.
    ///
    /// # Examples
    ///
    /// ```
    /// # use voxfeed_ops as voxfeed;
    /// use voxfeed::{Device, Image};
    ///
    /// let tensor = Image::upload(&Device::best()?, &[1, 1, 2, 3], &[0u16; 6])?.into_dlpack()?;
    /// assert_eq!(tensor.validate().unwrap().shape(), [1, 1, 2, 3]);
    /// # Ok::<(), voxfeed_ops::Error>(())
    /// ```
    pub fn into_dlpack(self) -> Result<Dlpack> {
        self.wait()?;
        Exporter::new(self)?.export()
    }

    /// Copies another framework's `tensor` to a new image on `device`, and waits for the copy.
    ///
    /// # Safety
    ///
    /// The tensor's memory must be as it describes, and on a GPU be ready on CUDA's legacy default
    /// stream.
    ///
    /// # Errors
    ///
    /// If the tensor is neither NCYX nor NCZYX, is not in C order, has a type that voxels cannot
    /// have, lies neither on `device` nor on the host, or does not fit the device.
    pub unsafe fn from_dlpack(device: &Device, tensor: &TensorRef) -> Result<Self> {
        let shape = Vec::from_iter(tensor.shape().iter().map(|&length| length as usize));
        let describe = |of: DLDataType| (of.code, of.bits, of.lanes);
        let is_its_type = |&own: &DataType| describe(dtype(own)) == describe(tensor.dtype());
        let Some(data_type) = DataType::ALL.iter().copied().find(is_its_type) else {
            return Err(Error::Invalid(format!("voxels cannot be of {:?}", tensor.dtype())));
        };
        if !is_in_c_order(tensor) {
            return Err(Error::Invalid(format!("the tensor of {shape:?} is not in C order")));
        }
        let source = tensor.data_ptr().cast::<u8>().wrapping_add(tensor.byte_offset() as usize);
        let place = |of: DLDevice| (of.device_type, of.device_id);
        let bytes = tensor.num_bytes();
        if bytes > 0 && place(tensor.device()) != place(dl_device(device.cuda_index())) {
            if tensor.device().device_type != DLDevice::CPU.device_type {
                let reason = format!("the tensor lies on {:?}, not on {device}", tensor.device());
                return Err(Error::Invalid(reason));
            }
            // SAFETY: the caller has promised the memory, which is the host's.
            let bytes = unsafe { std::slice::from_raw_parts(source, bytes) };
            let image = Self::of_bytes(device, &shape, data_type, bytes)?;
            return image.wait().map(|()| image);
        }
        let image = Self::empty(device, &shape, data_type)?;
        let pointer = DevicePointer::of(image.array.client(), image.array.handle())?;
        // This thread's earlier kernels may still use the memory that the image was given.
        block_on(device.client().sync())?;
        // SAFETY: the caller has promised the tensor's memory, and the image is new and as large.
        unsafe { pointer.copy_from(source, bytes) }?;
        Ok(image)
    }
}

/// An image whose address is known, so that making DLPack tensors of it never waits for the device.
#[derive(Clone)]
pub struct Exporter {
    image: Image,
    pointer: DevicePointer,
}

impl Exporter {
    fn new(image: Image) -> Result<Self> {
        Ok(Self { pointer: DevicePointer::of(image.array.client(), image.array.handle())?, image })
    }

    /// An exporter for each of `images`. Wait for this thread's kernels before exporting any.
    ///
    /// Images that share a buffer get one each, since other frameworks write in place.
    ///
    /// # Errors
    ///
    /// If an image could not be allocated, or the device has no room for a copy.
    pub fn of_each(images: impl IntoIterator<Item = Image>) -> Result<Vec<Self>> {
        let mut exporters: Vec<Self> = Vec::new();
        for image in images {
            let mut own = Self::new(image)?;
            if exporters.iter().any(|other| other.pointer.address() == own.pointer.address()) {
                let (shared, copy) = (&own.image.array, own.image.array.empty_like()?);
                copy_box((shared, [0; 3]), (&copy, [0; 3]), own.image.spec().lengths())?;
                own = Self::new(Image { array: copy, ..own.image })?;
            }
            exporters.push(own);
        }
        Ok(exporters)
    }

    /// The image that is exported.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The device that holds the image, as DLPack names it.
    pub fn device(&self) -> DLDevice {
        dl_device(self.pointer.cuda_index().map(Into::into))
    }

    /// The image's own buffer as a tensor of either of DLPack's two layouts.
    ///
    /// # Errors
    ///
    /// If DLPack cannot describe the image's shape.
    pub fn export<M: ManagedTensorBase>(&self) -> Result<Managed<M>> {
        let loan = Loan::new(self.image.array.clone(), self.pointer.clone());
        let mut tensor = Dynamic::compact(self.image.shape())
            .initialize_as::<M>(Box::new(loan))
            .map_err(|error| Error::Invalid(format!("cannot describe it to DLPack: {error}")))?;
        tensor.set_data(self.pointer.address().cast()).set_device(self.device());
        tensor.set_dtype(dtype(self.image.data_type()));
        // SAFETY: the buffer has this shape and type, and the loan keeps it at this address.
        Ok(unsafe { tensor.finish() })
    }

    /// Waits until the tensors that were dropped while a GPU could still read them hold at most
    /// `bytes`. Gives `false` if `timeout` passes first.
    pub fn wait_until_held_within(bytes: usize, timeout: Duration) -> bool {
        Loan::wait_until_held_within(bytes, timeout)
    }
}

/// As in NumPy and PyTorch, the stride of an axis of length 1 does not count.
fn is_in_c_order(tensor: &TensorRef) -> bool {
    let (shape, strides) = (tensor.shape(), tensor.strides().unwrap_or_default());
    let fits = |(axis, &stride): (usize, &i64)| {
        shape[axis] == 1 || stride == shape[axis + 1..].iter().product::<i64>()
    };
    tensor.num_elements() == 0 || strides.iter().enumerate().all(fits)
}

fn dl_device(cuda_index: Option<usize>) -> DLDevice {
    cuda_index.map_or(DLDevice::CPU, |index| DLDevice::cuda(index as i32))
}

fn dtype(data_type: DataType) -> DLDataType {
    use DataType::{Bool, I8, I16, I32, I64};

    let code = match data_type {
        Bool => DLDataTypeCode::BOOL,
        I8 | I16 | I32 | I64 => DLDataTypeCode::INT,
        _ if data_type.is_float() => DLDataTypeCode::FLOAT,
        _ => DLDataTypeCode::UINT,
    };
    DLDataType::scalar(code, 8 * data_type.size() as u8)
}
