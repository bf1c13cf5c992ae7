//! Arrays in DLPack's capsules, in both directions.

use std::{ffi::CStr, ptr::NonNull, sync::Arc};

use pyo3::{
    ffi,
    prelude::*,
    types::{PyByteArray, PyCapsule},
};
use voxfeed_ops::{
    Exporter, Image,
    dlpark::{
        Managed, ManagedTensorBase,
        ffi::{DLManagedTensor, DLManagedTensorVersioned},
    },
};

use crate::{
    device,
    error::{Error, Result, guarded},
    process::Local,
    wait,
};

/// One of DLPack's two layouts, with the names of its capsule before and after it is taken.
trait Layout: ManagedTensorBase + Sized + 'static {
    const FRESH: &CStr;
    const USED: &CStr;
}

impl Layout for DLManagedTensor {
    const FRESH: &CStr = c"dltensor";
    const USED: &CStr = c"used_dltensor";
}

impl Layout for DLManagedTensorVersioned {
    const FRESH: &CStr = c"dltensor_versioned";
    const USED: &CStr = c"used_dltensor_versioned";
}

/// An image whose kernels have finished.
#[pyclass(frozen)]
pub struct Array(Local<Exporter>);

impl Array {
    pub fn new(exporter: Exporter) -> Self {
        Self(exporter.into())
    }

    pub fn image(&self) -> Result<&Image> {
        Ok(self.0.get()?.image())
    }
}

#[pymethods]
impl Array {
    #[getter]
    fn shape(&self) -> Result<Vec<usize>> {
        Ok(self.image()?.shape())
    }

    #[getter]
    fn dtype(&self) -> Result<&'static str> {
        Ok(self.image()?.data_type().name())
    }

    #[getter]
    fn dlpack_device(&self) -> Result<(u32, i32)> {
        let device = self.0.get()?.device();
        Ok((device.device_type.0, device.device_id))
    }

    fn capsule<'py>(&self, py: Python<'py>, is_versioned: bool) -> Result<Bound<'py, PyCapsule>> {
        let exporter = self.0.get()?;
        guarded(|| match is_versioned {
            true => wrap::<DLManagedTensorVersioned>(py, exporter.export()?),
            false => wrap::<DLManagedTensor>(py, exporter.export()?),
        })
    }

    fn download<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyByteArray>> {
        let image = self.image()?.clone();
        byte_array(py, &wait::run(py, move || Ok(image.download()?))?)
    }
}

/// A copy of `bytes`. Unlike `PyByteArray::new`, this does not panic if there is no room.
pub fn byte_array<'py>(py: Python<'py>, bytes: &[u8]) -> Result<Bound<'py, PyByteArray>> {
    let fill = |copy: &mut [u8]| {
        copy.copy_from_slice(bytes);
        Ok(())
    };
    Ok(PyByteArray::new_with(py, bytes.len(), fill)?)
}

fn wrap<M: Layout>(py: Python<'_>, tensor: Managed<M>) -> Result<Bound<'_, PyCapsule>> {
    let pointer = NonNull::new(tensor.as_ptr().cast()).expect("a tensor is not null");
    // SAFETY: the pointer is to the layout that the name promises, and the destructor takes that.
    let capsule = unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, pointer, M::FRESH, Some(drop_untaken::<M>))
    }?;
    let _owned_by_the_capsule = tensor.into_raw();
    Ok(capsule)
}

unsafe extern "C" fn drop_untaken<M: Layout>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule. While that has its first name, it owns the tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::FRESH.as_ptr()) == 1 {
            let tensor = ffi::PyCapsule_GetPointer(capsule, M::FRESH.as_ptr());
            drop(Managed::<M>::from_raw(tensor.cast()));
        }
    }
}

/// A copy on `device` of the tensor in `capsule`, which was asked for on CUDA's default stream.
#[pyfunction]
pub fn take_array(capsule: &Bound<'_, PyCapsule>, device: String) -> Result<Array> {
    match capsule.is_valid_checked(Some(DLManagedTensorVersioned::FRESH)) {
        true => take::<DLManagedTensorVersioned>(capsule, device),
        false => take::<DLManagedTensor>(capsule, device),
    }
}

fn take<M: Layout>(capsule: &Bound<'_, PyCapsule>, device: String) -> Result<Array> {
    let (py, pointer) = (capsule.py(), capsule.pointer_checked(Some(M::FRESH))?);
    // SAFETY: the name says that the capsule owns such a tensor, and the new name that we do.
    let tensor = unsafe {
        ffi::PyCapsule_SetName(capsule.as_ptr(), M::USED.as_ptr());
        Managed::<M>::from_raw(pointer.as_ptr().cast())
    };
    let tensor = Arc::new(tensor.map_err(|error| Error::invalid(error.to_string()))?);
    // The tensor's deleter may need the GIL, so this thread keeps it until the work has ended.
    let lent = Arc::clone(&tensor);
    wait::run_to_end(py, move || {
        let described = lent.validate().map_err(|error| Error::invalid(error.to_string()))?;
        // SAFETY: DLPack makes the producer answer for the memory, and for the stream.
        let image = unsafe { Image::from_dlpack(&device::for_kernels(&device)?, &described) }?;
        Ok(Array::new(Exporter::of_each([image])?.remove(0)))
    })
}
