//! Collectives on a GPU's memory, through NCCL.

mod communicator;
mod library;

use std::{sync::Arc, time::Duration};

use burn::tensor::{DType, Tensor};
use burn_cubecl::{Cube, tensor::CubeTensor};
use burn_cuda::CudaDevice;
use cubecl::future::block_on;
use voxfeed_io::{Error, ErrorKind, Result};
use voxfeed_kernels::DevicePointer;

use self::{
    communicator::{Communicator, Span},
    library::{DataType, Nccl, UniqueId},
};
use super::{Backend, Offer, worker::Worker};
use crate::{
    Shard,
    tensor_device::{register, resolve},
};

/// Host bytes pass through the GPU in pieces of this size.
const STAGING_BYTES: usize = 64 << 20;
const CLOSE_PATIENCE: Duration = Duration::from_secs(10);

pub fn offer(gpu: usize, shard: Shard) -> Result<Offer> {
    let nccl = Nccl::get()?;
    let key = if shard.rank() == 0 { nccl.unique_id()?.0.to_vec() } else { Vec::new() };
    let connect = move |key: Vec<u8>, health| {
        let id =
            UniqueId(key.try_into().map_err(|_| Error::corrupt("rank 0 has sent no id of NCCL"))?);
        let open = {
            let health = Arc::clone(&health);
            move || Communicator::open(gpu, shard, id, health)
        };
        Ok(Box::new(OnGpu { worker: Worker::start(health, open)?, gpu }) as Box<dyn Backend>)
    };
    Ok(Offer { name: "a GPU, with NCCL", key, connect: Box::new(connect) })
}

struct OnGpu {
    worker: Worker<Communicator>,
    gpu: usize,
}

impl Backend for OnGpu {
    fn sum(&self, mut values: Vec<f64>) -> Result<Vec<f64>> {
        self.worker.run(move |communicator| communicator.sum(&mut values).map(|()| values))
    }

    fn sum_tensors(&self, tensors: Vec<Tensor<1>>) -> Result<Vec<Tensor<1>>> {
        let device = cubecl::Device::Cuda(CudaDevice::new(self.gpu));
        let own_buffer = |tensor: Tensor<1>| {
            let elsewhere = tensor.device();
            let buffer = resolve(tensor, &device).ok_or_else(|| {
                let gpu = self.gpu;
                Error::invalid_input(format!(
                    "a tensor is on {elsewhere:?}, and the group on cuda:{gpu}"
                ))
            })?;
            Ok(if buffer.can_mut() { buffer } else { buffer.copy() })
        };
        let buffers = tensors.into_iter().map(own_buffer).collect::<Result<Vec<CubeTensor>>>()?;
        let client = device.client();
        let pointers = buffers.iter().map(|it| DevicePointer::of(&client, &it.handle));
        let pointers = pointers.collect::<Result<Vec<_>, _>>().map_err(device_error)?;
        // CubeCL's stream is private, so NCCL's cannot wait for it. The host waits for each in turn.
        block_on(client.sync_buffers(buffers.iter().map(|it| &it.handle))).map_err(device_error)?;

        let buffers = self.worker.run(move |communicator| {
            let span = |(buffer, pointer): (&CubeTensor, &DevicePointer)| Span {
                start: pointer.address().cast(),
                count: buffer.meta.num_elements(),
                data_type: if buffer.dtype == DType::F64 { DataType::F64 } else { DataType::F32 },
            };
            let spans = Vec::from_iter(buffers.iter().zip(&pointers).map(span));
            // SAFETY: the pointers keep the buffers in place. Nothing else holds those, and the
            // kernels that wrote them have ended.
            unsafe { communicator.sum_in_place(&spans) }.map(|()| buffers)
        })?;
        Ok(buffers.into_iter().map(|it| Tensor::from_primitive::<Cube>(register(it))).collect())
    }

    fn broadcast(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        self.worker.run(move |communicator| {
            bytes.chunks_mut(STAGING_BYTES).try_for_each(|piece| communicator.broadcast(piece))?;
            Ok(bytes)
        })
    }
}

impl Drop for OnGpu {
    fn drop(&mut self) {
        self.worker.close(CLOSE_PATIENCE);
    }
}

fn device_error(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::caused_by(ErrorKind::Device, cause)
}
