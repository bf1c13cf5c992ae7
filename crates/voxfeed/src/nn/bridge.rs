//! Burn's CubeCL tensors as the kernels' arrays, and the reverse. Both share their buffer.

use burn::{
    backend::{
        DispatchDevice,
        cubecl::{dtype_to_elem_type, elem_type_to_dtype},
    },
    tensor::{DType, Shape, Tensor},
};
use burn_cubecl::{kernel::into_contiguous, tensor::CubeTensor};
use cubecl::client::Client;
use voxfeed_kernels::{DeviceArray, Result, StridedArray};

pub(super) fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::BF16 | DType::F16)
}

pub(super) fn is_on_cubecl<const D: usize>(tensor: &Tensor<D>) -> bool {
    matches!(tensor.device().without_autodiff().as_dispatch(), DispatchDevice::Cube(_))
}

/// The client of `tensor`'s device, if that is a CUDA device of Burn's CubeCL back end.
pub(super) fn cuda_client<const D: usize>(tensor: &Tensor<D>) -> Option<Client> {
    match tensor.device().without_autodiff().as_dispatch() {
        DispatchDevice::Cube(device @ cubecl::Device::Cuda(_)) => Some(device.client()),
        _ => None,
    }
}

/// A tensor of rank 5 as it lies in memory, or a vector of `C` values as `[1, C, 1, 1, 1]`.
///
/// It copies only a tensor that is stored in tiles, or spread over more elements than kernels index.
pub(super) fn to_array(tensor: CubeTensor) -> Result<StridedArray> {
    let view = |tensor: &CubeTensor| {
        let (shape, strides) = (five_axes(tensor.meta.shape()), five_axes(tensor.meta.strides()));
        let span = [1, 1, 1, 1, StridedArray::span(shape, strides)];
        let element = dtype_to_elem_type(tensor.dtype);
        let storage = DeviceArray::adopt(&tensor.client, tensor.handle.clone(), element, span)?;
        StridedArray::new(storage, shape, strides)
    };
    let in_place = (!tensor.meta.is_tiled()).then(|| view(&tensor).ok()).flatten();
    in_place.map_or_else(|| view(&into_contiguous(tensor)), Ok)
}

/// `array` as a tensor of rank 5 with the same strides. `device` is the one that holds it.
pub(super) fn to_tensor(array: impl Into<StridedArray>, device: &cubecl::Device) -> CubeTensor {
    let array = array.into();
    let mut tensor = contiguous(array.storage(), array.shape().into(), device);
    tensor.meta.strides = array.strides().into();
    tensor
}

/// All elements of `array` as a tensor of rank 1. `device` is the one that holds it.
pub(super) fn to_vector(array: &DeviceArray, device: &cubecl::Device) -> CubeTensor {
    contiguous(array, [array.len()].into(), device)
}

/// The result of a launcher. Burn's operations return no errors, so an error is a panic.
#[track_caller]
pub(super) fn or_panic<T>(outcome: Result<T>) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

fn contiguous(array: &DeviceArray, shape: Shape, device: &cubecl::Device) -> CubeTensor {
    let (buffer, dtype) = (array.handle().clone(), elem_type_to_dtype(array.element()));
    CubeTensor::new_contiguous(array.client().clone(), device.clone(), shape, buffer, dtype)
}

/// Lengths or strides of rank 5, or those of a vector, whose one axis is the channels'.
fn five_axes(values: &[usize]) -> [usize; 5] {
    match *values {
        [channels] => [1, channels, 1, 1, 1],
        _ => values.try_into().expect("a layer's tensors have rank 1 or 5"),
    }
}
