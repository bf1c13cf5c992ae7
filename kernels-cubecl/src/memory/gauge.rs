use cubecl::prelude::Client;

use crate::walk::is_cpu;

/// Asks a GPU's driver how much of its memory is free, whoever has taken the rest.
pub struct GpuGauge {
    #[cfg(feature = "cuda")]
    context: std::sync::Arc<cudarc::driver::CudaContext>,
}

impl GpuGauge {
    /// The gauge of `client`'s GPU, or `None` for the CPU.
    pub fn of(client: &Client) -> Option<Self> {
        if is_cpu(client) {
            return None;
        }
        // This is the primary context, which CubeCL uses too.
        #[cfg(feature = "cuda")]
        let context =
            cudarc::driver::CudaContext::new(client.service_id().device.index_id.into()).ok()?;
        Some(Self {
            #[cfg(feature = "cuda")]
            context,
        })
    }

    /// The free bytes and all bytes, unless the GPU has failed.
    pub fn free_and_total(&self) -> Option<(usize, usize)> {
        #[cfg(feature = "cuda")]
        return self.context.mem_get_info().ok();
        #[cfg(not(feature = "cuda"))]
        None
    }
}
