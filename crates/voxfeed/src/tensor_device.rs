//! The device that tensors go to, how an image becomes one, and the reverse. All other contact with
//! Burn's back ends is in [`nn`](crate::nn) and [`distributed`](crate::distributed).

use burn::{
    backend::{DispatchDevice, tensor::FloatTensor},
    tensor::{DType, Device as BurnDevice, Float, FloatDType, Int, Shape, Tensor, TensorData},
};
use burn_cubecl::{Cube, CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use burn_fusion::{NoOp, get_client, stream::StreamId};
use burn_ir::{InitOperationIr, OperationIr, OperationOutput};
use cubecl::ir::{ElemType, FloatKind};
use voxfeed_kernels::{
    DeviceArray,
    precision::{Half, narrow},
};

use crate::{DataType, Device, Error, Image, Result, Role};

/// The Burn device that trains best beside `device`: the same GPU, or Burn's `flex` on the CPU.
pub fn burn_device(device: &Device) -> BurnDevice {
    match device.cuda_index() {
        #[cfg(feature = "cuda")]
        Some(index) => burn_cuda::CudaDevice::new(index).into(),
        #[cfg(feature = "cpu")]
        None => BurnDevice::flex(),
        #[allow(
            unreachable_patterns,
            reason = "only a build without one of the features gets here"
        )]
        _ => unreachable!("a device exists only in a build with its feature"),
    }
}

/// A float image as a tensor on `device`, for images that come from no loader.
///
/// If the image is on that very GPU, the tensor is its buffer. On the CPU it is too, unless a clone
/// of the image still shares the buffer. It waits for this thread's kernels.
///
/// # Errors
///
/// If the image does not hold floats or its rank is not `D`, a launch that wrote it has failed, or
/// `device` is neither CUDA nor a CPU.
///
/// # Examples
///
/// ```
/// use voxfeed::{Device, Image, burn_device, to_tensor};
///
/// let device = Device::best()?;
/// let image = Image::upload(&device, &[1, 1, 2, 2], &[1f32, 2.0, 3.0, 4.0])?;
/// assert_eq!(to_tensor::<4>(image, &burn_device(&device))?.sum().into_scalar::<f32>(), 10.0);
/// # Ok::<(), voxfeed::Error>(())
/// ```
pub fn to_tensor<const D: usize>(image: Image, device: &BurnDevice) -> Result<Tensor<D>> {
    let (data_type, shape) = (image.data_type(), image.shape());
    if !data_type.is_float() || shape.len() != D {
        return Err(Error::Invalid(format!(
            "the image is {shape:?} of {data_type}, not floats of rank {D}"
        )));
    }
    image.wait()?;
    let mut tensor_device = TensorDevice::new(device, Some(FloatDType::F32))?;
    if tensor_device.kernels.client().service_id() != image.array().client().service_id() {
        tensor_device.shared = None;
    }
    Ok(tensor_device.float(&tensor_device.stage(vec![(image, Role::Auxiliary)])?[0]))
}

/// A Burn device, and the device whose kernels feed it.
#[derive(Clone, Debug)]
pub(crate) struct TensorDevice {
    pub kernels: Device,
    tensors: BurnDevice,
    /// The kernels' device, if Burn runs on that very one, and so can take their buffers.
    shared: Option<cubecl::Device>,
    /// The 16-bit type that images are rounded to, if any.
    half: Option<Half>,
}

/// An array that is one cheap step from being a tensor, on whichever thread asks for it.
#[derive(Debug)]
pub(crate) enum Staged {
    Buffer(Box<SharedArray>),
    Host(TensorData),
}

#[derive(Debug)]
pub(crate) struct SharedArray {
    array: DeviceArray,
    shape: Vec<usize>,
    dtype: DType,
    device: cubecl::Device,
}

impl Staged {
    /// The voxels in host memory, in the type that they had before an image was rounded.
    pub fn to_host(&self, data_type: DataType) -> Result<TensorData> {
        let data = match self {
            Self::Host(data) => data.clone(),
            Self::Buffer(buffer) => {
                let bytes = buffer.array.download().map_err(voxfeed_ops::Error::from)?;
                TensorData::from_bytes(bytes, buffer.shape.clone(), buffer.dtype)
            }
        };
        Ok(if data_type == DataType::F32 { data.convert::<f32>() } else { data })
    }
}

impl TensorDevice {
    pub fn new(tensors: &BurnDevice, precision: Option<FloatDType>) -> Result<Self> {
        let half = match precision.unwrap_or_else(|| tensors.settings().float_dtype) {
            FloatDType::F32 | FloatDType::Flex32 => None,
            FloatDType::F16 => Some(Half::ClampedF16),
            FloatDType::BF16 => Some(Half::BF16),
            other => {
                return Err(Error::Invalid(format!(
                    "images come as F32, F16 or BF16, not {other:?}"
                )));
            }
        };
        let shared = match tensors.clone().without_autodiff().as_dispatch() {
            DispatchDevice::Cube(device) => Some(device.clone()),
            #[allow(unreachable_patterns, reason = "Burn's features decide the variants")]
            _ => None,
        };
        let kernels = match &shared {
            Some(cubecl::Device::Cuda(device)) => format!("cuda:{}", device.index).parse()?,
            Some(cubecl::Device::Cpu(_)) | None => Device::cpu()?,
            Some(other) => {
                let reason = format!("voxfeed runs on CUDA and the CPU, not on {other:?}");
                return Err(voxfeed_io::Error::unsupported(reason).into());
            }
        };
        Ok(Self { kernels, tensors: tensors.clone(), shared, half })
    }

    /// Does the costly part of a hand-over, which is none at all where the device is shared. The
    /// caller must then wait for the device, since the consumer's stream does not wait for ours.
    pub fn stage(&self, images: Vec<(Image, Role)>) -> voxfeed_ops::Result<Vec<Staged>> {
        let round = |(image, role): (Image, Role)| {
            let (shape, dtype) = (image.shape(), dtype(&image));
            Ok(match self.half.filter(|_| role == Role::Image && dtype == DType::F32) {
                Some(half) => {
                    let dtype = if half == Half::BF16 { DType::BF16 } else { DType::F16 };
                    (narrow(image.array(), half)?, shape, dtype)
                }
                None => (image.into_array(), shape, dtype),
            })
        };
        let arrays = images.into_iter().map(round).collect::<voxfeed_ops::Result<Vec<_>>>()?;
        if let Some((first, ..)) = arrays.first() {
            first.client().check(arrays.iter().map(|(array, ..)| array.handle()))?;
        }
        let stage = |(array, shape, dtype): (DeviceArray, _, _)| {
            // Burn lends a CPU's buffer out as a slice, so no clone of the image may write to it.
            let is_exposed = self.kernels.cuda_index().is_none() && array.is_shared();
            Ok(match self.shared.clone().filter(|_| !is_exposed) {
                Some(device) => {
                    Staged::Buffer(Box::new(SharedArray { array, shape, dtype, device }))
                }
                // After kernels on the CPU, these bytes are in host memory already.
                None => {
                    Staged::Host(TensorData::from_bytes(array.into_bytes()?.shared(), shape, dtype))
                }
            })
        };
        arrays.into_iter().map(stage).collect()
    }

    pub fn float<const D: usize>(&self, staged: &Staged) -> Tensor<D, Float> {
        match staged {
            Staged::Buffer(buffer) => {
                let tensor = Tensor::from_primitive::<Cube>(adopt(buffer));
                // As if it had been created on the device, whose autodiff settings it then has.
                match self.tensors.gradient_checkpointing_strategy() {
                    Some(strategy) => {
                        tensor.autodiff().with_gradient_checkpointing_strategy(strategy)
                    }
                    None => tensor,
                }
            }
            Staged::Host(data) => Tensor::from_data(data.clone(), (&self.tensors, data.dtype())),
        }
    }

    /// A model's `output` as `f32` on the kernels' device, for launches on this thread.
    ///
    /// Where the device is shared, it stays there, and a contiguous `f32` tensor is not copied.
    pub fn take<const D: usize>(&self, output: Tensor<D>) -> Result<Image> {
        let dims = output.dims();
        let shape = match dims[..] {
            [samples, channels, height, width] => [samples, channels, 1, height, width],
            [samples, channels, depth, height, width] => [samples, channels, depth, height, width],
            _ => {
                return Err(Error::Invalid(format!(
                    "the outputs are {dims:?}, and so neither NCYX nor NCZYX"
                )));
            }
        };
        let (output, client) = (output.without_autodiff().cast(DType::F32), self.kernels.client());
        let element = ElemType::Float(FloatKind::F32);
        let array = match self.shared.as_ref().and_then(|device| resolve(output.clone(), device)) {
            Some(tensor) => DeviceArray::adopt(&client, tensor.handle, element, shape),
            None => DeviceArray::upload(&client, element, shape, output.into_data().as_bytes()),
        };
        Ok(Image::of_floats(array.map_err(voxfeed_ops::Error::from)?, D - 2)?)
    }

    pub fn int<const D: usize>(&self, staged: &Staged) -> Tensor<D, Int> {
        match staged {
            Staged::Buffer(buffer) => Tensor::from_primitive::<Cube>(adopt(buffer)),
            Staged::Host(data) => Tensor::from_data(data.clone(), (&self.tensors, data.dtype())),
        }
    }
}

fn dtype(image: &Image) -> DType {
    burn::backend::cubecl::elem_type_to_dtype(image.array().element())
}

/// Makes the image's own buffer a tensor.
///
/// Burn writes in place only to a buffer that it alone holds, so the image is not changed.
fn adopt(SharedArray { array, shape, dtype, device }: &SharedArray) -> FloatTensor<Cube> {
    let (shape, buffer) = (Shape::from(shape.clone()), array.handle().clone());
    register(CubeTensor::new_contiguous(device.client(), device.clone(), shape, buffer, *dtype))
}

/// Registers a buffer with Burn's fusion server.
pub(crate) fn register(tensor: CubeTensor) -> FloatTensor<Cube> {
    let (shape, dtype) = (tensor.meta.shape().clone(), tensor.dtype);
    let fusion = get_client::<CubeBackend>(&tensor.device);
    let init =
        InitOperationIr::create(shape, dtype, || fusion.register_tensor_handle(tensor.into()));
    fusion
        .register(StreamId::current(), OperationIr::Init(init), NoOp::<CubeBackend>::new())
        .output()
}

/// Launches the operations that `tensor` waits for, and gives its contiguous buffer. It gives
/// `None` if the tensor is not on `device`.
pub(crate) fn resolve<const D: usize>(
    tensor: Tensor<D>,
    device: &cubecl::Device,
) -> Option<CubeTensor> {
    let tensor = tensor.without_autodiff();
    let is_there =
        matches!(tensor.device().as_dispatch(), DispatchDevice::Cube(it) if it == device);
    let tensor = tensor.try_into_primitive::<Cube>().ok().filter(|_| is_there)?;
    let fusion = get_client::<CubeBackend>(device);
    Some(into_contiguous(fusion.resolve_tensor_float::<CubeBackend>(tensor)))
}
