use std::{
    any::Any,
    ptr,
    sync::{Arc, Mutex},
};

use cubecl::{prelude::Client, server::Handle};

use crate::{Error, Result};

/// The address of a buffer on a device. While this lives, CubeCL neither frees the memory nor moves
/// it.
#[derive(Clone)]
pub struct DevicePointer {
    address: usize,
    cuda_index: Option<u16>,
    _resource: Arc<dyn Any + Send + Sync>,
}

impl DevicePointer {
    /// The address of the part of `handle` that is in use.
    ///
    /// # Errors
    ///
    /// If the buffer could not be allocated or written, or this build lacks the feature for its
    /// device.
    pub fn of(client: &Client, handle: &Handle) -> Result<Self> {
        let is_empty = handle.size_in_used() == 0;
        let cuda_index =
            (!crate::walk::is_cpu(client)).then(|| client.service_id().device.index_id);
        match cuda_index {
            _ if is_empty => Ok(Self::new(0, cuda_index, ())),
            #[cfg(feature = "cpu")]
            None => {
                type Server = cubecl::cpu::compute::server::CpuServer;
                let resource = client.get_resource::<Server>(handle.clone())?;
                let (start, _) = resource.resource().get_write_ptr_and_length();
                Ok(Self::new(start.expose_provenance(), None, resource))
            }
            #[cfg(feature = "cuda")]
            Some(_) => {
                use cubecl_runtime::runtime::Runtime;
                type Server = <cubecl::cuda::CudaRuntime as Runtime>::Server;
                let resource = client.get_resource::<Server>(handle.clone())?;
                Ok(Self::new(resource.resource().ptr as usize, cuda_index, resource))
            }
            #[allow(unreachable_patterns, reason = "the features decide which arms exist")]
            _ => Err(Error::Unsupported("this build cannot reach that device's memory".into())),
        }
    }

    fn new(address: usize, cuda_index: Option<u16>, resource: impl Any + Send) -> Self {
        Self { address, cuda_index, _resource: Arc::new(Mutex::new(resource)) }
    }

    /// The address of the first byte, or null if the buffer has none.
    pub fn address(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address)
    }

    /// The index of the GPU that holds the buffer, or `None` if it is in the host's memory.
    pub fn cuda_index(&self) -> Option<u16> {
        self.cuda_index
    }

    /// Fills the buffer from another framework's memory on the same device, and waits for the copy.
    /// On a GPU it follows the work of CUDA's legacy default stream.
    ///
    /// # Safety
    ///
    /// `source` must start `bytes` readable bytes on this device. This buffer must have as many, and
    /// nothing else may use it meanwhile.
    ///
    /// # Errors
    ///
    /// If the GPU has failed.
    pub unsafe fn copy_from(&self, source: *const u8, bytes: usize) -> Result<()> {
        match self.cuda_index {
            _ if bytes == 0 => {}
            // SAFETY: the caller has promised both buffers.
            None => unsafe { ptr::copy_nonoverlapping(source, self.address(), bytes) },
            #[cfg(feature = "cuda")]
            Some(index) => {
                // SAFETY: the caller has promised both buffers.
                unsafe { super::driver::copy(index, source as u64, self.address as u64, bytes) }
                    .map_err(|error| Error::Driver(error.to_string()))?;
            }
            #[cfg(not(feature = "cuda"))]
            Some(_) => unreachable!("this build has no pointer to a GPU"),
        }
        Ok(())
    }
}
