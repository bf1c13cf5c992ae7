//! Hands an image to another framework.

use dlpark::{
    ffi::{DLDataType, DLDataTypeCode, DLDevice},
    metadata::Dynamic,
    versioned::Dlpack,
};
use voxfeed_io::DataType;
use voxfeed_kernels::DevicePointer;

use super::Image;
use crate::{Error, Result};

impl Image {
    /// The image's own buffer as a [DLPack](https://dmlc.github.io/dlpack) tensor, in C order.
    ///
    /// This waits for the thread's kernels, so the voxels are ready on any stream. The tensor keeps
    /// the buffer alive, and shares it with the image's clones. Whoever takes it must finish their
    /// own kernels on it before they drop it.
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
        let pointer = DevicePointer::of(self.array.client(), self.array.handle())?;
        let device =
            pointer.cuda_index().map_or(DLDevice::CPU, |index| DLDevice::cuda(index.into()));
        let (address, dtype) = (pointer.address(), dtype(self.data_type()));
        // The image goes along, since Burn writes in place to a buffer that no other handle holds.
        let mut tensor = Dynamic::compact(self.shape())
            .initialize(Box::new((pointer, self)))
            .map_err(|error| Error::Invalid(format!("cannot describe it to DLPack: {error}")))?;
        tensor.set_data(address.cast()).set_device(device).set_dtype(dtype);
        // SAFETY: the buffer has this shape and type, and the pointer keeps it at this address.
        Ok(unsafe { tensor.finish() })
    }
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
